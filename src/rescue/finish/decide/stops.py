"""Every reason to stop. A new one is a rule here, and a row in docs/finish.md."""

from collections.abc import Iterator

from rescue.finish.decide import starts, tries, waits
from rescue.finish.decide.actions import Stop, Wait
from rescue.finish.decide.facts import Facts, GuardFacts
from rescue.finish.history import History, Round
from rescue.generator import names
from rescue.planner.model import REFUSED, Plan, PlannedCall, Step, why_there_is_no_script
from rescue.planner.narrowing.model import BY_HAND
from rescue.support.text import local_time, one_line, shell_word, some

# A weekly limit may stand behind a 5-hour one, and the limit may be in force before the first round.
FRUITLESS_ROUNDS = 3
_RUN_AGAIN = "Run this again to go on from there."


def reason_to_give_way(plan: Plan, history: History, facts: Facts) -> Stop | None:
    """Return why the run is not ours to go on with, or even to follow."""
    return next(_reasons_to_give_way(plan, history, facts), None)


def reason_to_stop(plan: Plan, history: History, facts: Facts, now: float) -> Stop | None:
    """Return why nothing can be started, now or after a wait."""
    reasons = [] if tries.has_finished(plan) else list(_reasons_in_the_plan(plan, history, facts))
    if history.rounds:
        reasons += _reasons_in_the_last_round(plan, history, history.rounds[-1])
    reasons += _broken_promises(plan, history, facts)
    reasons += _caps_reached(plan, facts, now)
    start = starts.round_to_start(plan, history, facts, now)
    if start.host != "woken" or start.apart:  # an open conversation needs no new session
        reasons += facts.refusals
    return next(iter(reasons), None)


# The person, or somebody else, has a better claim


def _reasons_to_give_way(plan: Plan, history: History, facts: Facts) -> Iterator[Stop]:
    all_the_same = f"To finish it all the same: rescue finish {plan.run_id}"
    if facts.guard and not facts.guard.is_armed:
        yield Stop("guard_off", "The guard was turned off.", all_the_same)
    if facts.guard and not tries.has_finished(plan) and (why := why_the_guard_stays_out(facts.guard)):
        yield Stop("guard_stays_out", f"Staying out, since {why}.", all_the_same)
    if facts.folder_is_gone:
        message = f"{plan.launch_dir} has been moved or removed, so nothing more was started."
        yield Stop("folder_gone", message, f"Give its new place: rescue finish {plan.run_id} --repo FOLDER")
    if history.followed and plan.stopped and not plan.live:
        yield Stop("stopped_by_person", "The run was stopped on purpose, so it was not taken over.", all_the_same)
    if _person_ended_our_work(history, facts):
        yield Stop(
            "stopped_by_person", "You stopped it in the conversation, so nothing more was started.", all_the_same
        )
    if _has_unknown_attempts(plan, history):
        message = "The run has been relaunched by somebody else, so nothing more was started."
        yield Stop("relaunched_by_person", message, f"See where it stands: rescue status {plan.run_id}")
    if facts.twin and not tries.has_finished(plan):
        message = f"Somebody has launched it again, as {facts.twin.run_id}"
        message += ", which has finished." if facts.twin.has_finished else "."
        yield Stop("relaunched_by_person", f"{message} Going on would do the work twice.", f"{all_the_same} --force")
    if facts.conversation and facts.conversation.wrote_meanwhile:
        words = one_line(facts.conversation.person_wrote, 120)
        message = f'You have written in its conversation since the launch ("{words}"), so it was left to you.'
        yield Stop("person_wrote", message, f"Say 'go on' there, or run: rescue finish {plan.run_id}")
    if history.changed_meanwhile:
        message = f"The agents need {history.changed_meanwhile}, which changed during the wait."
        yield Stop("checkout_in_use", message, "Somebody may be working there. When they have done, run this again.")


def _person_ended_our_work(history: History, facts: Facts) -> bool:
    if history.rounds and history.rounds[-1].interrupted:
        return True
    conversation = facts.conversation
    return conversation is not None and (conversation.was_quit or (conversation.was_interrupted and bool(facts.guard)))


def why_the_guard_stays_out(guard: GuardFacts) -> str:
    """Return why a run that is neither live nor finished is left to the person, or ""."""
    if guard.own_cap:
        return f"you capped it with {guard.own_cap}"
    if guard.was_stopped:
        return "it was stopped on purpose"
    if guard.is_over and not guard.met_trouble:
        return "no limit or outage ended it"
    if guard.is_over or (guard.met_trouble and not guard.was_at_work):
        return ""
    if guard.person_quit:
        return "you quit while it was at work"
    if guard.may_be_ctrl_c:
        return "you may have interrupted it"
    return ""


