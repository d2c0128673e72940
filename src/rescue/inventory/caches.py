"""Ignored files that a build makes again, and that are therefore nobody's work."""

import os
from pathlib import Path

_OF_JAVASCRIPT = "node_modules bower_components .angular .eslintcache .next .nuxt .parcel-cache .svelte-kit .turbo"
_OF_PYTHON = "__pycache__ .hypothesis .mypy_cache .nox .pytest_cache .ruff_cache .tox .venv"
_NAMES = frozenset(f"{_OF_JAVASCRIPT} {_OF_PYTHON} .dart_tool .gradle .DS_Store".split())
_ENDINGS = (".pyc", ".tsbuildinfo", ".egg-info")
# A folder that holds one of these is a cache, whatever its name.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


def is_named_as_a_cache(name: str) -> bool:
    return name in _NAMES or (name.endswith(_ENDINGS) and "\n" not in name)  # no build puts a newline in a name


def is_cache(path: Path) -> bool:
    is_marked = not path.is_symlink() and any(os.path.lexists(path / marker) for marker in _MARKERS)
    return is_marked or is_named_as_a_cache(path.name)
