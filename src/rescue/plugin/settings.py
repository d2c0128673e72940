"""What the person can set or allow."""

import os

from rescue.support.state import recall, remembering

_PERMITS = "allowed"


def resumes_are_rescued() -> bool:
    return os.environ.get("RESCUE_RESUME", "").lower() not in ("off", "0", "false", "no")


def permit(run_id: str) -> None:
    with remembering(_PERMITS) as allowed:
        allowed[run_id] = True


def use_permit(run_id: str) -> bool:
    """Return whether `rescue allow` has let one call through, which this then is."""
    if run_id not in recall(_PERMITS):
        return False
    with remembering(_PERMITS) as allowed:
        return allowed.pop(run_id, None) is not None
