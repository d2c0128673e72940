"""What the person should know before relying on a plan."""

from collections.abc import Iterator

from rescue.journal.paths import WORKFLOWS
from rescue.narrowing.model import Narrowing
from rescue.planner.case import Case
from rescue.text import count, one_line, some


def cautions(case: Case, narrowing: Narrowing) -> Iterator[str]:
    run = case.chain.merged
    yield from run.damage_messages
    yield from _about_the_replay(narrowing)
    if run.script and run.script.origin == "file" and not run.continues:
        yield f"The script comes from {run.script.path}, which may have been edited since the run."
    if run.script and not case.out_dir_is_inside:
        yield f"Claude Code refuses a script outside the folder it is started in, and {case.out_dir} is outside it."
    if case.inventory.repository:
        yield from _about_vanished_commits(case)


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
