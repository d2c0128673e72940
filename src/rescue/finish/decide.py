"""What `finish` does next. Nothing here reads, writes, sleeps or asks the time."""

from collections.abc import Iterator
from typing import NamedTuple

from rescue.finish.history import Failure, History, Round
from rescue.finish.model import Stop
from rescue.generator import names
from rescue.journal.model import OWN_FAULTS
from rescue.planner.model import REFUSED, Plan, PlannedAttempt, PlannedCall, Step, why_there_is_no_script
from rescue.planner.narrowing.model import BY_HAND, HELD
from rescue.support.text import local_time, one_line, shell_word, some

TRIES = 3  # for a call that fails on its own, or that Claude Code dies in
BACKOFF_SECONDS = (10, 30, 60, 120, 300, 600, 900, 1800)
CRASH_BACKOFF_SECONDS = (2, 8)
DEFAULT_SESSIONS = 4  # at a time, beside the launch; each is a Claude Code process
# A weekly limit may stand behind a 5-hour one, and the limit may be in force before the first round.
FRUITLESS_ROUNDS = 3
_SECONDS_PAST_THE_RESET = 3  # for a clock that is a little ahead of the server's
_STOPPED_BY_US = ("not_continued", "lacked_tool")
_RUN_AGAIN = "Run this again to go on from there."


class Limits(NamedTuple):
    """What holds for the whole of one `finish`."""

    until: float | None = None
    max_tokens: int | None = None
    max_calls: int | None = None
    uncounted: frozenset[str] = frozenset()  # attempts of earlier finishes
    model: str = ""  # that was typed after `--`
    forks: bool = False  # this Claude Code can only revive an agent as a main session


class Wait(NamedTuple):
    until: float
    why: str


class RunSteps(NamedTuple):
    steps: tuple[Step, ...]


class Start(NamedTuple):
    apart: tuple[PlannedCall, ...]  # these go on in sessions of their own
    sessions: int  # of those, at a time
    launches: bool  # the script, beside them
    in_launch: tuple[PlannedCall, ...]  # the calls that the launch starts at once
    only_these: bool  # it starts no other
    parallel: int  # agents at a time in it
    max_calls: int | None  # in it
    model: str  # of every session; empty for the default


class Follow(NamedTuple):
    ours: bool  # the sessions of an earlier `finish`, and not the person's own run


Action = Wait | RunSteps | Start | Follow | Stop


def next_action(plan: Plan, history: History, limits: Limits, now: float) -> Action:
    """`plan` leaves out the calls that `out_of_tries` names."""
    if history.under_way:
        return Follow(ours=True)
    if plan.outcome == "nothing" and not _held(plan) and not plan.live:
        return Stop("")
    if stop := _gives_way(plan, history):
        return stop
    if plan.live:
        return past_a_cap(0, limits, now) or Follow(ours=False)
    stop = _cannot_go_on(plan, history) or _after_the_last_round(plan, history) or _at_a_cap(plan, history, limits, now)
    if stop:
        return stop
    wait = max(_waits(plan, history, limits), default=None)
    if wait and wait.until > now:
        if limits.until and wait.until >= limits.until:
            message = f"It would have to wait until {local_time(wait.until)} {wait.why}, which is past --until."
            return Stop("until", message, "Run this again then, or with a later --until.")
        return wait
    return _checkout_steps(plan, history) or start_of(plan, history, limits, now)


# Reasons to stop


def _gives_way(plan: Plan, history: History) -> Stop | None:
    if history.followed and plan.stopped and not plan.live:
        message = "The run was stopped on purpose, so it was not taken over."
        return Stop("stopped_by_person", message, f"To finish it all the same: rescue finish {plan.run_id}")
    if not {*plan.chain, *(it.id for it in _attempts(plan) if not it.id.startswith(BY_HAND))} <= history.known:
        message = "The run has been relaunched by somebody else, so nothing more was started."
        return Stop("relaunched_by_person", message, f"See where it stands: rescue status {plan.run_id}")
    if history.changed_meanwhile:
        message = f"The agents need {history.changed_meanwhile}, which changed during the wait."
        return Stop("checkout_in_use", message, "Somebody may be working there. When they have done, run this again.")
    return None


