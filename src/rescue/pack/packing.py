"""Write a pack."""

import io
import os
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive
from rescue.claude.runs.packed import Member, evidence_of
from rescue.errors import RescueError
from rescue.generator import names
from rescue.inventory.changes import Change
from rescue.inventory.repository import Remotes, Repository
from rescue.planner.case import Case
from rescue.salvage.leftovers import unpushed_in_checkout
from rescue.salvage.save import copy_saved, save
from rescue.salvage.snapshot import BUNDLE, MANIFEST, Leftover, Snapshot, read_snapshot, write_bundle
from rescue.support.documents import to_json
from rescue.support.text import size

FORMAT = 1
INDEX = "pack.json"  # the first member
MAX_BYTES = 4 * 2**30  # unpacked
MAX_MEMBERS = 500_000
_PRIVATE = 0o600


class Index(Struct, frozen=True):
    run_id: str  # the newest of the chain
    chain: tuple[str, ...]
    transcripts: int
    saved_files: int
    saved_commits: int
    may_be_secret: tuple[str, ...]  # saved files
    format: int = FORMAT
    left_out: tuple[str, ...] = ()  # what could not be saved, each with the reason


def write_pack(case: Case, archive: Archive, out: Path) -> Index:
    if os.path.lexists(out):
        raise RescueError(f"{out} exists already.\nGive --out another name, or remove it.")
    with tempfile.TemporaryDirectory(prefix=".rescue-pack-", dir=out.parent) as scratch:
        salvage = Path(scratch, names.SALVAGE)
        copies = _save_everything(case, salvage)
        index = _index_of(case, copies)
        members: list[Member] = [(INDEX, to_json(index).encode()), (names.SALVAGE, salvage)]
        for run in case.chain.runs:
            members += evidence_of(archive.runs[run.id], run, case.launch_dir)
        draft = Path(scratch, "draft")
        _write_tar(draft, dict(members))
        draft.chmod(_PRIVATE)
        draft.rename(out)
    return index


def _index_of(case: Case, copies: list[Snapshot]) -> Index:
    files: list[Change] = []
    commits: set[str] = set()
    for copy in copies:
        files += copy.files
        commits.update(copy.unpushed)
    return Index(
        run_id=case.run.id,
        chain=tuple(case.chain.run_ids),
        transcripts=sum(len(attempt.transcripts) for attempt in case.run.attempts),
        saved_files=len(files),
        saved_commits=len(commits),
        may_be_secret=tuple(file.path for file in files if file.secret),
        left_out=tuple(_left_out(case, copies)),
    )


def _left_out(case: Case, copies: list[Snapshot]) -> Iterator[str]:
    for copy in copies:
        yield from (f"{copy.name}/{path}: too large to save" for path in copy.unsaved)
    for worktree in case.inventory.worktrees.values():
        yield from (f"some of {worktree.name}: {obstacle}" for obstacle in worktree.obstacles)


def _save_everything(case: Case, target: Path) -> list[Snapshot]:
    """Save what is there now, and then whatever only earlier plans have."""
    target.mkdir()
    repository = case.inventory.repository
    leftovers = list(case.leftovers)
    if repository:
        branch = case.left_branch.name if case.left_branch else repository.git.maybe("branch", "--show-current")
        leftovers += filter(None, [unpushed_in_checkout(repository, case.inventory.remotes, branch)])
    for leftover in leftovers:
        save(leftover, target / leftover.snapshot.name, repository)
    for name, earlier in case.saved.items():
        if not (target / name).exists():
            copy_saved(earlier, target / name)
    if repository:
        for folder in target.iterdir():
            _add_unpushed_base(folder, repository, case.inventory.remotes)
    return list(filter(None, map(read_snapshot, sorted(target.iterdir()))))


def _add_unpushed_base(folder: Path, repository: Repository, remotes: Remotes) -> None:
    """Add to a copy's bundle the unpushed commits below it.

    A copy leaves out the person's own commits that its worktree began on. Another clone does not have them.
    """
    copy = read_snapshot(folder)
    if not copy or copy.kind == "checkout" or not copy.head or not copy.has_work:
        return
    tips = list({copy.head, *copy.other_heads.values()})
    if len(repository.git.existing_commits(tips)) < len(tips):
        return
    unpushed = repository.git.commits_leading_to(tips, remotes.tips)
    if set(unpushed) <= set(copy.unpushed):
        return
    copy = replace(copy, unpushed=unpushed)
    times = (folder / MANIFEST).stat()
    for name in (BUNDLE, MANIFEST):
        (folder / name).unlink(missing_ok=True)  # it may be a hard link to that of an earlier plan
    write_bundle(repository.git, Leftover(copy, excluded=remotes.default_tips), folder / BUNDLE)
    (folder / MANIFEST).write_text(to_json(copy) + "\n")
    os.utime(folder / MANIFEST, (times.st_atime, times.st_mtime))


def _write_tar(path: Path, members: dict[str, Path | bytes]) -> None:
    with tarfile.open(path, "w:gz", compresslevel=6) as tar:
        for name, content in members.items():
            if isinstance(content, bytes):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                tar.add(content, name, filter=lambda member: _anonymous(member, tar))
        total = sum(member.size for member in tar.getmembers())
    if total > MAX_BYTES:
        raise RescueError(
            f"The pack would hold {size(total)}, and at most {size(MAX_BYTES)} can be unpacked.\n"
            "Finish the run on this machine, or delete the largest files that its agents left."
        )


def _anonymous(member: tarfile.TarInfo, tar: tarfile.TarFile) -> tarfile.TarInfo:
    tar.inodes.clear()  # type: ignore[attr-defined]  # so that no file becomes a hard link, which unpacking refuses
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
