"""The wizard's question about files: which of them go on to the successors."""

import difflib
import glob
from collections.abc import Iterator
from contextlib import suppress

from rescue.cli.render.screen import Screen
from rescue.cli.wizard.asking import choose, read_through, tick
from rescue.inventory.git import GitFailed
from rescue.planner.carrying import describe
from rescue.planner.model import Plan, Salvage, SavedFile
from rescue.planner.plan import Case
from rescue.text import count, one_line, size, some

_PREVIEW_BYTES = 200_000


def choose_files(screen: Screen, case: Case, plan: Plan) -> tuple[list[str], list[str]]:
    """The patterns for --leave and for --carry that make the person's choice."""
    items = [item for item in plan.salvage if item.restore and item.files]
    others = [item for item in plan.salvage if item.has_work and item not in items]
    screen.listing(
        (f"{one_line(it.label, 30)}: {describe(it)} ({size(sum(f.size for f in it.files))})" for it in items + others),
        8,
    )
    if not items:
        screen.line("There are no files to choose from.")
        return [], []
    if secret := [file.path for item in items for file in item.files if file.secret and not file.carried]:
        screen.line(f"Left out unless you choose them, since they may be secret: {some(dict.fromkeys(secret))}")
    screen.line("A file that is left out is still saved.", "dim")
    screen.gap()
    carried = {item.name: {file.path for file in item.files if file.carried} for item in items}
    while True:
        total, chosen = sum(len(item.files) for item in items), sum(map(len, carried.values()))
        what = f"all {count(total, 'file')}" if chosen == total else f"{chosen} of {count(total, 'file')}"
        wish = choose(
            "Files:", [(f"Carry {what} forward", "on"), ("Choose files", "choose"), ("Preview the diff", "diff")]
        )
        if wish == "on":
            break
        item = choose("Whose?", [(f"{it.label}: {describe(it)}", it) for it in items]) if items[1:] else items[0]
        if wish == "diff":
            read_through("\n".join(_diff(case, item)))
        else:
            places = tick("Carry forward:", [(_title(file), file.path in carried[item.name]) for file in item.files])
            carried[item.name] = {item.files[place].path for place in places}
    changed = [
        (item, file) for item in items for file in item.files if file.carried != (file.path in carried[item.name])
    ]
    patterns = [(file.carried, _pattern(item, file, plan)) for item, file in changed]
    return [it for was_carried, it in patterns if was_carried], [it for was_carried, it in patterns if not was_carried]


def _title(file: SavedFile) -> str:
    return f"{one_line(file.path[-48:])} ({size(file.size)}, {'may be secret' if file.secret else file.status})"


def _pattern(item: Salvage, file: SavedFile, plan: Plan) -> str:
    shared = any(it.path == file.path for other in plan.salvage if other is not item for it in other.files)
    return f"{item.name}/" * shared + glob.escape(file.path)


def _diff(case: Case, item: Salvage) -> Iterator[str]:
    leftover = next(it for it in case.leftovers if it.snapshot.name == item.name)
    for file in item.files:
        old = new = b""
        if file.secret or file.size > _PREVIEW_BYTES:
            yield f"{file.path}: not shown, since it {'may be secret' if file.secret else 'is large'}"
            continue
        with suppress(GitFailed):
            if case.inventory.repository and file.status not in ("untracked", "ignored"):
                old = case.inventory.repository.git.run("cat-file", "blob", f"{leftover.snapshot.head}:{file.path}")
        with suppress(OSError):
            new = b"" if file.status == "deleted" else leftover.content(file.path)
        if b"\0" in old + new or old == new:
            yield f"{file.path}: {'binary' if old != new else file.status}, {size(file.size)}"
        else:
            before, after = (it.decode("utf-8", "replace").splitlines() for it in (old, new))
            yield from difflib.unified_diff(before, after, f"a/{file.path}", f"b/{file.path}", lineterm="")