def _cannot_go_on(plan: Plan, history: History) -> Stop | None:
    if history.unrecorded_run:
        message = (
            f"Claude Code launched {history.unrecorded_run}, but kept no record of it, as when its disk is full. "
            "What its agents did is unknown, so going on could repeat it."
        )
        next_step = "Make room, and see what exists. Then run this again with --force, and --skip what is done."
        return Stop("launch_unknown", message, next_step)
    held = _held(plan)
    nothing_else_to_do = not plan.having("run") and (plan.returned or plan.kind == "session")
    if held and (nothing_else_to_do or plan.will_throw):
        message = f"{some(call.label for call in held)} failed on every try: {one_line(held[0].detail, 200)}"
        return Stop("keeps_failing", message, _how_to_change(plan, held[0]))
    if plan.outcome == "needs_script":
        return Stop("script", "The script is gone.", f"Give it with: rescue finish {plan.run_id} --script FILE")
    if plan.outcome in REFUSED:
        return Stop("script", *why_there_is_no_script(plan))
    if plan.outcome == "script_error" or plan.will_throw:
        return _script_throws(plan, plan.certain_error or plan.error)
    return None


def _after_the_last_round(plan: Plan, history: History) -> Stop | None:
    if not history.rounds:
        return None
    last = history.rounds[-1]
    troubles = {failure.trouble: one_line(failure.message, 300) for failure in last.failures}
    if last.spent_its_budget:
        return Stop("max_budget", "Claude Code has spent what --max-budget-usd allows.", _RUN_AGAIN)
    if "spend_limit" in troubles:
        return Stop("spend_limit", troubles["spend_limit"], "Raise the limit, and run this again.")
    if "login" in troubles:
        return Stop("login", troubles["login"], "Log in to Claude Code, and run this again.")
    lacking = [call for call in plan.calls if call.cause == "lacked_tool" and call.attempts[-1].id in last.attempts]
    if lacking:
        who = some(call.label for call in lacking)
        message = f"Stopped before answering, for want of {lacking[0].detail}: {who}"
        return Stop("denied", message, allow=tuple(call.attempts[-1].id for call in lacking))
    # A model may fail to make the call once.
    if len(history.rounds) > 1 and last.not_launched and history.rounds[-2].not_launched:
        was_denied = "permission" in last.not_launched.lower()
        message = f"Claude Code launched nothing: {one_line(last.not_launched, 400)}"
        next_step = "Check --claude, the flags after --, and any rule or hook of yours about Workflow."
        return Stop("denied" if was_denied else "launch_failed", message, next_step)
    if last.threw:
        return _script_throws(plan, last.threw)
    return _no_progress(history)


def _no_progress(history: History) -> Stop | None:
    """A round whose calls failed on their own is bounded by their tries."""
    last, fruitless = history.rounds[-1], _fruitless_rounds(history)
    if _needs_a_backoff(last):
        is_hopeless = fruitless >= len(BACKOFF_SECONDS)
    else:
        is_hopeless = fruitless >= FRUITLESS_ROUNDS and bool(last.failures or not last.attempts)
    if not is_hopeless:
        return None
    message = f"In {fruitless} rounds no call completed and no agent advanced."
    if last.failures:
        message += f" Claude Code said: {one_line(last.failures[0].message, 200)}"
    elif last.crashed:
        message += " Claude Code kept dying."
    return Stop("no_progress", message, _RUN_AGAIN)


def _at_a_cap(plan: Plan, history: History, limits: Limits, now: float) -> Stop | None:
    if plan.having("run") and _calls_left(history, limits) == 0:
        return Stop("max_calls", "It has started as many agents as --max-calls allows.", _RUN_AGAIN)
    return past_a_cap(tokens_used(plan, history, limits), limits, now)


def past_a_cap(tokens: int, limits: Limits, now: float) -> Stop | None:
    """The runner also asks this while agents are at work."""
    if limits.until and now >= limits.until:
        return Stop("until", f"It is {local_time(limits.until)}, the time of --until.", _RUN_AGAIN)
    if limits.max_tokens and tokens >= limits.max_tokens:
        return Stop("max_tokens", f"The agents have used the {limits.max_tokens:,} tokens of --max-tokens.", _RUN_AGAIN)
    return None


def tokens_used(plan: Plan, history: History, limits: Limits) -> int:
    counted = history.ours - limits.uncounted
    return sum(attempt.tokens for attempt in _attempts(plan) if attempt.id in counted)


