"""What `rescue finish` is about to do, and with which rights."""

from collections.abc import Iterator
from pathlib import Path

from rescue.claude.setup.access import BYPASS
from rescue.claude.setup.flags import parse_flags
from rescue.cli.render import summary
from rescue.cli.render.screen import Screen
from rescue.cli.render.setup import show_setup, shown_flags
from rescue.finish.armed import Consent
from rescue.finish.command import NO_HOOKS, Preview
from rescue.finish.decide import Wait, safe_steps
from rescue.finish.model import Stop
from rescue.support import system
from rescue.support.text import count, duration, local_time, one_line, some

_MAX_WARNINGS = 6


def show_preview(screen: Screen, preview: Preview, is_asking: bool) -> None:
    plan = preview.planned.shown.plan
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
    show_setup(
        screen, plan.setup, preview.access, preview.probe, preview.start.model, "launcher", preview.proposed, is_asking
    )
    screen.gap()
    for warning in [*_warnings(preview), *summary.doubts(plan), *plan.warnings[:_MAX_WARNINGS]]:
        screen.warning(warning)
    for refusal in preview.refusals:
        screen.warning(f"It would not start: {refusal.message}")
        screen.command(refusal.next_step)
    screen.gap()


def _show_title(screen: Screen, preview: Preview) -> None:
    plan = preview.planned.shown.plan
    if any(call.attempts for call in plan.calls):
        summary.show_deaths(screen, plan)
    else:
        screen.heading(f"{one_line(plan.name, 40)} ({plan.run_id}): no call has started yet")


def _actions(preview: Preview) -> Iterator[str]:
    plan, action = preview.planned.shown.plan, preview.action
    if isinstance(action, Stop):
        yield f"start nothing: {action.message or 'the run has finished'}"
        return
    if any(item.has_work for item in plan.salvage):
        yield f"save what the agents left, in {plan.out_dir}"
    if isinstance(action, Wait):
        yield f"wait until {local_time(action.until)} {action.why}; --now skips that"
        yield "give way to you if you switch the agents' branch meanwhile, or change a file that they wrote"
    if revived := plan.to_revive:
        labels = some((call.label for call in revived), 4, 24)
        yield f"revive {count(len(revived), 'agent')} in the same conversation: {labels}"
    if harmless := [step.title for step in safe_steps(plan)]:
        yield f"run these steps, if they are still needed: {some(harmless, 6, 60)}"
    if afresh := [call.label for call in plan.calls if call.start == "afresh"]:
        yield f"start {count(len(afresh), 'call')} afresh: {some(afresh, 4, 24)}"
    if skipped := [call.label for call in plan.having("skip") if plan.choices.skip]:
        yield f"skip {some(skipped, 4, 24)}"
    yield f"reuse {count(len(plan.having('reuse')), 'result')}, and go round again after each further limit"


def _show_cost(screen: Screen, preview: Preview) -> None:
    plan, settings = preview.planned.shown.plan, preview.settings
    sentences = []
    if plan.tokens_remaining:
        sentences.append(f"That takes about {plan.tokens_remaining - plan.tokens_revival_saves:,} tokens, or more.")
    elif plan.having("run"):
        sentences.append("No attempt shows what that will cost.")
    if plan.cost_revival_saves:
        sentences.append(f"Reviving saves the price of about {plan.cost_revival_saves:,} input tokens.")
    if settings.max_tokens:
        sentences.append(f"It stops at {settings.max_tokens:,} tokens.")
    if settings.until:
        sentences.append(f"It stops at {local_time(settings.until)}.")
    if sentences:
        screen.line(" ".join(sentences))


def _warnings(preview: Preview) -> Iterator[str]:
    if not preview.probe.hooks_run:
        yield NO_HOOKS
    if preview.limits.forks and preview.planned.shown.plan.to_revive:
        yield "This Claude Code revives an agent as a main session, without the worktree guard or the watchdog."
    if isinstance(preview.action, Wait) and not preview.settings.allow_sleep:
        if system.can_keep_awake():
            yield "This machine is kept awake meanwhile, but a closed lid or a flat battery still stops it."
        else:
            yield "Nothing here can keep this machine awake. If it sleeps, the run goes on when it wakes."


def show_what_the_guard_does(screen: Screen, root: Path, consent: Consent) -> None:
    screen.heading(f"For each Workflow that is launched in {root}, the guard will")
    for line in (
        "follow it in the background, and stay out while it is at work or paused in an open session",
        "take over if it loses calls to a limit or an outage, or dies with its process or its terminal",
        "stay out if you stop it, quit while it is at work, or gave it --max-budget-usd",
        "finish it as `rescue finish --yes --as-before` would: with your stored login, and with the model, mode and "
        f"flags that it had, but never {BYPASS}",
        f"stop {duration(consent['max_seconds'])} after the run died, or at {consent['max_tokens']:,} tokens",
    ):
        screen.line(line, mark="- ")
    if consent["flags"]:
        screen.line(f"Every session also gets: {shown_flags(parse_flags(consent['flags']))}")
    screen.gap()
    screen.warning("It spends your usage while you are away. It needs the plugin, and `rescue` on PATH.")
    screen.gap()
