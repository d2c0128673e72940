"""Whether a person ended a session themselves. A run that was at work then looks just as it does after a crash."""

from contextlib import suppress
from pathlib import Path

from rescue.support.state import make_private, state_folder

# The reasons that a SessionEnd hook is given
CLOSED_OR_SIGNALLED = "other"  # a closed terminal, SIGTERM, and also Ctrl-C in `claude -p`
GOES_ON_IN_THE_SAME_PROCESS = ("clear", "resume")
_TAIL_BYTES = 2**16
_EXIT = b"<command-name>/exit</command-name>"


def note_end(session: str, reason: str) -> None:
    if reason not in (CLOSED_OR_SIGNALLED, *GOES_ON_IN_THE_SAME_PROCESS):
        (make_private(_folder()) / session).touch()


def may_have_been_quit(transcript: Path, since: float) -> bool:
    """Return whether the plugin saw the person quit since then, or the transcript ends as if they had."""
    with suppress(OSError):
        if (_folder() / transcript.stem).stat().st_mtime >= since:
            return True
    with suppress(OSError), transcript.open("rb") as file:
        file.seek(max(transcript.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
        # Only a session that had time to end notes its cost, and a headless one has no terminal to be closed.
        got_a_signal = b'"type":"cost-state"' in tail and b'"entrypoint":"cli"' not in tail
        return got_a_signal or any(_may_be_from_after(raw, since) for raw in tail.splitlines() if _EXIT in raw)
    return False


def _may_be_from_after(raw: bytes, since: float) -> bool:
    from rescue.support.lines import moment, parse_line  # which a session's end need not wait for

    line = parse_line(raw)
    at = moment(line.get("timestamp")) if isinstance(line, dict) else None
    return at is None or at >= since


def _folder() -> Path:
    return state_folder() / "quits"