def _calls_left(history: History, limits: Limits) -> int | None:
    return None if limits.max_calls is None else max(limits.max_calls - len(history.ours - limits.uncounted), 0)


def _script_throws(plan: Plan, error: str) -> Stop:
    copy = shell_word(f"{plan.out_dir}/{names.ORIGINAL}")
    next_step = f"Mend the copy, and run: rescue finish {plan.run_id} --script {copy}"
    return Stop("script", f"The script throws: {one_line(error, 300)}", next_step)


def _how_to_change(plan: Plan, call: PlannedCall) -> str:
    return (
        f"See why with `rescue show {plan.run_id} {call.number}`. Then run this again with --tell {call.number}=TEXT, "
        f"--model {call.number}=MODEL, --answer {call.number}=FILE or --skip {call.number}."
    )


# Tries


def out_of_tries(plan: Plan, history: History) -> frozenset[str]:
    """The last attempt of each call that is not to be started again."""
    gaps = [call for call in plan.having("run") if call.attempts and call.state != "completed"]
    hopeless = [call for call in gaps if max(_wasted_tries(call, history), _crashes(call, history)) >= TRIES]
    return frozenset(call.attempts[-1].id for call in hopeless) - history.excused


def _wasted_tries(call: PlannedCall, history: History) -> int:
    """Work that is cut off and cannot be gone on with counts too, or a call too long for one window would never end."""
    if call.start == "revive":
        return 0
    revived = {attempt.revives for attempt in call.attempts}
    dead = [attempt for attempt in call.attempts if attempt.cause and attempt.id not in revived]
    ours = [attempt for attempt in dead if attempt.id in history.ours and attempt.cause not in _STOPPED_BY_US]
    wasted = [attempt for attempt in ours if _failed_on_its_own(attempt) or attempt.tool_calls]
    failed_before = any(_failed_on_its_own(attempt) for attempt in dead if attempt.id not in history.ours)
    return len(wasted) + failed_before


def _failed_on_its_own(attempt: PlannedAttempt) -> bool:
    return attempt.cause in (*OWN_FAULTS, "stall", "unknown", "interrupted") and not attempt.trouble


def _crashes(call: PlannedCall, history: History) -> int:
    return sum(attempt.id in history.crashed for attempt in call.attempts)


def _held(plan: Plan) -> list[PlannedCall]:
    return [call for call in plan.calls if call.reason == HELD]


# Waiting


def _waits(plan: Plan, history: History, limits: Limits) -> Iterator[Wait]:
    for limit in _limits_met(plan, history):
        if any(_holds_for(limit, model) for model in _models_needed(plan, limits)):
            yield Wait((limit.resets_at or 0) + _SECONDS_PAST_THE_RESET, "for the limit to reset")
    if not history.rounds or history.rounds[-1].ended <= history.limits_waived_at:
        return
    last = history.rounds[-1]
    if _needs_a_backoff(last):
        yield Wait(last.ended + BACKOFF_SECONDS[_fruitless_rounds(history)], "before trying again")
    elif last.crashed:
        is_the_first = sum(past.crashed for past in history.rounds[-2:]) == 1
        yield Wait(last.ended + CRASH_BACKOFF_SECONDS[0 if is_the_first else 1], "since Claude Code died")


def _limits_met(plan: Plan, history: History) -> list[Failure]:
    """The usage limits with a known reset that nobody has waived, and that no later attempt has got past."""
    attempts = _attempts(plan)
    failures = [failure for past in history.rounds for failure in past.failures]
    failures += [failure_of(attempt) for attempt in attempts if attempt.trouble]
    served = [attempt for attempt in attempts if attempt.tool_calls or not attempt.cause]
    return [
        limit
        for limit in failures
        if limit.trouble == "usage_limit"
        and limit.resets_at
        and limit.at > history.limits_waived_at
        and not any((later.started or 0) > limit.at and _got_past(limit, later) for later in served)
    ]


def failure_of(attempt: PlannedAttempt, message: str = "") -> Failure:
    at = attempt.ended or attempt.started or 1.0
    return Failure(attempt.trouble, message, at, attempt.resets_at, attempt.model, attempt.limited_model)


