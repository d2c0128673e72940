"""All that is private to Claude Code: its files, flags, settings and hooks, and how to start it."""
