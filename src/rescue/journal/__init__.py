"""Find runs and read what Claude Code left of them. Nothing outside this package knows its file formats."""