def _got_past(limit: Failure, later: PlannedAttempt) -> bool:
    return not limit.limited_model or (later.model != "" and _holds_for(limit, later.model))


def _holds_for(limit: Failure, model: str) -> bool:
    """An unknown model may be the limited one."""
    return not limit.limited_model or model in ("", limit.model) or limit.limited_model in model.lower()


def _models_needed(plan: Plan, limits: Limits) -> list[str]:
    """That of each call that remains. With none left, only the launcher needs one."""
    chosen = _chosen_model(plan, limits)
    models = []
    for call in plan.having("run"):
        as_it_ran = next((attempt.model for attempt in reversed(call.attempts) if attempt.model), "")
        models.append(call.model or chosen or as_it_ran or plan.setup.model)
    return models or [chosen or plan.setup.model]


def _chosen_model(plan: Plan, limits: Limits) -> str:
    """The model that the person has chosen for every call, if any."""
    for_all = [pair.removeprefix("*=") for pair in plan.choices.model if pair.startswith("*=")]
    return limits.model or "".join(for_all[-1:])


def _needs_a_backoff(last: Round) -> bool:
    """Whether it met trouble, and no limit whose end is known."""
    resets = [failure.resets_at or 0 for failure in last.failures if failure.trouble == "usage_limit"]
    return bool(last.failures) and max(resets, default=0) + _SECONDS_PAST_THE_RESET <= last.ended


def _fruitless_rounds(history: History) -> int:
    """How many rounds in a row have ended with no advance."""
    return next((count for count, past in enumerate(reversed(history.rounds)) if past.advanced), len(history.rounds))


# Starting


def _checkout_steps(plan: Plan, history: History) -> RunSteps | Stop | None:
    """These change what the plan says of the agents, so it is made again after them."""
    steps = tuple(step for step in plan.steps if step.changes_the_checkout)
    for step in steps:
        if step.needs_the_person or step.command in history.steps_taken:
            return Stop("step", f"The checkout needs a step that is yours to take: {step.title}", step.command)
    return RunSteps(steps) if steps else None


def safe_steps(plan: Plan) -> list[Step]:
    """The steps that are taken before a call starts afresh. A revived agent keeps its branch."""
    in_use = {call.worktree for call in plan.calls if call.worktree}
    return [step for step in plan.steps if not step.destructive and step.worktree not in in_use]


def start_of(plan: Plan, history: History, limits: Limits, now: float) -> Start:
    """What is started once there is nothing to wait for. Only a call that real results lead to is ever named."""
    ready = [call for call in plan.having("run") if call.ready]
    # Claude Code takes every agent down with it, so a call's last try is made alone.
    suspects = [call for call in ready if _crashes(call, history) >= TRIES - 1]
    calls_left = _calls_left(history, limits)
    calls = sorted(suspects[:1] or ready, key=lambda call: call.start != "revive")[:calls_left]
    apart = tuple(call for call in calls if _goes_apart(call, plan, limits))
    in_launch = tuple(call for call in calls if not _goes_apart(call, plan, limits))
    sessions = min(len(apart), plan.choices.max_parallel or DEFAULT_SESSIONS, plan.max_parallel)
    parallel = plan.max_parallel - sessions

    model = _chosen_model(plan, limits) or plan.setup.model
    in_force = [limit for limit in _limits_met(plan, history) if limit.limited_model and (limit.resets_at or 0) > now]
    borrowed = next((call.model for call in calls if call.model and any(_holds_for(it, model) for it in in_force)), "")
    return Start(
        apart=apart,
        sessions=sessions,
        launches=not apart or (bool(in_launch) and parallel > 0),
        in_launch=in_launch if parallel > 0 else (),
        only_these=bool(suspects or borrowed),  # a call that names no model would get the borrowed one
        parallel=parallel,
        max_calls=None if calls_left is None else calls_left - len(apart),
        model=borrowed or model,
    )


def _goes_apart(call: PlannedCall, plan: Plan, limits: Limits) -> bool:
    """Inside the launch, a worktree's agent would go on in the main checkout. Plain subagents have no launch."""
    return plan.kind == "session" or (call.start == "revive" and (limits.forks or bool(call.worktree)))


def _attempts(plan: Plan) -> list[PlannedAttempt]:
    return [attempt for call in plan.calls for attempt in call.attempts]
