"""What the person should know before relying on a plan."""

import time
from collections.abc import Iterator, Sequence

from rescue.claude.api_errors import limit_of, limited_model, trouble_of, will_recur
from rescue.claude.paths import WORKFLOWS, is_read_by_claude_code
from rescue.inventory.revival_checks import LeftBranch
from rescue.journal.model import Call, Ending
from rescue.planner.case import Case
from rescue.planner.choices import Choices, call_in, calls_named, laid_over
from rescue.planner.model import PlannedCall, Salvage
from rescue.planner.narrowing.model import Narrowing
from rescue.salvage.earlier_copies import lost_since
from rescue.salvage.missing_work import MissingWork
from rescue.support.text import count, one_line, shell_word, some

TO_KEEP_THAT = "To keep that:"  # a command follows


def about_the_relaunch(
    case: Case, narrowing: Narrowing, missing: list[tuple[str, MissingWork]], choices: Choices
) -> Iterator[str]:
    run = case.chain.merged
    if case.left_branch and narrowing.needs_the_checkout and not case.unpacked_commits:
        yield _about_the_branch(case.left_branch)
    yield from _about_missing_work(missing)
    yield from _about_the_replay(narrowing)
    yield from _about_the_endings(narrowing, choices)
    yield from _about_the_edit(narrowing)
    yield from _about_changed_settings(case)
    newly_throws = narrowing.trace.how == "threw" and case.by_default.trace.how != "threw"
    if choices.skip and newly_throws and not narrowing.certain_error:
        yield (
            f"With --skip, the script will throw once the other calls are done: {one_line(narrowing.trace.error)}. "
            "Supply the result with --answer CALL=FILE, or mend the script with `rescue edit`."
        )
    if run.kind == "session" and (choices.max_calls or choices.stall):
        yield "BRIEF.md heeds neither --max-calls nor --stall. To start fewer subagents from it, --skip the others."
    if case.edited_file:
        yield (
            f"{case.edited_file} has been edited since the run, and this plan has the script as it ran. "
            f"To take the edits and keep what still holds, add --script {shell_word(case.edited_file)}"
        )
    if run.script and run.script.origin == "file" and not run.continues:
        yield f"The script comes from {run.script.path}, which may have been edited since the run."
    if run.script and not case.out_dir.resolve().is_relative_to(case.launch_dir.resolve()):
        yield f"Claude Code refuses a script outside the folder it is started in, and {case.out_dir} is outside it."
    if case.inventory.repository:
        yield from _about_vanished_commits(case)


def about_dropped_choices(case: Case, choices: Choices) -> Iterator[str]:
    if not case.stored:
        return
    both = laid_over(choices, case.stored.choices)
    now = set(_flags_with_values([*choices.flags(), *case.given]))
    given = dict(_flags_with_values(case.stored.given)) | dict(_flags_with_values(case.given))
    words = [*both.flags(), *(word for pair in given.items() for word in pair)]
    if dropped := [_in_words(*pair) for pair in _flags_with_values(words) if pair not in now]:
        yield (
            f"This drops what the last plan had: {some(dropped, 6, 60)}. "
            f"{TO_KEEP_THAT} rescue plan {case.run.id} --yes {' '.join(words)}"
        )


def _in_words(flag: str, value: str) -> str:
    if flag == "--script":
        return "your edit of the script"
    return f"{flag} {value}"


def about_lost_choices(flags: list[str]) -> Iterator[str]:
    if flags:
        yield (
            f"No longer in force, since the call is gone or cannot be told from another: {some(flags, 6, 80)}. "
            "If it is still to run, give the flag again."
        )


def about_lost_prompts(calls: list[PlannedCall]) -> Iterator[str]:
    for call in calls:
        if call.prompt_is_lost:
            yield (
                f"Nothing records what {one_line(call.label, 40)} was asked, so it cannot be started again. "
                f"Give Claude that task yourself. To go on without it, add --skip {call.number}"
            )


def _flags_with_values(words: Sequence[str]) -> list[tuple[str, str]]:
    return list(zip(words[::2], words[1::2], strict=True))


def _about_the_endings(narrowing: Narrowing, choices: Choices) -> Iterator[str]:
    gaps = [verdict.call for verdict in narrowing.verdicts if verdict.action == "run" and verdict.edit != "changed"]
    endings = [(call, call.standing.ending) for call in gaps if call.standing]
    yield from _about_the_limits([ending for _, ending in endings], choices)
    if refused := [call.name for call, ending in endings if ending.cause == "refused"]:
        yield (
            f"{some(refused)} gave up when tools were refused, and will again unless those are allowed. "
            "To take such an answer as it is, add --keep CALL."
        )
    steered: set[str] = set()
    for pair in (*choices.tell, *choices.model, *choices.stall):
        steered.update(call.id for call in calls_named(call_in(pair), narrowing.calls))
    for call, ending in endings:
        if will_recur(ending.cause, trouble_of(ending)) and call.id not in steered:
            yield _about_a_failure_that_will_recur(call, ending)


