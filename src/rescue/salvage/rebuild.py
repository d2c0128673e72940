"""When a worktree is gone: what its branch, its index and the transcript's Write and Edit calls still allow."""

import re
import stat
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.effects.conduct import Conduct
from rescue.effects.published import commits
from rescue.effects.written import absolute, inside, slashed
from rescue.inventory.changes import RUNTIME_FILES, Change, describe
from rescue.inventory.git import Git, GitFailed, revisions
from rescue.inventory.survey import Inventory
from rescue.journal.model import Attempt
from rescue.journal.transcript import WRITING_TOOLS, full_inputs
from rescue.salvage.snapshot import Leftover, Snapshot
from rescue.secrets import SNIFFED_BYTES, looks_secret, mask
from rescue.text import one_line

_PLAIN_FILE = stat.S_IFREG | 0o644


def recorded_root(attempt: Attempt) -> str:
    """The top of its worktree, as the transcript names it."""
    found = re.match(rf"(?s).*/{re.escape(attempt.worktree)}(?=/|$)", slashed(attempt.cwd))
    return found[0] if found else attempt.cwd


def rebuild(
    name: str, attempts: list[Attempt], conduct: Conduct, inventory: Inventory, known: Leftover | None
) -> Leftover:
    """`known` is what git still has of the worktree, if it is registered or its folder is still there."""
    assert inventory.repository
    git = inventory.repository.git
    leftover = known or Leftover(Snapshot(name, "reconstructed", ""))
    snapshot = leftover.snapshot
    if not snapshot.head:
        snapshot = _last_position(snapshot, attempts, conduct, inventory)
        leftover.excluded = (*inventory.remotes.tips, *filter(None, [inventory.repository.head]))
        if snapshot.head:
            unpushed = git.text("rev-list", "--stdin", stdin=revisions([snapshot.head], leftover.excluded)).split()
            snapshot = replace(snapshot, unpushed=tuple(unpushed))
    files = {change.path: change for change in _staged_files(git, leftover)}
    lost: list[str] = []
    if attempts and not attempts[-1].completed:
        base = snapshot.head or _base_of(attempts[0], inventory)
        rebuilt, lost = _replay_edits(git, base, attempts, conduct, leftover.contents)
        on_disk = [
            describe(Path(snapshot.source), it, "reconstructed")
            for it in rebuilt | dict.fromkeys(lost)
            if snapshot.source
        ]
        for path, content in rebuilt.items():
            executable = git.maybe("ls-tree", "--full-tree", base, "--", f":(literal){path}").startswith("100755")
            secret = looks_secret(path, content[:SNIFFED_BYTES])
            files[path] = Change(path, "reconstructed", len(content), _PLAIN_FILE | 0o111 * executable, secret)
            leftover.contents[path] = content
        for change in on_disk:  # the folder outlived git's record of it, and the real file beats a rebuilt one
            if change.status != "deleted":
                files[change.path] = change
                leftover.contents.pop(change.path, None)
        lost = [it for it in lost if it not in files or (files[it].path in rebuilt and it in leftover.contents)]
        snapshot = replace(snapshot, head=base if files else snapshot.head)
    leftover.snapshot = replace(
        snapshot, kind="reconstructed", files=tuple(sorted(files.values(), key=lambda it: it.path)), lost=tuple(lost)
    )
    return leftover


def _base_of(attempt: Attempt, inventory: Inventory) -> str:
    """Origin's default branch as it was when the runtime started the agent from it.

    On today's, a whole file from a Write would undo what others have changed since.
    """
    assert inventory.repository
    git, ref = inventory.repository.git, f"refs/remotes/origin/{inventory.remotes.default_branch or 'HEAD'}"
    then = (
        f"{ref}@{{{datetime.fromtimestamp(attempt.started, UTC):%Y-%m-%d %H:%M:%S} +0000}}" if attempt.started else ref
    )
    return next(filter(None, (git.maybe("rev-parse", "-q", "--verify", it) for it in (then, ref, "HEAD"))), "")


