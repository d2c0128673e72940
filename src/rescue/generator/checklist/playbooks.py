"""The advice in playbooks/, which is its only source."""

import re
from collections import Counter
from pathlib import Path

from msgspec import Struct

from rescue.journal.model import Cause
from rescue.planner.model import Plan

_PAGES: dict[Cause, str] = {
    "usage_limit": "usage-limit",
    "process_killed": "killed-process",
    "stopped": "killed-process",
    "interrupted": "killed-process",
    "unknown": "killed-process",
    "skipped": "killed-process",
    "result_lost": "killed-process",
    "lacked_tool": "killed-process",
    "not_continued": "killed-process",
    "unverified": "killed-process",
    "refused": "killed-process",
    "stall": "stall-watchdog",
    "launch_failed": "api-error",
    "api_error": "api-error",
    "no_structured_output": "missing-structured-output",
    "empty_result": "missing-structured-output",
    "script_error": "script-error",
}


class Playbook(Struct, frozen=True):
    name: str
    title: str
    recognise: tuple[str, ...]
    safe: tuple[str, ...]
    before_relaunch: tuple[str, ...]


def folder() -> Path:
    """Return where the playbooks are. A wheel has them inside the package, and a checkout at its top."""
    package = Path(__file__).parents[2]
    if (package / "playbooks").is_dir():
        return package / "playbooks"
    return package.parent.parent / "playbooks"


def read_playbook(name: str) -> Playbook:
    """Read a playbook, which is a title and three sections of bullets, always in the same order."""
    text = (folder() / f"{name}.md").read_text(encoding="utf-8")
    head, recognise, safe, before_relaunch = re.split(r"(?m)^## .*\n", text)
    title = head.partition("\n")[0].removeprefix("# ")
    return Playbook(name, title, _bullets(recognise), _bullets(safe), _bullets(before_relaunch))


def _bullets(section: str) -> tuple[str, ...]:
    """Return each bullet of the section, on one line."""
    _introduction, *bullets = re.split(r"(?m)^- ", section)
    return tuple(" ".join(bullet.split()) for bullet in bullets)


def playbooks_for(plan: Plan) -> list[Playbook]:
    """Return the playbooks that apply, that of the most common cause first."""
    calls_by_page: Counter[str] = Counter()
    for call in plan.calls:
        if call.cause and call.action == "run":
            calls_by_page[_PAGES[call.cause]] += 1

    names = [name for name, _ in calls_by_page.most_common()]
    if plan.error and "script-error" not in names:
        names.append("script-error")
    if plan.duplicates:
        names.append("duplicates")
    return [read_playbook(name) for name in names]
