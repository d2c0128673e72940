"""Whether a patch would bring saved files back with other bytes or another mode than they had."""

import os
import stat
from pathlib import Path

from rescue.errors import GitFailed
from rescue.inventory.git import Git, in_records, nul_terminated
from rescue.inventory.repository import Repository
from rescue.salvage.snapshot import Leftover

_CONVERTING_ATTRIBUTES = ("text", "eol", "crlf", "filter", "ident", "working-tree-encoding")


def git_would_convert(repository: Repository, leftover: Leftover) -> bool:
    files = [change for change in leftover.snapshot.files if stat.S_ISREG(change.mode)]
    if not files:
        return False

    usual_permissions = _permissions_that_git_gives()
    if any(stat.S_IMODE(change.mode) not in usual_permissions for change in files):
        return True

    paths = [change.path for change in files]
    if any(path.endswith(".gitattributes") for path in paths):
        return True
    if _has_converting_attribute(_git_for_attributes(repository, leftover), paths):
        return True
    return repository.git.maybe("config", "core.autocrlf") not in ("", "false")


def _permissions_that_git_gives() -> tuple[int, int]:
    # The only way to read the umask is to set it.
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask, 0o777 & ~umask


def _git_for_attributes(repository: Repository, leftover: Leftover) -> Git:
    if leftover.contents:  # the files were rebuilt, so there may be no worktree to ask in
        return repository.git
    return Git(Path(leftover.snapshot.source), Path(leftover.git_dir or repository.common))


def _has_converting_attribute(git: Git, paths: list[str]) -> bool:
    try:
        fields = git.fields("check-attr", "-z", "--stdin", *_CONVERTING_ATTRIBUTES, stdin=nul_terminated(paths))
    except GitFailed:  # as with a damaged index. Files that are carried whole come back right either way.
        return True
    values = {value for _path, _attribute, value in in_records(fields, 3)}
    return values != {"unspecified"}
