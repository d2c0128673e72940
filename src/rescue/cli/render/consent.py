"""What `rescue finish` or the guard is about to do, for the person to agree to."""

from collections.abc import Iterator
from pathlib import Path

from rescue.claude.launch.model import Host
from rescue.claude.setup.flags import parse_flags
from rescue.claude.tested import untested_version_notice
from rescue.cli.render import summary
from rescue.cli.render.screen import Screen
from rescue.cli.render.setup import show_setup, shown_flags
from rescue.finish import telling
from rescue.finish.armed import Consent
from rescue.finish.command import NO_HOOKS, Preview
from rescue.finish.conversation import prompt_for
from rescue.finish.decide.actions import Finished, Stop, Wait
from rescue.finish.decide.starts import safe_steps
from rescue.finish.model import Settings
from rescue.support import system
from rescue.support.text import count, duration, local_time, one_line, some

_MAX_WARNINGS = 6
_LONGEST_QUOTATION = 1000


def show_preview(screen: Screen, preview: Preview, is_asking: bool, conversation_was_asked_for: bool) -> None:
    seen = preview.seen
    plan = seen.planned.shown.plan
    if plan.live:
        screen.heading(f"{one_line(plan.name, 40)} ({plan.run_id}) is still running")
        screen.line("It will be followed, and taken over only if it dies. A stop under /workflows holds.")
    else:
        _show_title(screen, preview)
        screen.heading("It will")
        for line in _actions(preview):
            screen.line(line, mark="- ")
        summary.show_why_afresh(screen, plan)
        _show_cost(screen, preview)
    _show_conversation(screen, preview, conversation_was_asked_for)
    host: Host = "launcher"
    if preview.is_in_the_conversation and seen.facts.conversation:
        host = seen.facts.conversation.host
    show_setup(screen, plan.setup, seen.access, seen.probe, preview.start.model, host, preview.proposed, is_asking)
    screen.gap()
    for warning in [*_warnings(preview), *summary.doubts(plan), *plan.warnings[:_MAX_WARNINGS]]:
        screen.warning(warning)
    if preview.is_refused:
        for refusal in seen.facts.refusals:
            screen.warning(f"It would not start: {refusal.message}")
            screen.command(refusal.next_step)
    screen.gap()


def _show_title(screen: Screen, preview: Preview) -> None:
    plan = preview.seen.planned.shown.plan
    if preview.start.only_to_answer and preview.action != Finished():
        screen.heading(f"No agent of {plan.run_id} is left to run, but Claude has not got to the end of your request")
    elif any(call.attempts for call in plan.calls):
        summary.show_deaths(screen, plan)
    else:
        screen.heading(f"{one_line(plan.name, 40)} ({plan.run_id}): no call has started yet")


def _actions(preview: Preview) -> Iterator[str]:
    plan, action = preview.seen.planned.shown.plan, preview.action
    if isinstance(action, Finished):
        yield "start nothing: the run has finished"
        return
    if isinstance(action, Stop) and not preview.is_refused:
        yield f"start nothing: {action.message}"
        return
    if any(item.has_work for item in plan.salvage):
        yield f"save what the agents left, in {plan.out_dir}"
    if isinstance(action, Wait):
        yield f"wait until {local_time(action.until)} {action.why}; --now skips that"
        yield "give way to you if you switch the agents' branch meanwhile, or change a file that they wrote"
    if not preview.start.only_to_answer:
        yield from _work_on_the_run(preview)
    if preview.is_in_the_conversation:
        yield "have Claude go on with the rest of your request, in your conversation, until it has answered"


def _work_on_the_run(preview: Preview) -> Iterator[str]:
    plan = preview.seen.planned.shown.plan
    if revived := plan.to_revive:
        labels = some((call.label for call in revived), 4, 24)
        yield f"revive {count(len(revived), 'agent')}, to go on from the last step: {labels}"
    if harmless := [step.title for step in safe_steps(plan)]:
        yield f"run these steps, if they are still needed: {some(harmless, 6, 60)}"
    if afresh := [call.label for call in plan.calls if call.start == "afresh"]:
        yield f"start {count(len(afresh), 'call')} afresh: {some(afresh, 4, 24)}"
    if plan.choices.skip and (skipped := [call.label for call in plan.having("skip")]):
        yield f"skip {some(skipped, 4, 24)}"
    yield f"reuse {count(len(plan.having('reuse')), 'result')}, and go round again after each further limit"


