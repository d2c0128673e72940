"""Where a run and its rescues stand: one verdict, one count of calls and one next step. Every view starts from this."""

from collections import Counter
from typing import Literal, TypeGuard

from msgspec import Struct

from rescue.claude.api_errors import trouble_of, why_it_is_a_gap
from rescue.journal.chain import Chain
from rescue.journal.finishes import FinishAtWork, FinishOutcome
from rescue.journal.model import Attempt, Call, Cause, Run
from rescue.support.secrets import mask
from rescue.support.text import count, one_line

Verdict = Literal[
    "waiting", "gave_up", "interrupted", "planned", "being_finished", "live", "rescued", "redone", "finished"
]
# The most urgent comes first.
VERDICT_WORDS: dict[Verdict, str] = {
    "waiting": "Waiting for you",
    "gave_up": "The rescue stopped short",
    "interrupted": "Interrupted",
    "planned": "Planned, but not relaunched",
    "being_finished": "Being finished",
    "live": "Running",
    "rescued": "Rescued",
    "redone": "Done by a later launch",
    "finished": "Finished",
}
# What ended a run from outside. It is empty if the run, its script or a person did.
EndedBy = Literal["", "limit", "outage", "crash"]
# "answer" opens a permission prompt, "mend" is what a `finish` that stopped advised, and "attach" opens the
# conversation that went on with the result. Each of the others is the `rescue` command of that name.
Action = Literal["answer", "mend", "finish", "plan", "status", "watch", "attach", "results"]

_LIMITS = {"usage_limit", "spend_limit", "usage_credits"}
_OUTAGES = {"outage", "throttling"}
_NO_GIVING_UP = ("", "dry_run", "declined")
_CLOCK_SLACK_SECONDS = 5


class NextStep(Struct, frozen=True):
    action: Action
    command: str

    @classmethod
    def to(cls, action: Action, run_id: str) -> "NextStep":
        return cls(action, f"rescue {action} {run_id}")


class StandingFacts(Struct, frozen=True, kw_only=True):
    """What a chain's own files cannot tell. Some of it takes a replay or the process table, so it is passed in."""

    nothing_is_left: bool
    live_run: str = ""  # the id of the run that Claude Code is at work on
    standstill: str = ""  # why nothing is happening in that run
    planned: bool = False
    redone_by: str = ""  # the id of a later launch of the same work, which has finished
    worktrees_left: int = 0  # by the unfinished calls
    seconds_lost_to_restarts: float = 0.0
    at_work: FinishAtWork | None = None
    outcome: FinishOutcome | None = None
    last_finish_at: float = 0.0  # when a `finish` last worked on the chain, even one that stored no outcome


class Standing(Struct, frozen=True, kw_only=True):
    """The account of one chain. It is printed as JSON, so fields may only be added."""

    run_id: str  # of the newest run
    original_id: str
    chain: tuple[str, ...]
    kind: str
    name: str
    folder: str
    verdict: Verdict
    reason: str
    next_step: NextStep
    finished: bool
    ended: float
    changed: float  # when anything last happened to the chain
    calls: int  # that have been started or queued, in the run or in a rescue
    completed: int
    cause: Cause
    ended_by: EndedBy
    may_have_been_stopped: bool  # by the person
    resets_at: float | None
    worktrees_at_risk: int
    restarts: int  # of agents, by the stall watchdog
    seconds_lost_to_restarts: int
    outcome: FinishOutcome | None  # of the last `finish`, unless the chain has gone on since

    @property
    def sentence(self) -> str:
        return f"{VERDICT_WORDS[self.verdict]}: {self.reason}"

    @property
    def is_settled(self) -> bool:
        return self.finished or self.verdict == "redone"

    @property
    def is_under_way(self) -> bool:
        return self.verdict in ("waiting", "being_finished", "live")


class _Tally(Struct, frozen=True):
    calls: int
    completed: int


