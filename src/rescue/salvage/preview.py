"""What an attempt left, as a diff for a person to read."""

import difflib

from rescue.errors import GitFailed
from rescue.inventory.changes import Change
from rescue.inventory.repository import Repository
from rescue.salvage.snapshot import Leftover
from rescue.support.text import size

_MAX_SHOWN_BYTES = 200_000


def preview(leftover: Leftover, repository: Repository | None) -> str:
    lines = []
    for file in leftover.snapshot.files:
        lines += _diff_of(file, leftover, repository)
    return "\n".join(lines)


def _diff_of(file: Change, leftover: Leftover, repository: Repository | None) -> list[str]:
    if file.secret:
        return [f"{file.path}: not shown, since it may be secret"]
    if file.size > _MAX_SHOWN_BYTES:
        return [f"{file.path}: not shown, since it is large"]
    old = _content_in_commit(file, leftover.snapshot.head, repository)
    new = _content_left(file, leftover)
    if old == new:
        return [f"{file.path}: {file.status}, {size(file.size)}"]
    if b"\0" in old or b"\0" in new:
        return [f"{file.path}: binary, {size(file.size)}"]
    old_lines = old.decode("utf-8", "replace").splitlines()
    new_lines = new.decode("utf-8", "replace").splitlines()
    return list(difflib.unified_diff(old_lines, new_lines, f"a/{file.path}", f"b/{file.path}", lineterm=""))


def _content_in_commit(file: Change, commit: str, repository: Repository | None) -> bytes:
    if not repository or file.status in ("untracked", "ignored"):
        return b""
    try:
        return repository.git.run("cat-file", "blob", f"{commit}:{file.path}")
    except GitFailed:
        return b""


def _content_left(file: Change, leftover: Leftover) -> bytes:
    if file.status == "deleted":
        return b""
    try:
        return leftover.content(file.path)
    except OSError:
        return b""
