"""What `rescue finish` is about to do, and how it came out."""

import shlex
import time

from rescue.cli.render import summary
from rescue.cli.render.ending import show_removals
from rescue.cli.render.screen import Screen
from rescue.documents import result_text
from rescue.finish.model import FinishReport, Settings
from rescue.planner.model import Plan
from rescue.text import count, local_time, one_line, some

_MAX_WARNINGS = 6
_WORDS_THAT_MAY_ALLOW_A_LAUNCH = ("Workflow", "--dangerously-skip-permissions", "bypassPermissions")


def show_what_will_start(screen: Screen, plan: Plan, is_live: bool, settings: Settings) -> None:
    if is_live:
        screen.heading(f"{one_line(plan.name, 40)} ({plan.run_id}) is still running")
        screen.line("It will be followed, and taken over only if it dies. A stop under /workflows holds.")
    else:
        summary.show_deaths(screen, plan)
        screen.heading("It will")
        for line in _actions(plan):
            screen.line(line, mark="- ")
        summary.show_why_afresh(screen, plan)
        _show_cost(screen, plan, settings)
    _show_permissions(screen, plan, is_live, settings)
    screen.gap()
    for warning in summary.doubts(plan) + list(plan.warnings[:_MAX_WARNINGS]):
        screen.warning(warning)
    screen.gap()


def _actions(plan: Plan) -> list[str]:
    actions = []
    if any(item.has_work for item in plan.salvage):
        actions.append(f"save what the agents left, in {plan.out_dir}")
    if plan.resets_at and plan.resets_at > time.time():
        actions.append(f"wait until {local_time(plan.resets_at)}, when the limit resets")
    if revived := plan.to_revive:
        labels = some((call.label for call in revived), 4, 24)
        actions.append(f"revive {count(len(revived), 'agent')} from where each was stopped: {labels}")
    if harmless := [step.title for step in plan.steps if not step.destructive]:
        actions.append(f"run these steps, if they are still needed: {some(harmless, 6, 60)}")
    afresh = [call.label for call in plan.calls if call.start == "afresh"]
    if afresh:
        actions.append(f"start {count(len(afresh), 'call')} afresh: {some(afresh, 4, 24)}")
    actions.append(f"reuse {count(len(plan.having('reuse')), 'result')}, and go round again after each further limit")
    return actions


def _show_cost(screen: Screen, plan: Plan, settings: Settings) -> None:
    if plan.tokens_remaining:
        sentences = [f"That takes about {plan.tokens_remaining - plan.tokens_revival_saves:,} tokens, or more."]
    else:
        sentences = ["No attempt shows what that will cost."] if plan.having("run") else []
    if plan.tokens_revival_saves:
        sentences.append(f"Reviving saves about {plan.tokens_revival_saves:,}.")
    if settings.max_tokens:
        sentences.append(f"It stops at {settings.max_tokens:,} tokens.")
    if settings.until:
        sentences.append(f"It stops at {local_time(settings.until)}.")
    if sentences:
        screen.line(" ".join(sentences))


def _show_permissions(screen: Screen, plan: Plan, is_live: bool, settings: Settings) -> None:
    screen.heading("Permissions")
    screen.command(shlex.join([settings.claude, "-p", *settings.flags]))
    screen.line("Agents get what your Claude Code settings and these flags allow. Whatever would ask is denied.")
    may_launch = any(word in " ".join(settings.flags) for word in _WORDS_THAT_MAY_ALLOW_A_LAUNCH)
    if not may_launch and plan.kind == "workflow":
        screen.line("Unless your settings allow it, the launch needs: -- --allowedTools Workflow", "yellow")
    if plan.to_revive or is_live:
        screen.line("A revived agent lacks the runtime's worktree guard: only its instructions keep it in its folder.")
    screen.line("No destructive step is run.")


def show_outcome(screen: Screen, report: FinishReport) -> None:
    if report.stopped in ("dry_run", "declined"):
        screen.heading(report.message, style="")
        return
    if report.finished:
        screen.heading(f"{report.chain[0]} has finished. Its result:", "bold green")
        screen.block(result_text(report.result))
    else:
        screen.heading(f"{report.chain[0]} has not finished. {report.message}", "bold yellow")
        if report.missing:
            screen.line(f"{count(len(report.missing), 'call')} missing: {some(report.missing, 8)}")
    screen.gap()
    for denial in report.denials:
        tools = ",".join(denial.tools)
        screen.warning(
            f"{one_line(denial.label, 40)} gave its result after it was denied {tools}, so its work may not be done. "
            f"To repeat it: --rerun {shlex.quote(one_line(denial.label, 60))} -- --allowedTools Workflow,{tools}"
        )
    for group in report.duplicates:
        screen.warning(f"Duplicates: {' and '.join(group)}")
    if report.finished:
        show_removals(screen, list(report.steps), report.out_dir, "If you like")
    else:
        screen.heading("Next")
        screen.command(report.next, style="")
