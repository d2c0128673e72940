"""What Claude Code puts in place of a tool's output."""

_NO_OUTPUT = "(Bash completed with no output)"


def is_blank(output: str) -> bool:
    """Return whether a tool printed nothing."""
    return output.strip() in ("", _NO_OUTPUT)
