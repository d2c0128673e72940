"""Find the scripts that `workflow()` starts. The runtime keeps no copy of them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from rescue.claude.paths import WORKFLOWS
from rescue.support.lines import text_or_empty
from rescue.support.patterns import regex

MAX_SCRIPT_BYTES = 524_288  # the runtime refuses a larger one
_SPACE_OR_COMMENTS = r"(?:\s|//[^\n]*+|/\*(?:(?!\*/).)*+\*/)*+"
# Every script starts with `export const meta =`.
META = regex(rf"({_SPACE_OR_COMMENTS})export(\s+const\s+meta\s*=)", re.DOTALL)
# workflow('review') or workflow({ scriptPath: './review.js' })
_NAMED_CHILD = regex(r"""\bworkflow\(\s*(\{\s*["']?scriptPath["']?\s*:\s*)?(["'`])([^"'`$\n]+)\2""")


class ChildScripts:
    def __init__(self, folder: Path, recorded_folder: str, config: Path, known: Mapping[str, str]) -> None:
        """`folder` is where the launch folder is now, and `known` has the children that an earlier plan embedded."""
        self.folder = folder
        self.recorded_folder = recorded_folder
        self.config = config
        self.found = dict(known)

    def __call__(self, reference: str, by_name: bool) -> str | None:
        if reference not in self.found:
            script = self._by_name(reference) if by_name else self._by_path(reference)
            if script:
                self.found[reference] = script
        return self.found.get(reference)

    def find_those_named_in(self, script: str) -> None:
        """Look up every child that the script names.

        A child that the replay does not get to may still hold completed calls.
        """
        for found in _NAMED_CHILD.finditer(script):
            self(found[3], by_name=not found[1])

    def _by_path(self, reference: str) -> str:
        if self.recorded_folder and reference.startswith(self.recorded_folder):
            relative = reference[len(self.recorded_folder) + 1 :].replace("\\", "/")
            if script := _script_at(self.folder / relative):
                return script
        return _script_at(self.folder / reference)

    def _by_name(self, reference: str) -> str:
        plugin, _, name = reference.rpartition(":")
        declares_name = re.compile(rf"""\bname["']?\s*:\s*["'`]{re.escape(name)}["'`]""")
        for folder in self._folders_to_search(plugin):
            for path in sorted(folder.glob("*.js")):
                script = _script_at(path)
                if script and (path.stem == name or declares_name.search(script, 0, 2000)):
                    return script
        return ""

    def _folders_to_search(self, plugin: str) -> list[Path]:
        if plugin:
            cached = self.config.glob("plugins/cache/*/*/*/workflows")  # marketplace, plugin, version
            return [folder for folder in cached if folder.parts[-3] == plugin][::-1]
        in_project = [folder / WORKFLOWS for folder in (self.folder, *self.folder.parents)]
        return [*in_project, self.config / "workflows"]


def _script_at(path: Path) -> str:
    script = text_or_empty(path) if os.path.isfile(path) and path.stat().st_size <= MAX_SCRIPT_BYTES else ""
    if META.match(script):
        return script
    return ""
