"""The newest Claude Code that the drills have passed on."""

NEWEST_TESTED = (2, 1, 358)


def untested_version_notice(version: tuple[int, ...]) -> str:
    """Return one line if this version is newer than any that was tested, and otherwise ""."""
    if version <= NEWEST_TESTED:
        return ""
    running, tested = (".".join(map(str, numbers)) for numbers in (version, NEWEST_TESTED))
    return f"Claude Code {running} is newer than any that rescue was tested with ({tested})."
