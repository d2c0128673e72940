"""Is anything left to do for this run? Every command gets its answer here.

`what_is_left` is the answer, and needs a replay. `is_finished` gives the same for a view of many runs: it replays only
the few whose evidence leaves a doubt.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rescue.claude.locate import Archive
from rescue.claude.runs.read import read_run
from rescue.claude.transcripts.reader import read_start
from rescue.journal.chain import Chain, chain_of
from rescue.journal.model import Call, Run, holds_prompt

if TYPE_CHECKING:
    from rescue.planner.choices import Choices
    from rescue.planner.model import Outcome
    from rescue.planner.narrowing.model import Narrowing

_WORDS_OF_AN_OPENING = 30


def what_is_left(chain: Chain, narrowing: "Narrowing", choices: "Choices") -> "Outcome":
    run, newest = chain.merged, chain.newest
    if run.kind == "session":
        return "brief" if narrowing.has_calls_to_run else "nothing"
    relaunch_was_asked_for = bool(choices.rerun or choices.answer or run.before_edit)
    # The evidence outranks the replay: a run that lost nothing needs nothing, whatever the replay makes of it.
    if newest.lost_nothing and not relaunch_was_asked_for:
        return "nothing"
    if not run.script:
        return "needs_script"
    if _needs_its_args(run, narrowing):
        return "needs_args"
    if _framing_is_unknown(run, narrowing):
        return "no_match"
    holds_calls_back = any(entry.answer.held for entry in narrowing.table)
    if narrowing.has_calls_to_run or holds_calls_back or relaunch_was_asked_for or choices.skip or choices.keep:
        return "relaunch"
    if narrowing.trace.how in ("threw", "syntax"):
        return "script_error"
    # With no agent left to run, a relaunch still delivers the result that the run never returned.
    filled_by_another_launch = any(call.id in narrowing.stale for call in newest.gaps)
    if not newest.came_to_its_end or filled_by_another_launch or newest.has_unseen_results:
        return "relaunch"
    return "nothing"  # the script made its own gaps good


def _needs_its_args(run: Run, narrowing: "Narrowing") -> bool:
    if not run.args_are_lost or not run.script or not re.search(r"\bargs\b", run.script.text):
        return False
    missed = [call for call in narrowing.calls if call.attempts and call.id not in narrowing.trace.reached]
    return bool(narrowing.certain_error or missed) and not narrowing.trace.broken


def _framing_is_unknown(run: Run, narrowing: "Narrowing") -> bool:
    """Return whether no recorded prompt is one that the script makes, though they hold its prompts inside them."""
    trace = narrowing.trace
    recorded = [call for call in run.calls if call.prompt]
    if run.before_edit or trace.broken or trace.missing_children or trace.spent:
        return False  # each of these is reason enough for prompts to differ
    if not run.script or run.script.origin == "file":
        return False
    if not trace.asks or not any(call.completed for call in recorded):
        return False
    if any(call.prompt and call.id in trace.reached for call in narrowing.calls):
        return False
    opening = trace.asks[0].prompt.split()[:_WORDS_OF_AN_OPENING]
    return any(all(word in (call.prompt or "") for word in opening) for call in recorded)


def is_finished(chain: Chain, archive: Archive) -> bool:
    """Return whether `what_is_left` says "nothing" of the chain, whose runs may have been read at any depth."""
    run = chain.newest
    if run.kind == "session":
        # Only their prompts tell whether one subagent did the task of another, and a glance does not read those.
        some_died = not all(attempt.completed for attempt in run.attempts)
        if run.continues or (some_died and len(run.attempts) > 1):
            return _finished_by_replay(chain.run_ids, archive)
        return run.lost_nothing
    if run.lost_nothing:
        return True
    if not run.came_to_its_end:
        return False
    in_doubt = bool(run.continues) or all(_may_have_been_retried(gap, run, archive) for gap in run.gaps)
    return in_doubt and _finished_by_replay(chain.run_ids, archive)


def _may_have_been_retried(gap: Call, run: Run, archive: Archive) -> bool:
    """Return whether a later call completed and holds the gap's whole prompt, as a retry would."""
    if gap.cause == "skipped":  # which is no less final
        return True
    later = [call for call in run.calls if call.completed and (call.number > gap.number or run.resumed)]
    if not later or not gap.standing:
        return False
    task, *prompts = _prompts([gap, *later], run, archive)
    return task is None or any(prompt is None or holds_prompt(prompt, task) for prompt in prompts)


def _prompts(calls: list[Call], run: Run, archive: Archive) -> Iterator[str | None]:
    """Yield each call's prompt, or None where its transcript is gone."""
    for call in calls:
        recorded = (read_start(path).prompt for path in archive.runs[run.id].transcripts_of(call.id))
        yield call.prompt or next(recorded, None)


def _finished_by_replay(run_ids: list[str], archive: Archive) -> bool:
    # These take longer to import than most lists take to make.
    from rescue.planner.choices import Choices
    from rescue.planner.reading import Reading

    chain = chain_of([read_run(archive.runs[run_id]) for run_id in run_ids])
    reading = Reading(chain, Path(chain.merged.cwd), archive.config)
    return what_is_left(chain, reading.narrower.by_default, Choices()) == "nothing"