def standing_of(chain: Chain, facts: StandingFacts) -> Standing:
    newest = chain.newest
    ended = newest.ended or newest.touched
    outcome = _current_outcome(facts, ended)
    finished = facts.nothing_is_left and not facts.live_run
    verdict = _verdict(chain, facts, outcome, finished)
    tally = _tally(chain, finished)

    worktrees_at_risk = 0
    if verdict in ("gave_up", "interrupted", "planned", "redone"):
        worktrees_at_risk = facts.worktrees_left
    reason = _reason(verdict, newest, tally, facts, outcome)
    if worktrees_at_risk:
        reason += f"; {count(worktrees_at_risk, 'worktree')} left"

    return Standing(
        run_id=newest.id,
        original_id=chain.original_id,
        chain=tuple(chain.run_ids),
        kind=newest.kind,
        name=chain.merged.name,
        folder=newest.cwd,
        verdict=verdict,
        reason=reason,
        next_step=_next_step(verdict, newest, facts, outcome),
        finished=finished,
        ended=ended,
        changed=max(ended, newest.touched, facts.last_finish_at, outcome.at if outcome else 0.0),
        calls=tally.calls,
        completed=tally.completed,
        cause=main_cause(newest),
        ended_by="" if finished else _ended_by(newest),
        may_have_been_stopped=_may_have_been_stopped(newest, outcome),
        resets_at=newest.resets_at,
        worktrees_at_risk=worktrees_at_risk,
        restarts=len(restarted_attempts(chain)),
        seconds_lost_to_restarts=round(facts.seconds_lost_to_restarts),
        outcome=outcome,
    )


def main_cause(run: Run) -> Cause:
    causes = Counter(call.cause for call in run.gaps if call.cause)
    if causes:
        return causes.most_common(1)[0][0]
    if run.error:
        return "script_error"
    return "" if run.over else "process_killed"


def restarted_attempts(chain: Chain) -> list[Attempt]:
    """Return the attempts that the stall watchdog threw away and started again, which no result tells of."""
    restarted = []
    for run in chain.runs:
        for call in run.calls:
            restarted += [attempt for attempt in call.attempts[:-1] if attempt.ending.cause == "stall"]
    return restarted


def _current_outcome(facts: StandingFacts, ended: float) -> FinishOutcome | None:
    """Return the stored outcome, unless an agent or another `finish` has worked on the chain since."""
    outcome = facts.outcome
    if not outcome or outcome.at + _CLOCK_SLACK_SECONDS < ended:
        return None
    if not facts.nothing_is_left and outcome.at + _CLOCK_SLACK_SECONDS < facts.last_finish_at:
        return None
    return outcome


def _stopped_short(outcome: FinishOutcome | None) -> TypeGuard[FinishOutcome]:
    return outcome is not None and outcome.stopped not in _NO_GIVING_UP


def _verdict(chain: Chain, facts: StandingFacts, outcome: FinishOutcome | None, finished: bool) -> Verdict:
    if facts.at_work and facts.at_work.waits_for_the_person:
        return "waiting"
    if finished:
        return "rescued" if _has_a_rescue(chain) else "finished"
    if facts.at_work and facts.at_work.has_taken_over:
        return "being_finished"
    if facts.live_run:
        return "live"
    if facts.redone_by:
        return "redone"
    if _stopped_short(outcome) or _a_finish_left_no_word(chain.newest, facts):
        return "gave_up"
    return "planned" if facts.planned else "interrupted"


def _a_finish_left_no_word(run: Run, facts: StandingFacts) -> bool:
    """Return whether a `finish` took this run up and stored no outcome, as when it was killed."""
    if facts.at_work or facts.last_finish_at <= (run.started or run.touched):
        return False
    return not facts.outcome or facts.outcome.at + _CLOCK_SLACK_SECONDS < facts.last_finish_at


def _has_a_rescue(chain: Chain) -> bool:
    if any(attempt.apart for attempt in chain.newest.attempts):
        return True
    is_the_first_launch_of_rescue_run = len(chain.runs) == 2 and chain.runs[0].cut_short and not chain.runs[0].calls
    return bool(chain.newest.continues) and not is_the_first_launch_of_rescue_run


def _tally(chain: Chain, finished: bool) -> _Tally:
    """Count the calls of the whole chain. A rescue's own files have only the calls that it started."""
    newest = chain.newest
    if newest.kind == "session":
        return _Tally(len(chain.merged.calls), _completed(chain.merged.calls))

    completed = _completed(newest.calls)
    calls = completed + len(newest.gaps)
    if not newest.continues:
        return _Tally(calls, completed)

    if chain.earlier and chain.earlier.whole:
        given = [entry.answer for entry in chain.earlier.answered]
        completed += sum(not answer.failed for answer in given)
        calls += len(given)
    else:
        reused = sum(_completed(run.calls) for run in chain.runs[:-1])
        completed += reused
        calls += reused
    if not finished:  # the rescue may have died before it reached every call of the first run
        first = chain.runs[0]
        calls = max(calls, _completed(first.calls) + len(first.gaps))
    return _Tally(calls, completed)


