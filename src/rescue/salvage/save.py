"""Copy a leftover into a folder, and make the patches that put it back."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from rescue.documents import to_json
from rescue.inventory.changes import Change, git_mode
from rescue.inventory.git import Git, revisions
from rescue.inventory.repository import Repository
from rescue.inventory.worktrees import OPERATIONS
from rescue.salvage.snapshot import BUNDLE, MANIFEST, STAGED, Leftover, Snapshot, digest_of, read_snapshot

_PATCH = ("diff-index", "--cached", "-p", "--binary", "--full-index", "--no-renames", "--no-ext-diff", "--no-textconv")
_ONLY_MERGED = ("--diff-filter=u", "--ita-invisible-in-index")


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Saved files never change, so two plans can share them."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def copy_saved(source: Path, target: Path) -> None:
    def only_at_the_top(folder: str, _names: list[str]) -> list[str]:
        return ["restore"] if Path(folder) == source else []

    shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy, ignore=only_at_the_top)


def save(leftover: Leftover, folder: Path, repository: Repository | None) -> Snapshot:
    if leftover.saved:
        copy_saved(leftover.saved, folder)
        return leftover.snapshot
    snapshot = leftover.snapshot
    (folder / "files").mkdir(parents=True)
    snapshot = replace(snapshot, files=tuple(_copy(leftover, change, folder / "files") for change in snapshot.files))
    if repository and snapshot.bundled:
        _write_bundle(repository.git, leftover, folder / BUNDLE)
    if leftover.git_dir:
        git_dir = Path(leftover.git_dir)
        if snapshot.staged:
            (folder / STAGED).write_bytes(Git(git_dir, git_dir).run(*_PATCH, *_ONLY_MERGED, "HEAD"))
        for name in (*OPERATIONS, "MERGE_MSG", "sequencer") if snapshot.operation else ():
            if (git_dir / name).exists():
                (folder / "state").mkdir(exist_ok=True)
                (shutil.copytree if (git_dir / name).is_dir() else shutil.copy)(git_dir / name, folder / "state" / name)
    (folder / MANIFEST).write_text(to_json(snapshot) + "\n")
    return snapshot


def holds_all_of(new: Path, old: Path) -> bool:
    """Whether the copy in `old` can go without anything being lost."""
    ours, theirs = read_snapshot(new), read_snapshot(old)
    return bool(
        ours
        and theirs
        and {(it.path, it.digest) for it in theirs.files} <= {(it.path, it.digest) for it in ours.files}
        and set(theirs.staged) <= set(ours.staged)
        and set(theirs.unpushed) <= set(ours.unpushed)
        and ((new / "state").exists() or not (old / "state").exists())
    )


def _copy(leftover: Leftover, change: Change, files: Path) -> Change:
    if change.status == "deleted":
        return change
    target = files / change.path
    if not target.parent.resolve().is_relative_to(files.resolve()) or target.is_symlink():
        raise OSError(f"{change.path} lies behind a link")
    target.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(change.mode):
        target.symlink_to(os.fsdecode(leftover.content(change.path)))
    else:
        if change.path in leftover.contents:
            target.write_bytes(leftover.contents[change.path])
        else:
            shutil.copyfile(Path(leftover.snapshot.source, change.path), target)
        target.chmod(stat.S_IMODE(change.mode))
    return replace(change, digest=digest_of(target))


def _write_bundle(git: Git, leftover: Leftover, path: Path) -> None:
    """`git bundle create` takes only refs, and a detached commit has none. So the header is written here."""
    refs = leftover.snapshot.bundled
    asked = revisions(refs.values(), leftover.excluded)
    needed = [line for line in git.text("rev-list", "--boundary", "--stdin", stdin=asked).split() if line[0] == "-"]
    signature = "# v2 git bundle" if len(leftover.snapshot.head) == 40 else "# v3 git bundle\n@object-format=sha256"
    header = "\n".join([signature, *needed, *(f"{commit} {ref}" for ref, commit in refs.items())])
    path.write_bytes(f"{header}\n\n".encode() + git.run("pack-objects", "-q", "--revs", "--stdout", stdin=asked))


@contextmanager
def _scratch_git(repository: Repository, folder: Path, snapshot: Snapshot) -> Iterator[Git]:
    """Git with an index and an object store of its own, so that the repository's are only read."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, "objects/info").mkdir(parents=True)
        Path(scratch, "objects/info/alternates").write_bytes(_c_quoted(repository.common / "objects") + b"\n")
        environment = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_OBJECT_DIRECTORY": f"{scratch}/objects"}
        git = Git(Path(scratch), repository.common, environment)
        if snapshot.bundled and not git.existing_commits([snapshot.head]):
            git.run("bundle", "unbundle", folder / BUNDLE)
        yield git


def _c_quoted(path: Path) -> bytes:
    return (
        b'"'
        + b"".join(b"%c" % it if it >= 32 and it not in b'"\\' else b"\\%03o" % it for it in os.fsencode(path))
        + b'"'
    )


def write_patches(repository: Repository, folder: Path, snapshot: Snapshot, groups: dict[str, list[str]]) -> None:
    """Under restore/, a patch for each group of paths. They come from the saved copy, which outlives the worktree."""
    if not groups:
        return
    (folder / "restore").mkdir()
    changes = {change.path: change for change in snapshot.files}
    with _scratch_git(repository, folder, snapshot) as git:
        for name, paths in groups.items():
            git.run("read-tree", snapshot.head)
            if name == "staged":
                git.run("apply", "--cached", "--whitespace=nowarn", folder / STAGED)
                if left_out := sorted(set(snapshot.staged_paths) - set(paths)):
                    _reset(git, snapshot.head, left_out)
            else:
                _stage(git, folder / "files", [changes[path] for path in paths])
            (folder / f"restore/{name}.patch").write_bytes(git.run(*_PATCH, snapshot.head))
            for path in paths if snapshot.converted and name != "staged" else ():
                if stat.S_ISREG(changes[path].mode):
                    (folder / "restore" / name / path).parent.mkdir(parents=True, exist_ok=True)
                    link_or_copy(folder / "files" / path, folder / "restore" / name / path)
            if snapshot.converted and name != "staged":
                (folder / "restore" / name).mkdir(exist_ok=True)


def _reset(git: Git, head: str, paths: list[str]) -> None:
    wanted = set(paths)
    in_head = [it for it in git.fields("ls-tree", "-r", "-z", "--full-tree", head) if it.partition("\t")[2] in wanted]
    _update_index(git, [f"0 {'0' * len(head)}\t{path}" for path in paths] + in_head)


def _update_index(git: Git, entries: list[str]) -> None:
    git.run("update-index", "-z", "--index-info", stdin=b"".join(os.fsencode(entry) + b"\0" for entry in entries))


def _stage(git: Git, files: Path, changes: list[Change]) -> None:
    present = [change for change in changes if change.mode]
    sources = [files / change.path for change in present]
    for place, source in enumerate(sources):
        if source.is_symlink():  # hash-object would follow it
            sources[place] = git.folder / f"link-{place}"
            sources[place].write_bytes(os.fsencode(os.readlink(source)))
    listing = b"".join(_c_quoted(source) + b"\n" for source in sources)
    blobs = git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()
    nothing = "0" * len(git.text("hash-object", "--stdin"))
    entries = [f"0 {nothing}\t{change.path}" for change in changes if not change.mode]
    entries += [f"{git_mode(it.mode)} {blob}\t{it.path}" for it, blob in zip(present, blobs, strict=True)]
    _update_index(git, entries)
