"""What a round starts, and which Claude Code hosts it."""

from rescue.claude.launch.model import Host
from rescue.finish.decide import tries, waits
from rescue.finish.decide.actions import StartRound
from rescue.finish.decide.facts import Facts
from rescue.finish.history import Failure, History
from rescue.planner.model import Plan, PlannedCall, Step

DEFAULT_SESSIONS = 4  # side runs at a time; each is a Claude Code process
IGNORED_ORDERS = 2  # after which a launcher does the round


def round_to_start(plan: Plan, history: History, facts: Facts, now: float) -> StartRound:
    """Return what is started once there is nothing to wait for. Only a call that real results lead to is named."""
    model = waits.chosen_model(plan, facts) or plan.setup.model
    if tries.has_finished(plan):
        return StartRound(_host_of_the_answer(history, facts), model, only_to_answer=True)

    ready = [call for call in plan.having("run") if call.ready]
    # Claude Code takes every agent down with it, so a call's last try is made alone.
    suspects = [call for call in ready if tries.crashes_in(call, history) >= tries.TRIES - 1]
    calls = sorted(suspects[:1] or ready, key=lambda call: call.start != "revive")[: facts.calls_left]
    apart = tuple(call for call in calls if _goes_apart(call, plan, facts))
    in_launch = tuple(call for call in calls if not _goes_apart(call, plan, facts))
    sessions = min(len(apart), plan.choices.max_parallel or DEFAULT_SESSIONS, plan.max_parallel)
    parallel = plan.max_parallel - sessions
    borrowed = _borrowed_model(calls, model, waits.limits_met(plan, history, facts), now)

    host: Host | None = _host_of_the_script(
        history, facts, has_another_model=model != plan.setup.model or bool(borrowed)
    )
    # A conversation waits for the side runs, so that its one launch comes back whole.
    if apart and (not in_launch or parallel <= 0 or host != "launcher"):
        host, in_launch = None, ()
    max_calls = facts.calls_left
    if max_calls is not None:
        max_calls -= len(apart)
    return StartRound(
        host=host,
        model=borrowed or model,
        apart=apart,
        sessions=sessions,
        in_launch=in_launch,
        only_these=bool(suspects or borrowed),  # a call that names no model would get the borrowed one
        parallel=parallel,
        max_calls=max_calls,
    )


def _goes_apart(call: PlannedCall, plan: Plan, facts: Facts) -> bool:
    """Return whether the call needs a side run. In the launch, a worktree's agent would go on in the main checkout."""
    if plan.kind == "session":  # plain subagents have no script
        return True
    return call.start == "revive" and (facts.forks or bool(call.worktree))


def _borrowed_model(calls: list[PlannedCall], model: str, limits: list[Failure], now: float) -> str:
    """Return the model of one of the calls, for a host whose own model is at a limit."""
    in_force = [limit for limit in limits if limit.limited_model and (limit.resets_at or 0) > now]
    if not any(waits.holds_for(limit, model) for limit in in_force):
        return ""
    return next((call.model for call in calls if call.model), "")


def why_not_in_the_conversation(history: History, facts: Facts) -> str:
    """Return why the conversation cannot go on, although that was asked for, or ""."""
    conversation = facts.conversation
    if not conversation:
        return ""
    if conversation.person_wrote:
        return "you have written in it since the launch"
    if facts.max_budget_usd is not None:
        return "--max-budget-usd holds only in a launcher"
    return conversation.obstacle or history.conversation_refused


def is_answer_owed(history: History, facts: Facts) -> bool:
    """Return whether it is ours to have the conversation go on with the result."""
    conversation = facts.conversation
    if not conversation or conversation.has_answered or conversation.host == "asked" or conversation.person_wrote:
        return False
    return conversation.is_answering or not why_not_in_the_conversation(history, facts)


def _host_of_the_answer(history: History, facts: Facts) -> Host | None:
    if not facts.conversation or not is_answer_owed(history, facts):
        return None
    return facts.conversation.host


def _host_of_the_script(history: History, facts: Facts, has_another_model: bool) -> Host:
    conversation = facts.conversation
    if not conversation:
        return "launcher"
    if conversation.host == "asked":
        return "asked"
    if why_not_in_the_conversation(history, facts) or sum(past.ignored for past in history.rounds) >= IGNORED_ORDERS:
        return "launcher"
    if conversation.host == "woken" and has_another_model:  # an open conversation keeps its own
        return "launcher"
    return conversation.host


def checkout_steps(plan: Plan) -> tuple[Step, ...]:
    if tries.has_finished(plan):
        return ()
    return tuple(step for step in plan.steps if step.changes_the_checkout)


def safe_steps(plan: Plan) -> list[Step]:
    """Return the steps that are taken before a call starts afresh. A revived agent keeps its branch."""
    in_use = {call.worktree for call in plan.calls if call.worktree}
    return [step for step in plan.steps if not step.destructive and step.worktree not in in_use]
