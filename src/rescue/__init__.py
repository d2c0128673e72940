"""Finish a Claude Code Workflow run that died partway. Programs start at `rescue.recover`."""

__version__ = "0.2.0"
