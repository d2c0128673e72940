"""The files of a checkout that differ from its last commit, ignored ones included."""

import errno
import filecmp
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.paths import LOCAL_SETTINGS
from rescue.claude.sandbox import is_a_sandbox_stand_in
from rescue.errors import GitFailed
from rescue.inventory.caches import is_cache
from rescue.inventory.git import Git
from rescue.inventory.status import (
    EXECUTABLE_MODE,
    LINK_MODE,
    NO_MODE,
    PLAIN_MODE,
    FileStatus,
    IndexEntry,
    add_hidden_changes,
    filtered_paths,
    read_status,
)
from rescue.support.secrets import SNIFFED_BYTES, looks_secret, tokens_in
from rescue.support.system import is_link

MAX_FILES = 100_000
OTHER_VERSION_CONTROL = (".jj", ".hg", ".sl", ".svn")
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Change(Struct, frozen=True):
    path: str
    status: FileStatus
    size: int = 0
    mode: int = 0  # as lstat gives it
    secret: bool = False
    digest: str = ""  # set once it is saved
    whole: bool = False  # no patch can be trusted to bring it back, so it is restored as a whole file
    guessed: bool = False  # in the shared checkout, only the time suggests that this agent changed it


class Changes(Struct):
    files: list[Change] = []
    staged: list[str] = []  # each index entry that HEAD does not have, as text
    nested: list[str] = []  # repositories and submodules, which cannot be saved
    unreadable: list[str] = []
    conflicts: list[str] = []


