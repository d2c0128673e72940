"""What the person should know before relying on a plan."""

from collections.abc import Iterator
from pathlib import Path

from rescue.effects.conduct import Conduct
from rescue.inventory.survey import Inventory
from rescue.journal.model import Run
from rescue.narrowing.narrower import Narrowing
from rescue.text import count, one_line, some


def cautions(
    run: Run, narrowing: Narrowing, conduct: Conduct, inventory: Inventory, outside: Path | None
) -> Iterator[str]:
    """`outside` is the plan's folder, when that is not below the launch folder."""
    yield from run.damage_messages
    trace = narrowing.trace
    unproven = [it.call.name for it in narrowing.verdicts if it.unproven and it.action == "reuse"]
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
            "all its calls will run again. Put it in .claude/workflows/, or back at its path, and plan again."
        )
    if unproven:
        yield f"Unproven: the replay did not reach {some(unproven)}. Each is reused only if its prompt is the same."
    if trace.reads_budget:
        yield "The script reads `budget`. Relaunch with the same budget, or it will make other calls."
    if run.script and run.script.origin == "file" and not run.continues:
        yield f"The script comes from {run.script.path}, which may have been edited since the run."
    if outside and run.script:
        yield f"Claude Code refuses a script outside the folder it is started in, and {outside} is outside it."
    if inventory.repository:
        for call in run.calls:
            named = [it for attempt in call.attempts for it in conduct.published[attempt.id].commits]
            if gone := [commit for commit in named if commit not in inventory.commits]:
                made = f"{one_line(call.name, 60)} made {count(len(gone), 'commit')}"
                yield f"{made} that this repository no longer has: {some(gone)}."
