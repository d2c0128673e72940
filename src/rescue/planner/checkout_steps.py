"""What the shared checkout needs before the relaunch: its branch, work that has left it, and edits to set aside."""

from collections.abc import Iterator

from rescue.inventory.revival_checks import LeftBranch
from rescue.planner.case import Case
from rescue.planner.model import Salvage, Step
from rescue.planner.narrowing.model import Narrowing, Override, Verdict
from rescue.salvage.missing_work import MissingWork
from rescue.salvage.snapshot import BUNDLE, FILES, Snapshot
from rescue.support.text import one_line, shell_word, some

SET_ASIDE = "rescue: set aside from "  # begins the message of a stash


def calls_to_redo(case: Case) -> dict[str, Override]:
    """Return completed calls whose work is nowhere to be had. One that has published something only gets a warning."""
    if case.left == "nothing":
        return {}
    redo: dict[str, Override] = {}
    publishers = {effect.attempt for effect in case.inventory.effects.made}
    for call in case.calls:
        missing = case.shared.missing.get(call.id)
        if missing and missing.nowhere and not any(attempt.id in publishers for attempt in call.attempts):
            redo[call.id] = "redo"
    return redo


def missing_from_reused(case: Case, verdicts: list[Verdict], kept: set[str]) -> list[tuple[str, MissingWork]]:
    """Return the work that reused calls lack, with each call's name.

    A call that the person chose to keep is reused as it is.
    """
    missing = []
    for verdict in verdicts:
        work = case.shared.missing.get(verdict.call.id)
        if work and (work.packed or (verdict.action == "reuse" and verdict.call.id not in kept)):
            missing.append((verdict.call.name, work))
    return missing


def checkout_steps(
    case: Case, narrowing: Narrowing, missing: list[tuple[str, MissingWork]], salvage: list[Salvage]
) -> Iterator[Step]:
    if not case.inventory.repository:
        return
    root = shell_word(case.inventory.repository.root)
    git = f"git -C {root} --literal-pathspecs -c core.hooksPath=/dev/null"
    if aside := list(dict.fromkeys(file.path for item in salvage for file in item.files if file.set_aside)):
        stash = f"stash push --quiet --include-untracked --message {shell_word(SET_ASIDE + case.chain.runs[0].id)}"
        command = f'test -z "$({git} status --porcelain -uall -- {_words(aside)})" || {git} {stash} -- {_words(aside)}'
        yield Step.to("set_aside", some(aside), command, destructive=True)
    left = case.left_branch
    if case.unpacked_commits:
        yield _take_packed_commits(case.unpacked_commits.snapshot, case, git)
    elif narrowing.needs_the_checkout and left and left.exists and not left.holder:
        yield _switch_back(left, git)
    if step := _bring_all_back([work for _, work in missing], case, git, root):
        yield step


def _bring_all_back(missing: list[MissingWork], case: Case, git: str, root: str) -> Step | None:
    commands: list[str] = []
    paths: list[str] = []
    for work in missing:
        commands += _bring_back(work, case, git, root)
        paths += work.recoverable
    if not commands:
        return None
    paths = list(dict.fromkeys(paths))
    command = " && ".join(dict.fromkeys(commands))
    packed = all(work.packed for work in missing)
    if packed:  # it only replaces what a commit holds
        command = f'test -n "$({git} status --porcelain -uall --ignored -- {_words(paths)})" || {{ {command}; }}'
    else:
        command = f"{_keep_edits(paths, case, git, root)} && {command}"
    return Step.to("bring_back", some(paths), command, destructive=not packed)


def _keep_edits(paths: list[str], case: Case, git: str, root: str) -> str:
    """Copy those of the files that hold an uncommitted edit by the time that the step runs."""
    # Settings and index flags can hide an edit from `git status`, so the content is compared.
    is_as_in_head = f'test "$({git} hash-object -- "$file" 2>&1)" = "$({git} rev-parse "HEAD:$file" 2>/dev/null)"'
    has_nothing = f'{{ {{ test ! -e {root}/"$file" && test ! -L {root}/"$file"; }} || {is_as_in_head}; }}'
    copy = f'mkdir -p "$(dirname "$kept/$file")" && cp -pPR {root}/"$file" "$kept/$file"'
    tell = 'echo "Your own version is kept as $kept/$file"'
    each = f"for file in {_words(paths)}; do {has_nothing} || {{ {copy} && {tell}; }} || exit 1; done"
    return f"( kept={shell_word(case.out_dir / 'overwritten')}-$(date +%s)-$$; {each} )"


def _take_packed_commits(snapshot: Snapshot, case: Case, git: str) -> Step:
    bundle = shell_word(case.out_dir / "salvage" / snapshot.name / BUNDLE)
    branch, head = shell_word(snapshot.branch), snapshot.head
    if snapshot.branch:
        switch = _either(f"{git} switch --no-overwrite-ignore {branch}", f"{git} switch -c {branch} {head}")
        # In a later clone the branch has moved on. It goes back to where the run had it, if a remote has all of it.
        go_back = _both(f'test -z "$({git} rev-list -1 HEAD --not --remotes)"', f"{git} reset --keep {head}")
        position = f"{switch} && {_either(f'{git} merge --ff-only {head}', go_back)}"
    else:
        position = f"{git} switch --detach {head}"
    command = f"{git} fetch {bundle} {' '.join(snapshot.bundled)} && {position}"
    subject = f"the unpushed commits of {one_line(snapshot.branch) or 'the checkout'}"
    return Step.to("bring_back", subject, command, destructive=False)  # git refuses whatever would lose anything


def _switch_back(left: LeftBranch, git: str) -> Step:
    branch = shell_word(left.name)
    switch = f"{git} switch --no-overwrite-ignore {branch}"
    if left.checkout_is_clean:  # it is harmless only for as long as that holds
        still_clean = _either(f"{git} diff --quiet HEAD", "{ echo 'The checkout is no longer clean.' >&2; false; }")
        switch = _both(still_clean, switch)
    command = f'test "$({git} branch --show-current)" = {branch} || {switch}'
    return Step.to("switch", one_line(left.name), command, destructive=not left.checkout_is_clean)


def _either(first: str, second: str) -> str:
    return f"{{ {first} || {second}; }}"


def _both(first: str, second: str) -> str:
    return f"{{ {first} && {second}; }}"


def _bring_back(work: MissingWork, case: Case, git: str, root: str) -> Iterator[str]:
    for commit, paths in work.in_stash.items():
        yield f"{git} restore --source={commit} --worktree -- {_words(paths)}"
    for name, paths in work.in_copy.items():
        copy = shell_word(case.out_dir / "salvage" / name / FILES)
        from_here = _words([f"./{path}" for path in paths])
        yield f"test -d {copy} && tar -C {copy} -cf - {from_here} | tar --no-same-owner -C {root} -xpf -"
    if work.to_delete:
        yield f"{git} rm --quiet --ignore-unmatch -- {_words(work.to_delete)}"


def _words(paths: list[str]) -> str:
    return " ".join(map(shell_word, paths))