def _show_cost(screen: Screen, preview: Preview) -> None:
    plan = preview.seen.planned.shown.plan
    sentences = []
    if plan.tokens_remaining:
        sentences.append(f"That takes about {plan.tokens_remaining - plan.tokens_revival_saves:,} tokens, or more.")
    elif plan.having("run"):
        sentences.append("No attempt shows what that will cost.")
    if plan.cost_revival_saves:
        sentences.append(f"Reviving saves the price of about {plan.cost_revival_saves:,} input tokens.")
    sentences += _caps(preview.seen.settings)
    if sentences:
        screen.line(" ".join(sentences))


def _caps(settings: Settings) -> Iterator[str]:
    if settings.max_tokens:
        yield f"It stops at {settings.max_tokens:,} tokens."
    if settings.until:
        yield f"It stops at {local_time(settings.until)}."


def _show_conversation(screen: Screen, preview: Preview, was_asked_for: bool) -> None:
    conversation, facts = preview.seen.conversation, preview.seen.facts.conversation
    if not facts or preview.action == Finished():
        return
    if why := preview.why_not_in_the_conversation:
        if was_asked_for or (conversation and conversation.is_from_a_terminal):
            screen.heading("Your conversation")
            screen.line(f"It cannot go on by itself, since {why}. A launcher finishes the run.", "yellow")
        for words in conversation.written_since_the_launch if conversation and facts.person_wrote else ():
            screen.line(f"You wrote: {one_line(words.text, _LONGEST_QUOTATION)}")
        return

    screen.heading("Your conversation")
    if facts.host == "woken":
        screen.line("It is open, and will be woken by a message that is marked as not from you.")
    elif conversation:
        prompt = telling.NEUTRAL_PROMPT if preview.start.only_to_answer else prompt_for(conversation)
        screen.line("It is reopened in the background. Claude and its agents are given this as your message:")
        screen.block(prompt)
    if preview.start.apart:
        screen.line(f"Before that, launchers revive {some((call.label for call in preview.start.apart), 4, 24)}.")


def _warnings(preview: Preview) -> Iterator[str]:
    seen = preview.seen
    if not seen.probe.hooks_run:
        yield NO_HOOKS
    if seen.probe.init and (notice := untested_version_notice(seen.probe.version)):
        yield notice
    if seen.facts.forks and seen.planned.shown.plan.to_revive:
        yield "This Claude Code revives an agent as a main session, without the worktree guard or the watchdog."
    if not isinstance(preview.action, Wait) or seen.settings.allow_sleep:
        return
    if system.can_keep_awake():
        yield "This machine is kept awake meanwhile, but a closed lid or a flat battery still stops it."
    else:
        yield "Nothing here can keep this machine awake. If it sleeps, the run goes on when it wakes."


def show_what_finishing_all_does(screen: Screen, settings: Settings) -> None:
    screen.heading("It will")
    lines = [
        "wait for the limit to reset, and then finish one run at a time, the nearest to done first",
        "reuse what has completed, and revive the killed agents with the model and restrictions that they had",
    ]
    if settings.change_payer:
        lines.append("bill this shell's login or key, whoever paid for each run")
    else:
        lines.append("bill the login or key that paid for each run, and start no run that another would pay for")
    if settings.as_before:
        lines.append("give each run the permissions that it had, but never leave out all permission checks")
    if settings.in_conversation:
        lines.append("reopen each run's conversation with your request repeated, and have Claude go on with all of it")
    for line in lines:
        screen.line(line, mark="- ")
    for cap in _caps(settings):
        screen.line(f"{cap} That is for all runs together.")
    screen.gap()


def show_what_the_guard_does(screen: Screen, root: Path | None, consent: Consent) -> None:
    """Show the guard's terms, for one repository or with None for the machine."""
    screen.heading(f"For each Workflow that is launched in {root or 'any repository of this machine'}, the guard will")
    tokens = f"{consent['max_tokens']:,} tokens"
    if not root:
        tokens += " for all runs of that time together"
    lines = [
        "follow it in the background, and stay out while it is at work or paused in an open session",
        "take over if it loses calls to a limit or an outage, or dies with its process or its terminal",
        "stay out if you stop it, quit while it is at work, or gave it a budget of its own",
        "finish it as `rescue finish --yes --as-before` would: with the payer, model, mode and flags that it had, "
        "but never with all permission checks left out",
    ]
    if consent.get("in_conversation"):
        lines += [
            "reopen its conversation with your request repeated, or wake it if it is open, and have Claude go on "
            "with your whole request, unattended. A permission prompt waits for you",
            "leave the conversation to you if you have written in it since the launch",
        ]
    lines.append(f"stop {duration(consent['max_seconds'])} after it takes a run over, or at {tokens}")
    for line in lines:
        screen.line(line, mark="- ")
    if consent["flags"]:
        screen.line(f"Every session also gets: {shown_flags(parse_flags(consent['flags']))}")
    screen.gap()
    screen.warning("It spends your usage while you are away.")
    screen.gap()
