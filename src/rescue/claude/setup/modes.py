"""Claude Code's permission modes."""

DONT_ASK = "dontAsk"
DEFAULT = "default"
ACCEPT_EDITS = "acceptEdits"
AUTO = "auto"
BYPASS = "bypassPermissions"
PLAN = "plan"
OF_THE_SETTINGS = "your default"  # that of a run which `rescue run` launched without one
# Those that a rescue may inherit, the narrowest first. Plan mode would refuse the launch itself.
INHERITED = (DONT_ASK, DEFAULT, ACCEPT_EDITS, AUTO)


def as_recorded(typed: str) -> str:
    """Return a mode as transcripts and events spell it."""
    if typed == "manual":
        return DEFAULT
    return typed


def inherited(mode: str) -> str:
    if mode in INHERITED:
        return mode
    return DEFAULT


def narrower(one: str, other: str) -> str:
    return min(inherited(one), inherited(other), key=INHERITED.index)