def _about_a_failure_that_will_recur(call: Call, ending: Ending) -> str:
    remedy = f"--tell {call.number}=TEXT, --model {call.number}=MODEL"
    if ending.cause == "stall":
        remedy = f"--stall {call.number}=SECONDS"
    return (
        f"{one_line(call.name, 40)} will probably fail in the same way again ({one_line(ending.message, 80)}). "
        f"Change it with {remedy} or `rescue edit`, or give --answer {call.number}=FILE."
    )


def _about_the_limits(endings: list[Ending], choices: Choices) -> Iterator[str]:
    limits = set(map(limit_of, endings))
    if "spend" in limits:
        yield "A spend limit does not pass by waiting. Raise it before the relaunch."
    if "credits" in limits:
        yield "Claude Code asked whether to pay with usage credits. Answer that in a terminal, or choose another model."
    if "throttling" in limits:
        yield "The server was throttling, which is not your usage limit. Relaunch now, perhaps with --max-parallel 4."
    limited = [ending for ending in endings if limited_model(ending) and (ending.resets_at or 0) > time.time()]
    if limited and not choices.model:
        family = limited_model(limited[0])
        other = "opus" if family == "sonnet" else "sonnet"
        yield f"The limit holds for {family.title()} alone. To go on at once on another model, add: --model '*={other}'"


def _about_changed_settings(case: Case) -> Iterator[str]:
    sharing = [attempt for attempt in case.chain.merged.attempts if not attempt.worktree]
    written = [path for attempt in sharing for path in case.activity.named_files(attempt).paths]
    if obeyed := [path for path in dict.fromkeys(written) if is_read_by_claude_code(path)]:
        yield f"An agent changed {some(obeyed, 3, 200)}, which a new session will obey. Read that before you go on."


def _about_the_edit(narrowing: Narrowing) -> Iterator[str]:
    trace = narrowing.trace
    is_edited = any(verdict.edit for verdict in narrowing.verdicts)
    if is_edited and trace.how == "threw" and not narrowing.certain_error:
        where = f" at line {trace.error_line}" if trace.error_line else ""
        yield (
            f"Tried with made-up results for the calls still to run, the edited script threw{where}: "
            f"{one_line(trace.error)}. Check your edit before you pay for the relaunch."
        )
    reused = [verdict for verdict in narrowing.verdicts if verdict.action == "reuse" and verdict.changed_options]
    if reused:
        options = some(dict.fromkeys(name for verdict in reused for name in verdict.changed_options))
        names = some(verdict.call.name for verdict in reused)
        yield f"The edit changes the {options} of {names}, and the recorded result is reused. --rerun runs it again."


def about_the_salvage(case: Case, salvage: list[Salvage]) -> Iterator[str]:
    restored = {item.name for item in salvage if item.restore}
    folder = case.out_dir / "salvage"
    for leftover in case.leftovers:
        name = leftover.snapshot.name
        if leftover.warning:
            yield leftover.warning
        if leftover.saved and leftover.snapshot.unsaved:
            yield f"The copy of {name} lacks {some(leftover.snapshot.unsaved, 3, 80)}, which was too large to save."
        if leftover.richer and name in restored:
            earlier = leftover.richer.snapshot
            lost = sorted(lost_since(earlier, leftover.snapshot))
            yield (
                f"{count(len(lost), 'file')} left {name} after it was first saved: {some(lost, 3, 80)}. Its successor "
                f"gets {folder / name}, which is how it is now, without the new deletions. For the earlier "
                f"{folder / earlier.name}, add --restore-from {shell_word(earlier.name)}"
            )
    dropped = {verdict.call.id for verdict in case.by_default.verdicts if verdict.edit == "dropped"}
    for item in salvage:
        if item.has_work and item.call in dropped:
            yield f"The edited script drops {one_line(item.label, 60)}, so no agent gets its work: {item.folder}"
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
            f"all its calls will run again. Unless it is built in, put it in {WORKFLOWS}/ or back at its path."
        )
    unproven = [verdict.call.name for verdict in narrowing.verdicts if verdict.unproven and verdict.action == "reuse"]
    if unproven:
        yield f"Unproven: the replay did not reach {some(unproven)}. Each is reused only if its prompt is the same."
    if trace.reads_budget:
        yield "The script reads how large its `budget` is. Relaunch with the same budget, or it will make other calls."


def _about_vanished_commits(case: Case) -> Iterator[str]:
    for call in case.chain.merged.calls:
        made = [commit for attempt in call.attempts for commit in case.activity.published[attempt.id].commits]
        gone = [commit for commit in made if commit not in case.inventory.commits]
        if gone:
            who = one_line(call.name, 60)
            yield f"{who} made {count(len(gone), 'commit')} that this repository no longer has: {some(gone)}."
