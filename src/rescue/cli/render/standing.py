"""The words for a chain that `list` and bare `rescue` share."""

import time
from pathlib import Path

from rescue.journal.standing import Standing
from rescue.support.text import count, duration, one_line


def ago(moment: float) -> str:
    return f"{duration(time.time() - moment)} ago"


def folder_name(folder: str) -> str:
    return one_line(Path(folder).name) or "an unknown folder"


def title_of(standing: Standing) -> str:
    return f"{one_line(standing.name, 32)} in {folder_name(standing.folder)}, {ago(standing.ended)}"


def restarts_of(standing: Standing) -> str:
    """Return what the stall watchdog cost, or "" if it restarted no agent."""
    if not standing.restarts:
        return ""
    restarts = f"{count(standing.restarts, 'silent restart')} after a stall"
    if not standing.seconds_lost_to_restarts:
        return restarts
    return f"{restarts} lost {duration(standing.seconds_lost_to_restarts)}"
