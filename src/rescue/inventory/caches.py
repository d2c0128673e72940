"""Ignored files that a build makes again, and that are therefore nobody's work."""

import os
from pathlib import Path

_NAMES = frozenset(
    {
        # JavaScript
        "node_modules",
        "bower_components",
        ".angular",
        ".eslintcache",
        ".next",
        ".nuxt",
        ".parcel-cache",
        ".svelte-kit",
        ".turbo",
        # Python
        "__pycache__",
        ".hypothesis",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
        # Others
        ".dart_tool",
        ".gradle",
        ".DS_Store",
    }
)
_ENDINGS = (".pyc", ".tsbuildinfo", ".egg-info")
# A folder that holds one of these is a cache, whatever its name.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


def is_cache(path: Path) -> bool:
    if path.name in _NAMES:
        return True
    if path.name.endswith(_ENDINGS) and "\n" not in path.name:  # no build puts a newline in a name
        return True
    if path.is_symlink():
        return False
    return any(os.path.lexists(path / marker) for marker in _MARKERS)
