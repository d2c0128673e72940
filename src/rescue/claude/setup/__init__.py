"""How a session and its agents were set up: model, mode, flags, settings and agent types."""