def _last_position(snapshot: Snapshot, attempts: list[Attempt], conduct: Conduct, inventory: Inventory) -> Snapshot:
    assert inventory.repository
    published = [conduct.published[attempt.id] for attempt in attempts]
    for branch in reversed([it.branch for it in published if it.branch]):
        tip = inventory.repository.branches.get(branch) or inventory.remotes.branches.get(branch)
        if tip and branch != inventory.remotes.default_branch and inventory.repository.git.existing_commits([tip]):
            return replace(snapshot, head=tip, branch=branch)
    named = [inventory.commits[it] for found in published for it in found.commits if it in inventory.commits]
    return replace(snapshot, head=named[-1] if named else "")


def _staged_files(git: Git, leftover: Leftover) -> list[Change]:
    files = []
    for mode, blob, path in (entry.split(" ", 2) for entry in leftover.snapshot.staged):
        if int(mode) == 0:
            files.append(Change(path, "deleted"))
        elif mode != "160000":
            content = leftover.contents[path] = git.run("cat-file", "blob", blob)
            files.append(
                Change(path, "modified", len(content), int(mode, 8), looks_secret(path, content[:SNIFFED_BYTES]))
            )
    return files


def _replay_edits(
    git: Git, base: str, attempts: list[Attempt], conduct: Conduct, staged: dict[str, bytes]
) -> tuple[dict[str, bytes], list[str]]:
    """The files that differ from `base` after the edits, and what cannot be rebuilt."""
    tools = [tool for attempt in attempts for tool in attempt.tools]
    order = {id(tool): place for place, tool in enumerate(tools)}
    last_commit = max((place for place, tool in enumerate(tools) if commits(tool)), default=-1)
    root, cwd = recorded_root(attempts[-1]), slashed(attempts[-1].cwd)
    fork = git.maybe("merge-base", base, "HEAD") if last_commit >= 0 else ""
    committed = set(git.fields("diff-tree", "-r", "-z", "--name-only", fork, base)) if fork else set()

    def relative(path: str) -> str | None:
        found = inside(absolute(path, cwd), root)
        return None if found in RUNTIME_FILES else found

    def in_base(path: str) -> bytes | None:
        with suppress(GitFailed):
            return git.run("cat-file", "blob", f"{base}:{path}")
        return None

    texts: dict[str, bytes | None] = {}
    lost: dict[str, None] = {}
    for tool, given in full_inputs([it for it in tools if it.name in WRITING_TOOLS and it.outcome != "error"]):
        path = relative(tool.target)
        if not path or (path in committed and order[id(tool)] < last_commit):
            continue
        before = texts[path] if path in texts else in_base(path)
        after = _edited(before, tool.name, given)
        texts[path] = before if after is None else after
        if after is None and path not in staged:
            lost[path] = None
        elif tool.name == "Write":
            lost.pop(path, None)
    for attempt in attempts:
        written = conduct.written(attempt)
        since_commit = [tool for tool in written.commands if order[id(tool)] > last_commit]
        named = [it for it in map(relative, written.by_shell) if it and it not in staged]
        lost |= dict.fromkeys(it for it in named if it not in committed or any(it in t.target for t in since_commit))
        vague = [tool for tool in since_commit if not any(it in tool.target for it in written.by_shell)]
        lost |= dict.fromkeys(
            f"whatever `{one_line(mask(it.target), 80)}` wrote" for it in vague if "git " not in it.target
        )
    rebuilt = {path: text for path, text in texts.items() if text is not None and text != in_base(path)}
    # Nothing can be saved below a file, and below a link it would land wherever that leads.
    below = [path for path in rebuilt if any(str(it) in rebuilt or str(it) in staged for it in Path(path).parents)]
    return {path: text for path, text in rebuilt.items() if path not in below}, [*lost, *below]


def _edited(before: bytes | None, tool: str, given: dict[str, Any]) -> bytes | None:
    """None when the call cannot be repeated on this text."""
    if tool == "Write":
        return given["content"].encode("utf-8", "replace") if isinstance(given.get("content"), str) else None
    for edit in given["edits"] if isinstance(given.get("edits"), list) else [given]:
        if not isinstance(edit, dict) or not all(isinstance(edit.get(it), str) for it in ("old_string", "new_string")):
            return None
        old, new = (edit[it].encode("utf-8", "replace") for it in ("old_string", "new_string"))
        if before and old not in before and b"\r\n" in before:
            old, new = (it.replace(b"\n", b"\r\n") for it in (old, new))
        if old and (before is None or old not in before):
            return None
        before = (before or b"").replace(old, new, -1 if edit.get("replace_all") else 1) if old else new
    return before