def _completed(calls: tuple[Call, ...]) -> int:
    return sum(call.completed for call in calls)


def _ended_by(run: Run) -> EndedBy:
    troubles = {trouble_of(call.standing.ending) for call in run.gaps if call.standing}
    if troubles & _LIMITS:
        return "limit"
    if troubles & _OUTAGES:
        return "outage"
    return "" if run.over else "crash"


def _may_have_been_stopped(run: Run, outcome: FinishOutcome | None) -> bool:
    if outcome and outcome.stopped in ("stopped_by_person", "guard_off", "person_wrote"):
        return True
    return run.stopped or any(call.cause in ("stopped", "interrupted") for call in run.gaps)


def _reason(verdict: Verdict, run: Run, tally: _Tally, facts: StandingFacts, outcome: FinishOutcome | None) -> str:
    progress = f"{tally.completed} of {count(tally.calls, 'call')} completed"
    if verdict == "waiting":
        return f"a permission prompt needs your answer; {progress}"
    if verdict == "being_finished" and facts.at_work:
        return f"{facts.at_work.sentence}; {progress}"
    if verdict == "live" and facts.standstill:
        return f"{progress} so far; {facts.standstill}"
    if verdict == "live":
        return f"{progress} so far"
    if verdict in ("rescued", "finished"):
        return _how_it_finished(tally, outcome)
    if verdict == "redone":
        return f"{_what_went_wrong(run, tally)}, but {facts.redone_by} has since done the same work"
    if verdict == "gave_up":
        return f"{_what_went_wrong(run, tally)}; {_why_the_rescue_stopped(outcome)}"
    return _what_went_wrong(run, tally)


def _how_it_finished(tally: _Tally, outcome: FinishOutcome | None) -> str:
    reason = f"{count(tally.calls, 'call')} completed"
    if tally.completed < tally.calls:
        reason = f"{tally.completed} of {reason}, and it went on without the rest"
    if _stopped_short(outcome):
        reason += f", but the conversation has not answered the result; {_why_the_rescue_stopped(outcome)}"
    return reason


def _why_the_rescue_stopped(outcome: FinishOutcome | None) -> str:
    if not _stopped_short(outcome):
        return "`rescue finish` ended without saying why"
    who = "the guard gave up" if outcome.by_the_guard else "`rescue finish` stopped"
    why = one_line(mask(outcome.message), 400).removesuffix(".") or outcome.stopped.replace("_", " ")
    return f"{who}: {why}"


def _what_went_wrong(run: Run, tally: _Tally) -> str:
    # A script often throws on the null that a limit gave it, and the watchdog ends a call with a throw.
    if run.error and main_cause(run) != "stall" and not _ended_by(run):
        return f"the script threw: {one_line(mask(run.error), 60)}"
    if not tally.calls and not run.cut_short:
        return "its evidence is empty or unreadable"
    if not run.gaps:
        return f"it ended before the script did, with {tally.completed} of {count(tally.calls, 'call')} completed"

    started = [call for call in run.gaps if call.standing]
    words, with_that_cause = Counter(map(why_it_is_a_gap, started or run.gaps)).most_common(1)[0]
    reason = f"{with_that_cause} of {count(tally.calls, 'call')} {words}"
    others = tally.calls - tally.completed - with_that_cause
    if others > 0:
        reason += f", {others} more unfinished"
    return reason


def _next_step(verdict: Verdict, run: Run, facts: StandingFacts, outcome: FinishOutcome | None) -> NextStep:
    if verdict == "waiting" and facts.at_work:
        return NextStep("answer", facts.at_work.waits_for_the_person)
    if verdict == "being_finished":
        return NextStep.to("status", run.id)
    if verdict == "live":
        return NextStep.to("watch", facts.live_run)
    if verdict == "redone":
        return NextStep.to("results", facts.redone_by)
    if _stopped_short(outcome) and outcome.next:
        return NextStep("mend", outcome.next)
    if verdict in ("rescued", "finished") and outcome and outcome.attach:
        return NextStep("attach", outcome.attach)
    if verdict in ("rescued", "finished"):
        return NextStep.to("results", run.id)
    # A script that threw by itself would throw again, and `plan` says how to mend it.
    if run.error and main_cause(run) == "script_error" and not _ended_by(run):
        return NextStep.to("plan", run.id)
    return NextStep.to("finish", run.id)