def _has_unknown_attempts(plan: Plan, history: History) -> bool:
    attempts = {attempt.id for attempt in tries.attempts_in(plan) if not attempt.id.startswith(BY_HAND)}
    return not {*plan.chain, *attempts} <= history.known


# The plan cannot be carried out


def _reasons_in_the_plan(plan: Plan, history: History, facts: Facts) -> Iterator[Stop]:
    if history.unrecorded_run:
        message = (
            f"Claude Code launched {history.unrecorded_run}, but kept no record of it, as when its disk is full. "
            "What its agents did is unknown, so going on could repeat it."
        )
        next_step = "Make room, and see what exists. Then run this again with --force, and --skip what is done."
        yield Stop("launch_unknown", message, next_step)
    held = tries.held_calls(plan)
    nothing_else_to_do = not plan.having("run") and (plan.returned or plan.kind == "session")
    if held and (nothing_else_to_do or plan.will_throw):
        message = f"{some(call.label for call in held)} failed on every try: {one_line(held[0].detail, 200)}"
        yield Stop("keeps_failing", message, _how_to_change(plan, held[0]))
    if plan.outcome == "needs_script":
        yield Stop("script", "The script is gone.", f"Give it with: rescue finish {plan.run_id} --script FILE")
    if plan.outcome in REFUSED:
        yield Stop("script", *why_there_is_no_script(plan))
    if plan.outcome == "script_error" or plan.will_throw:
        yield _script_throws(plan, plan.certain_error or plan.error)
    to_run = plan.having("run")
    if to_run and all(call.prompt_is_lost for call in to_run):
        message = (
            f"Nothing records what {some(call.label for call in to_run)} was asked, so it cannot be started again."
        )
        yield Stop(
            "script", message, f"Ask for that again yourself, and run this again with --skip {to_run[0].number}."
        )
    if choice := facts.unclear_choice:
        flag = f"--{choice.flag} {shell_word(one_line(choice.pattern, 60))}"
        rivals = some(choice.rivals, 6)
        message = f"{flag} named a call that had not started. With the real results, it could be any of: {rivals}"
        next_step = f"Run this again with --{choice.flag} and the calls that you mean, or with --force to drop it."
        yield Stop("unclear_choice", message, next_step)
    if facts.session_will_go_on:
        message = "Their session is still open, and will go on by itself at the reset. The work would be done twice."
        yield Stop("session_open", message, "Leave it to that session, or close it and run this again.")


def _script_throws(plan: Plan, error: str) -> Stop:
    copy = shell_word(f"{plan.out_dir}/{names.ORIGINAL}")
    next_step = f"Mend the copy, and run: rescue finish {plan.run_id} --script {copy}"
    return Stop("script", f"The script throws: {one_line(error, 300)}", next_step)


def _how_to_change(plan: Plan, call: PlannedCall) -> str:
    return (
        f"See why with `rescue show {plan.run_id} {call.number}`. Then run this again with --tell {call.number}=TEXT, "
        f"--model {call.number}=MODEL, --answer {call.number}=FILE or --skip {call.number}."
    )


def step_for_the_person(steps: tuple[Step, ...], history: History, facts: Facts) -> Stop | None:
    # Until the person has approved a launch that Claude asked for, nothing in git may change.
    is_asked = facts.conversation is not None and facts.conversation.host == "asked"
    for step in steps:
        if is_asked or step.needs_the_person or step.command in history.steps_taken:
            return Stop("step", f"The checkout needs a step that is yours to take: {step.title}", step.command)
    return None


# The last round went wrong


def _reasons_in_the_last_round(plan: Plan, history: History, last: Round) -> Iterator[Stop]:
    troubles = {failure.trouble: one_line(failure.message, 300) for failure in last.failures}
    if last.departures:
        message = f"The last round did not go as planned: {one_line(last.departures[0], 300)}"
        yield Stop("departure", message, f"See what was done with `rescue show {plan.run_id}`. {_RUN_AGAIN}")
    if last.missed_our_hook:
        message = "rescue's hook did not run in Claude Code, so nothing was launched."
        yield Stop("hook_failed", message, "Check that rescue is still installed and hooks are on, and run this again.")
    if last.spent_its_budget:
        yield _out_of_budget()
    if "spend_limit" in troubles:
        yield Stop("spend_limit", troubles["spend_limit"], "Raise the limit, and run this again.")
    if "usage_credits" in troubles:
        next_step = "Whether to spend usage credits is yours to say. Answer that in Claude Code, and run this again."
        yield Stop("usage_credits", troubles["usage_credits"], next_step)
    if "login" in troubles:
        yield Stop("login", troubles["login"], "Log in to Claude Code, and run this again.")
    if lacking := _stopped_in(last, plan, "lacked_tool"):
        message = f"Stopped before answering, for want of {lacking[0].detail}: {some(call.label for call in lacking)}"
        yield Stop("denied", message, allow=tuple(call.attempts[-1].id for call in lacking))
    if unverified := _stopped_in(last, plan, "unverified"):
        labels = some(call.label for call in unverified)
        message = f"rescue could not tell whether Claude Code had continued {labels}, and stopped it before any step."
        yield Stop("hook_failed", message, "Upgrade or reinstall rescue, and run this again.")
    # A model may fail to make the call once.
    if len(history.rounds) > 1 and last.not_launched and history.rounds[-2].not_launched and not last.advanced:
        yield _nothing_was_launched(plan, last.not_launched)
    if last.threw:
        yield _script_throws(plan, last.threw)
    if _is_hopeless(history, last):
        yield _no_progress(history, last)


