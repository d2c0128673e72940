"""The services that host pull requests, issues and releases. It only reads, and alone talks to their APIs."""
