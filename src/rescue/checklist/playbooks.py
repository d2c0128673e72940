"""The advice in playbooks/, which is its only source."""

import re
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
    "stall": "stall-watchdog",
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
    """A wheel has them inside the package, and a checkout at its top."""
    package = Path(__file__).parent.parent
    return package / "playbooks" if (package / "playbooks").is_dir() else package.parent.parent / "playbooks"


def read_playbook(name: str) -> Playbook:
    head, *sections = re.split(r"(?m)^## .*\n", (folder() / f"{name}.md").read_text(encoding="utf-8"))
    recognise, safe, before = (
        tuple(" ".join(it.split()) for it in re.split(r"(?m)^- ", text)[1:]) for text in sections
    )
    return Playbook(name, head.partition("\n")[0].removeprefix("# "), recognise, safe, before)


def playbooks_for(plan: Plan) -> list[Playbook]:
    """The most common cause first."""
    causes = [_PAGES[call.cause] for call in plan.calls if call.cause and call.action == "run"]
    names = sorted(dict.fromkeys(causes), key=causes.count, reverse=True)
    names += ["script-error"] * bool(plan.error) + ["duplicates"] * bool(plan.duplicates)
    return [read_playbook(name) for name in dict.fromkeys(names)]
