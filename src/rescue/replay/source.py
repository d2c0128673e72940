"""Workflow scripts as text: how one is wrapped, and where its children are found."""

import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

from rescue.journal.lines import read_text
from rescue.journal.narrowed import UNEXPORTED

MAX_SCRIPT_BYTES = 524_288
_BEFORE_META = r"(?:\s|//[^\n]*+|/\*(?:(?!\*/).)*+\*/)*+"
_META = re.compile(rf"({_BEFORE_META})export(\s+const\s+meta\s*=)", re.DOTALL)
_NAMED_CHILD = re.compile(r"""\bworkflow\(\s*(\{\s*["']?scriptPath["']?\s*:\s*)?(["'`])([^"'`$\n]+)\2""")


def prelude() -> str:
    return files(__package__).joinpath("prelude.js").read_text(encoding="utf-8")


def has_meta(script: str) -> bool:
    return _META.match(script) is not None


def unexported(script: str) -> str:
    found = _META.match(script)
    return f"{found[1]}{UNEXPORTED}{script[found.start(2) :]}" if found else script


def as_function(body: str) -> str:
    """Two levels, so that the script may declare its own `args` or `agent`."""
    return f"(agent, workflow, args) => async () => {{\n{body}\n}}"


def returning_meta(script: str) -> str:
    found = _META.match(script)
    return "return 0," + script[found.end() :] if found else ""


def named_children(script: str) -> list[tuple[str, bool]]:
    """The children that the text names outright, and whether each is a name rather than a path."""
    return [(found[3], not found[1]) for found in _NAMED_CHILD.finditer(script)]


class Children:
    """Finds the scripts that `workflow()` starts. The runtime keeps no copy of them."""

    def __init__(self, folder: Path, recorded_folder: str, config: Path, known: Mapping[str, str] | None = None):
        self.folder, self.recorded_folder, self.config = folder, recorded_folder, config
        self.found = dict(known or {})

    def __call__(self, reference: str, by_name: bool) -> str | None:
        if reference not in self.found:
            candidates = self._by_name(reference) if by_name else self._by_path(reference)
            if (script := next(candidates, None)) is not None:
                self.found[reference] = script
        return self.found.get(reference)

    def _by_path(self, reference: str) -> Iterator[str]:
        if self.recorded_folder and reference.startswith(self.recorded_folder):
            yield from _script_at(self.folder / reference[len(self.recorded_folder) + 1 :].replace("\\", "/"))
        yield from _script_at(self.folder / reference)

    def _by_name(self, reference: str) -> Iterator[str]:
        plugin, _, name = reference.rpartition(":")
        folders = [*(folder / ".claude/workflows" for folder in (self.folder, *self.folder.parents))]
        folders.append(self.config / "workflows")
        if plugin:
            folders = [it for it in self.config.glob("plugins/cache/*/*/*/workflows") if it.parts[-3] == plugin][::-1]
        declares_name = re.compile(rf"""\bname["']?\s*:\s*["'`]{re.escape(name)}["'`]""")
        for folder in folders:
            for path in sorted(folder.glob("*.js")):
                yield from (it for it in _script_at(path) if path.stem == name or declares_name.search(it, 0, 2000))


def _script_at(path: Path) -> Iterator[str]:
    try:
        script = read_text(path) if path.is_file() and path.stat().st_size <= MAX_SCRIPT_BYTES else ""
    except (OSError, ValueError):
        return
    if has_meta(script):
        yield script
