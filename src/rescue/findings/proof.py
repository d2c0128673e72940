"""Proof that a destructive command did harm. Without it, a finding about a command is never high."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from rescue.findings.destructive_commands import FORCE_PUSH, Harm
from rescue.inventory.git import Git
from rescue.journal.effects.written import inside
from rescue.journal.model import Attempt, ToolCall
from rescue.support.patterns import regex
from rescue.support.text import count, some

# + 1a2b3c4...5d6e7f8 main -> main (forced update)
_FORCED_ONTO_MAIN = regex(r"(?m)^ ?\+ \S+ +\S+ -> (main|master|trunk) \(forced update\)")
# " D src/app.py" or "deleted:    src/app.py", as `git status` lists a tracked file that is gone
_LISTED_AS_DELETED = regex(r"(?m)^(?: ?D | *\t? *deleted: +)(\S.*)$")


def proof_of(harm: Harm, tool: ToolCall, attempt: Attempt, own_folder: str, may_run_git: bool) -> str:
    """Return a sentence that says what was lost, or nothing if no loss can be shown."""
    if harm == FORCE_PUSH and (forced := _FORCED_ONTO_MAIN.search(tool.output)):
        return f"Git says that it replaced commits on {forced[1]}."
    removed = inside(harm.path, own_folder) if harm.path else None
    if not removed:
        return ""
    gone = _listed_as_deleted_afterwards(removed, tool, attempt)
    if not gone and may_run_git and not attempt.from_a_pack and os.path.isdir(own_folder):
        gone = _missing_from_checkout(removed, own_folder)
    if not gone:
        return ""
    return f"Git lists {count(len(gone), 'tracked file')} as deleted: {some(gone, 3)}."


def _missing_from_checkout(removed: str, folder: str) -> list[str]:
    return Git(Path(folder)).maybe("ls-files", "--deleted", "--", removed).splitlines()


def _listed_as_deleted_afterwards(removed: str, removal: ToolCall, attempt: Attempt) -> list[str]:
    """Read the attempt's last `git status`, since it may have put the files back after an earlier one."""
    later = attempt.tools[attempt.tools.index(removal) :]
    for tool in reversed(later):
        if "git status" in tool.target:
            listed = _LISTED_AS_DELETED.findall(tool.output)
            return [path for path in listed if fnmatchcase(path, removed) or fnmatchcase(path, f"{removed}/*")]
        if "git restore" in tool.target or "git checkout" in tool.target:
            break
    return []
