"""What the person should know before relying on a plan."""

from collections.abc import Iterator

from rescue.inventory.run_branch import LeftBranch
from rescue.journal.paths import WORKFLOWS
from rescue.narrowing.model import Narrowing
from rescue.planner.case import Case
from rescue.planner.model import Salvage
from rescue.salvage.earlier_copies import lost_since
from rescue.salvage.missing_work import MissingWork
from rescue.text import count, one_line, shell_word, some


def cautions(case: Case, narrowing: Narrowing, missing: list[tuple[str, MissingWork]]) -> Iterator[str]:
    run = case.chain.merged
    if case.left_branch and narrowing.needs_the_checkout and not case.unpacked_commits:
        yield _about_the_branch(case.left_branch)
    yield from _about_missing_work(missing)
    yield from _about_the_replay(narrowing)
    if run.script and run.script.origin == "file" and not run.continues:
        yield f"The script comes from {run.script.path}, which may have been edited since the run."
    if run.script and not case.out_dir_is_inside:
        yield f"Claude Code refuses a script outside the folder it is started in, and {case.out_dir} is outside it."
    if case.inventory.repository:
        yield from _about_vanished_commits(case)


def about_the_salvage(case: Case, salvage: list[Salvage]) -> Iterator[str]:
    restored = {item.name for item in salvage if item.restore}
    folder = case.out_dir / "salvage"
    for leftover in case.leftovers:
        name = leftover.snapshot.name
        if leftover.warning:
            yield leftover.warning
        if leftover.richer and name in restored:
            earlier = leftover.richer.snapshot
            lost = sorted(lost_since(earlier, leftover.snapshot))
            yield (
                f"{count(len(lost), 'file')} left {name} after it was first saved: {some(lost, 3, 80)}. Its successor "
                f"gets {folder / name}, which is how it is now, without the new deletions. For the earlier "
                f"{folder / earlier.name}, add --restore-from {shell_word(earlier.name)}"
            )
    for lock in case.inventory.stale_locks:
        yield f"Git will fail on the lock file {lock}. If no git is running there, delete it before the steps."


def _about_the_branch(left: LeftBranch) -> str:
    fact = f"The run worked on {one_line(left.name, 80)}, and the checkout has left that branch"
    if not left.exists:
        return f"{fact}, which is gone. The remaining agents will work on the branch that it is on."
    if left.holder:
        return f"{fact}, which {left.holder} now has. Free it there and switch back, or the agents work on another."
    return f"{fact}. Switch back before the relaunch, or the remaining agents will work on another."


def _about_missing_work(missing: list[tuple[str, MissingWork]]) -> Iterator[str]:
    if recoverable := [(name, work) for name, work in missing if work.recoverable and not work.packed]:
        calls = some(name for name, _ in recoverable)
        paths = some(dict.fromkeys(path for _, work in recoverable for path in work.recoverable), 12, 80)
        yield f"The work of {calls} is reused, but has left the checkout: {paths}. Bring it back before the relaunch."
    for name, work in missing:
        if work.on_another_branch:
            yield f"{one_line(name, 60)} is reused, but only another branch has {some(work.on_another_branch, 6, 80)}."
        if work.nowhere:
            yield (
                f"{one_line(name, 60)} is reused since it published something, but its files are gone: "
                f"{some(work.nowhere, 6, 80)}. To make them again, add --rerun."
            )


def _about_the_replay(narrowing: Narrowing) -> Iterator[str]:
    trace = narrowing.trace
    if trace.broken:
        yield f"The script could not be replayed: {one_line(trace.error)}. The plan rests on the transcripts alone."
    elif trace.how == "runaway":
        yield "The script loops on its results, so more calls may run than are counted here."
    if narrowing.certain_error:
        yield (
            f"With the recorded results, the script will throw again: {one_line(narrowing.certain_error)}. "
            "Mend it and pass --script, or --rerun the call whose result it cannot use."
        )
    if trace.missing_children:
        yield (
            f"The child workflow {some(sorted(trace.missing_children), 3, 120)} was not found, so it is not narrowed: "
            f"all its calls will run again. Put it in {WORKFLOWS}/, or back at its path, and plan again."
        )
    unproven = [verdict.call.name for verdict in narrowing.verdicts if verdict.unproven and verdict.action == "reuse"]
    if unproven:
        yield f"Unproven: the replay did not reach {some(unproven)}. Each is reused only if its prompt is the same."
    if trace.reads_budget:
        yield "The script reads `budget`. Relaunch with the same budget, or it will make other calls."


def _about_vanished_commits(case: Case) -> Iterator[str]:
    for call in case.chain.merged.calls:
        made = [commit for attempt in call.attempts for commit in case.conduct.published[attempt.id].commits]
        gone = [commit for commit in made if commit not in case.inventory.commits]
        if gone:
            who = one_line(call.name, 60)
            yield f"{who} made {count(len(gone), 'commit')} that this repository no longer has: {some(gone)}."