def read_changes(git: Git, main: Path) -> Changes:
    """Read what differs from the last commit. `main` is the checkout that ignored files may have been copied from."""
    status = read_status(git, ignored=True)
    add_hidden_changes(git, status)
    changes = Changes(staged=status.staged, nested=status.submodules, conflicts=status.conflicts)
    filtered = filtered_paths(git)
    # A filter that drops something, as one for notebooks drops their outputs, hides that change from git.
    hidden_by_filter = {path for path in filtered if _differs_from_a_checkout(git, path)}
    for path in hidden_by_filter:
        status.paths.setdefault(path, "modified")
        status.in_head.pop(path, None)

    files = dict(islice(_expand_folders(git.folder, status.paths, changes), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise GitFailed(f"it has more than {MAX_FILES:,} changed files")
    for path, listed_as in files.items():
        try:
            change = describe(git.folder, path, status.paths.get(path, listed_as))
            if _is_link_to(git.folder / path, main / path):
                worth_saving = path in status.in_head  # if not, the runtime made it, and makes it again
            elif path in status.in_head:
                worth_saving = not _is_as_in_head(git, change, status.in_head[path])
            elif change.status in ("untracked", "ignored") and is_a_sandbox_stand_in(git.folder, path):
                worth_saving = False
            elif change.status == "ignored":
                worth_saving = not _is_same_file(git.folder / path, main / path)
            elif change.status == "deleted":
                worth_saving = listed_as != "ignored"  # such as a socket, which git never had
            else:
                worth_saving = True
        except OSError:
            changes.unreadable.append(path)
            continue
        if worth_saving:
            # The runtime or a hook may put a file of this name into the successor's worktree too.
            may_be_there = change.status == "ignored" or (change.status == "untracked" and _is_loose_in(main, path))
            whole = change.status != "deleted" and (may_be_there or path in filtered)
            changes.files.append(replace(change, whole=whole, secret=change.secret and _adds_a_secret(git, path)))

    changes.files.sort(key=lambda change: change.path)
    changes.nested = sorted(set(changes.nested))
    return changes


def differing_files(root: Path, main: Path) -> Iterator[Change]:
    """Yield, without git, each readable file below `root` that is no cache and is not the same in the main checkout."""
    for name in sorted(set(os.listdir(root)) - {".git", *OTHER_VERSION_CONTROL}):
        for path in _walk_ignored(root, name, Changes()):
            with suppress(OSError):
                change = describe(root, path, "untracked")
                if change.mode and not _is_same_file(root / path, main / path) and not _is_the_runtimes(root, path):
                    yield change


def _is_the_runtimes(root: Path, path: str) -> bool:
    return path == LOCAL_SETTINGS or is_a_sandbox_stand_in(root, path)


def describe(root: Path, path: str, status: FileStatus) -> Change:
    """Return the file as it is on disk. No link is followed, whether the file is one or lies behind one."""
    full_path = root / path
    try:
        on_disk = full_path.lstat()
    except OSError as error:
        if error.errno not in _NO_SUCH_FILE:
            raise
        return Change(path, "deleted")

    if any(map(is_link, _folders_above(root, path))) or _is_spelt_otherwise(full_path):
        return Change(path, "deleted")
    if stat.S_ISREG(on_disk.st_mode):
        with full_path.open("rb") as file:
            first_bytes = file.read(SNIFFED_BYTES)
    elif stat.S_ISLNK(on_disk.st_mode):
        first_bytes = b""
    else:
        return Change(path, "deleted")
    return Change(path, status, on_disk.st_size, on_disk.st_mode, looks_secret(path, first_bytes))


def git_mode(mode: int) -> str:
    """Return the mode that git would record for a file with this mode from lstat."""
    if not mode:
        return NO_MODE
    if stat.S_ISLNK(mode):
        return LINK_MODE
    if mode & stat.S_IXUSR:
        return EXECUTABLE_MODE
    return PLAIN_MODE


def _expand_folders(root: Path, paths: dict[str, FileStatus], changes: Changes) -> Iterator[tuple[str, FileStatus]]:
    """Yield each changed file.

    Git lists an ignored folder as one path. What cannot be listed file by file is noted in `changes`.
    """
    for path, status in paths.items():
        if status == "ignored":
            for file in _walk_ignored(root, path.rstrip("/"), changes):
                if file != LOCAL_SETTINGS:
                    yield file, status
        elif path.endswith("/"):  # git does not look inside another repository
            changes.nested.append(path.rstrip("/"))
        else:
            yield path, status


def _walk_ignored(root: Path, start: str, changes: Changes) -> Iterator[str]:
    """Walk what git ignores, leaving out what a build makes again."""
    # A cache that ignores its own content, as a virtual environment does, is listed by git file by file.
    if any(is_cache(folder) for folder in _folders_above(root, start)):
        return
    waiting = [start]
    while waiting:
        path = waiting.pop()
        full_path = root / path
        try:
            if is_cache(full_path):
                continue
            if is_link(full_path) or not full_path.is_dir():
                yield path
                continue
            names = os.listdir(full_path)
        except OSError:
            changes.unreadable.append(path)
            continue
        if ".git" in names:
            changes.nested.append(path)
        else:
            waiting += [f"{path}/{name}" for name in names]


def _is_spelt_otherwise(file: Path) -> bool:
    """Return whether the file's real name differs in case.

    Where case is ignored, a file answers to its old name after a rename by case alone.
    """
    may_ignore_case = os.path.lexists(file.with_name(file.name.swapcase()))
    names = os.listdir(file.parent) if may_ignore_case else [file.name]
    return file.name not in names and file.name.lower() in map(str.lower, names)


def _folders_above(root: Path, path: str) -> list[Path]:
    """Return the folders between `root` and the file, without `root` itself."""
    return [root / parent for parent in Path(path).parents[:-1]]


def _is_as_in_head(git: Git, change: Change, in_head: IndexEntry) -> bool:
    if git_mode(change.mode) != in_head.mode:
        return False
    if in_head.mode == NO_MODE:  # neither has the file
        return True
    if in_head.mode == LINK_MODE:
        return git.text("hash-object", "--stdin", stdin=content_of(git.folder / change.path)) == in_head.blob
    return git.text("hash-object", "--", change.path) == in_head.blob


def _differs_from_a_checkout(git: Git, path: str) -> bool:
    file = git.folder / path
    if file.is_symlink() or not file.is_file():
        return False
    try:
        return git.run("cat-file", "--filters", f"HEAD:{path}") != file.read_bytes()
    except (GitFailed, OSError):
        return False  # then it is new or unreadable, and `git status` has listed it


def _is_link_to(path: Path, target: Path) -> bool:
    return path.is_symlink() and os.path.isabs(os.readlink(path)) and os.path.realpath(path) == os.path.realpath(target)


def _is_loose_in(main: Path, path: str) -> bool:
    """Return whether the main checkout has this path without tracking it."""
    return os.path.lexists(main / path) and not Git(main).maybe("ls-files", "--", f":(literal){path}")


def _adds_a_secret(git: Git, path: str) -> bool:
    """Return whether the file has a secret that is new.

    What is committed already, such as a dummy key in a file that was moved, is no secret to hold back.
    """
    file = git.folder / path
    if file.is_symlink():
        return True
    if looks_secret(path):
        committed = git.text("ls-tree", "-r", "-z", "HEAD")
        return f" {git.text('hash-object', '--', path)}\t" not in committed
    with file.open("rb") as opened:
        tokens = tokens_in(opened.read(SNIFFED_BYTES))
    search = ("grep", "--files-with-matches", "--fixed-strings", "-f", "-", "HEAD")
    return not all(git.maybe(*search, stdin=max(token.splitlines(), key=len)) for token in tokens)


def _is_same_file(ours: Path, theirs: Path) -> bool:
    if ours.is_symlink() and theirs.is_symlink():
        return os.readlink(ours) == os.readlink(theirs)
    if ours.is_symlink() or theirs.is_symlink():
        return False
    filecmp.clear_cache()
    return theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)


def content_of(path: Path) -> bytes:
    """Return the content as git sees it: that of a link is where it points."""
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    return path.read_bytes()


def digest_of(path: Path) -> str:
    if path.is_symlink():
        return hashlib.sha256(content_of(path)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