def _stopped_in(last: Round, plan: Plan, cause: str) -> list[PlannedCall]:
    return [call for call in plan.calls if call.cause == cause and call.attempts[-1].id in last.attempts]


def _nothing_was_launched(plan: Plan, complaint: str) -> Stop:
    message = f"Claude Code launched nothing: {one_line(complaint, 400)}"
    next_step = (
        "Check --claude, the flags after --, and any rule or hook of yours about Workflow.\n"
        f"Or launch it yourself: rescue plan {plan.run_id}"
    )
    if "permission" in complaint.lower():
        return Stop("denied", message, next_step)
    return Stop("launch_failed", message, next_step)


def _is_hopeless(history: History, last: Round) -> bool:
    fruitless = waits.fruitless_rounds(history)
    if waits.needs_a_backoff(last):
        return fruitless >= len(waits.BACKOFF_SECONDS)
    if last.attempts and not last.failures:  # its calls failed on their own, which their tries bound
        return False
    ignored = sum(past.ignored for past in history.rounds[len(history.rounds) - fruitless :])
    return fruitless - min(ignored, FRUITLESS_ROUNDS - 1) >= FRUITLESS_ROUNDS


def _no_progress(history: History, last: Round) -> Stop:
    message = f"In {waits.fruitless_rounds(history)} rounds no call completed and no agent advanced."
    if last.failures:
        message += f" Claude Code said: {one_line(last.failures[0].message, 200)}"
    elif last.crashed:
        message += " Claude Code kept dying."
    return Stop("no_progress", message, _RUN_AGAIN)


# What the person was told no longer holds


def _broken_promises(plan: Plan, history: History, facts: Facts) -> Iterator[Stop]:
    promised = [call for call in plan.having("run") if tries.last_real_attempt(call) in history.to_revive]
    if afresh := [call for call in promised if call.start == "afresh"]:
        labels = some(call.label for call in afresh)
        message = f"{labels} was to go on where it stopped, but would now start afresh: {afresh[0].start_reason}."
        reruns = " ".join(f"--rerun {call.number}" for call in afresh)
        next_step = f"Mend that and run this again. Or start afresh, with the saved work: rescue finish {plan.run_id}"
        yield Stop("not_revived", message, f"{next_step} {reruns}")
    if promised and facts.forks and history.as_agents:
        message = "Claude Code has been rolled back, and can now revive an agent only as a main session."
        yield Stop("not_revived", message, "Update Claude Code, or run this again to go on with this version.")


# Caps


def _caps_reached(plan: Plan, facts: Facts, now: float) -> Iterator[Stop]:
    if plan.having("run") and facts.calls_left == 0:
        yield Stop("max_calls", "It has started as many agents as --max-calls allows.", _RUN_AGAIN)
    if facts.dollars_left == 0:
        yield _out_of_budget()
    if stop := past_a_cap(facts, now):
        yield stop


def _out_of_budget() -> Stop:
    return Stop("max_budget", "The run has spent what --max-budget-usd allows.", "Run this again with a larger one.")


def past_a_cap(facts: Facts, now: float) -> Stop | None:
    """Return the cap on time or tokens that has been reached. This is also asked while agents are at work."""
    if facts.until and now >= facts.until:
        return Stop("until", f"It is {local_time(facts.until)}, the time of --until.", _RUN_AGAIN)
    if facts.max_tokens and facts.tokens >= facts.max_tokens:
        return Stop("max_tokens", f"It has spent the {facts.max_tokens:,} tokens of --max-tokens.", _RUN_AGAIN)
    return None


def too_long(wait: Wait, facts: Facts) -> Stop | None:
    if not facts.until or wait.until < facts.until:
        return None
    message = f"It would have to wait until {local_time(wait.until)} {wait.why}, which is past --until."
    return Stop("until", message, "Run this again then, or with a later --until.")
