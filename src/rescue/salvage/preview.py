"""What an attempt left, as a diff for a person to read."""

import difflib
from contextlib import suppress

from rescue.inventory.changes import Change
from rescue.inventory.repository import Repository
from rescue.salvage.snapshot import Leftover
from rescue.support.text import size

_MAX_SHOWN_BYTES = 200_000


def preview(leftover: Leftover, repository: Repository | None) -> str:
    return "\n".join(line for file in leftover.snapshot.files for line in _diff_of(file, leftover, repository))


def _diff_of(file: Change, leftover: Leftover, repository: Repository | None) -> list[str]:
    if file.secret:
        return [f"{file.path}: not shown, since it may be secret"]
    if file.size > _MAX_SHOWN_BYTES:
        return [f"{file.path}: not shown, since it is large"]
    old = new = b""
    if repository and file.status not in ("untracked", "ignored"):
        old = repository.git.file_in(leftover.snapshot.head, file.path) or b""
    with suppress(OSError):
        new = b"" if file.status == "deleted" else leftover.content(file.path)
    if old == new:
        return [f"{file.path}: {file.status}, {size(file.size)}"]
    if b"\0" in old or b"\0" in new:
        return [f"{file.path}: binary, {size(file.size)}"]
    old_lines = old.decode("utf-8", "replace").splitlines()
    new_lines = new.decode("utf-8", "replace").splitlines()
    return list(difflib.unified_diff(old_lines, new_lines, f"a/{file.path}", f"b/{file.path}", lineterm=""))
