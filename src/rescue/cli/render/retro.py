"""Proposed fixes and sweeps on the screen."""

from pathlib import Path

from rescue.cli.render.screen import Screen
from rescue.reports.retro.checks import Review
from rescue.reports.retro.fixes import Fix
from rescue.reports.retro.model import Sweep
from rescue.reports.retro.propose import Proposal
from rescue.reports.retro.sweep import cost_of
from rescue.support.text import count, one_line


def show_proposal(screen: Screen, proposal: Proposal) -> None:
    if not proposal.fixes:
        screen.heading(f"There is no fix to propose for {proposal.run_id}.")
        reasons = [f"{failure}: {reason}" for failure, reason in proposal.left_out.items()]
        screen.listing(reasons, 6, "dim")
        return
    for number, fix in enumerate(proposal.fixes, 1):
        screen.heading(f"{number}. {fix.title} ({fix.kind}; {fix.severity})")
        screen.line(f"{one_line(fix.label, 40)}: {fix.what}")
        screen.line(one_line(fix.quote, 300), mark="> ")
        screen.command(f"{fix.file}:{fix.line}", "dim")
    screen.gap()


def show_answer(screen: Screen, proposal: Proposal, chosen: Fix | None) -> None:
    if chosen:
        screen.heading(f"{chosen.title}. Nothing was applied; this goes in {chosen.where}:")
        screen.block(chosen.snippet)
    else:
        declined = ", ".join(fix.id for fix in proposal.fixes) or "nothing was on offer"
        screen.line(f"Turned down for 30 days: {declined}.", indent=0)


def show_sweep(screen: Screen, swept: Sweep, ledger: Path | None) -> None:
    screen.heading(_sweep_title(swept, ledger))
    for candidate in swept.kept:
        failure = candidate.failure
        run = f"{one_line(candidate.name, 40)} ({candidate.run_id})"
        screen.heading(f"{failure.severity}: {failure.name} in {run}", style="")
        screen.line(failure.what)
        screen.line(f"Cost: {cost_of(candidate)}")
        screen.line(f"Lesson: {candidate.lesson}")
    if swept.left_out:
        screen.heading("Left out")
        for left in swept.left_out:
            screen.line(f"{left.failure} in {left.run_id}: {left.reason}")


def _sweep_title(swept: Sweep, ledger: Path | None) -> str:
    kept = f"Kept {len(swept.kept)}"
    if ledger and swept.kept:
        kept += f", filed in {ledger}"
    title = f"Read {count(swept.read, 'new run')}. {kept}."
    if swept.unreadable:
        title += f" {count(swept.unreadable, 'file')} could not be read."
    return title


def show_review(screen: Screen, review: Review) -> None:
    for rule in review.rules:
        kind = "finding" if rule.owner == "rescue" else rule.owner
        screen.heading(f"The {kind} {one_line(rule.rule, 80)}: {rule.on_good_work} of {rule.fired} times on good work")
        screen.line(one_line(rule.quote, 300), mark="> ")
        screen.command(f"{rule.file}:{rule.line}", "dim")
        screen.line(f"To quiet it, in {rule.where}:")
        screen.command(one_line(rule.setting, 400))
    verdict = "Nothing was changed." if review.rules else "No rule fires mostly on work that turned out well."
    screen.heading(f"Read {count(review.read, 'run or session', 'runs and sessions')}. {verdict}", style="")
    if review.rules:
        screen.line("Good work is work that completed with no other serious finding. A rule may be why it did.", "dim")
