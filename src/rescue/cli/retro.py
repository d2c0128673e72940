import time
from pathlib import Path

import click
from msgspec.structs import asdict

from rescue.claude.locate import Archive
from rescue.cli import options
from rescue.cli.options import print_or_show
from rescue.cli.render.screen import Screen
from rescue.errors import BadUsage
from rescue.reports.retro.checks import Review, review_rules
from rescue.reports.retro.fixes import Fix
from rescue.reports.retro.judge import DEFAULT_SIZE, SMALLEST_SIZE, Judge, Judgement, Statement
from rescue.reports.retro.propose import NO_FIX, Incident, Proposal, propose, run_to_look_back_on, take_answer
from rescue.reports.retro.sweep import Sweep, notify, sweep
from rescue.support.text import count, one_line

_DAY = 86_400
_DEFAULT_MOST = 3
_MOST_LEFT_OUT_SHOWN = 20


@click.command("retro")
@options.run_argument
@click.option("--choose", metavar="FIX", help="Answer without being asked: a fix's number or id, or `none`.")
@click.option("--sweep", "sweeping", is_flag=True, help="Rank all new runs that struggled. [--since 24h]")
@click.option("--checks", is_flag=True, help="Review which rules fire mostly on good work. [--since 30d]")
@options.since_option
@click.option("--max", "most", type=click.IntRange(1), metavar="N", help="Keep this many in a sweep. [3]")
@click.option("--ledger", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="File a sweep here.")
@click.option(
    "--judge", "judge_command", metavar="COMMAND", help="Have a model weigh the candidates, such as `claude -p`."
)
@click.option(
    "--judge-size",
    type=click.IntRange(SMALLEST_SIZE),
    metavar="BYTES",
    help=f"The most that the judge is sent. [{DEFAULT_SIZE}]",
)
@click.option(
    "--notify", "notify_command", metavar="COMMAND", help="Run this when a sweep files something, with JSON on stdin."
)
@options.json_option
def command(
    run: str | None,
    choose: str | None,
    sweeping: bool,
    checks: bool,
    since: float,
    most: int | None,
    ledger: Path | None,
    judge_command: str | None,
    judge_size: int | None,
    notify_command: str | None,
    as_json: bool,
) -> None:
    """Propose at most two fixes for what went wrong in RUN. The one you choose is printed, never applied."""
    if judge_size and not judge_command:
        raise BadUsage("--judge-size is the size of a judge's question.\nAdd --judge COMMAND.")
    judge = Judge(judge_command, judge_size or DEFAULT_SIZE) if judge_command else None
    if checks and (run or choose or sweeping or most or ledger or judge or notify_command):
        raise BadUsage("--checks covers all recent runs, and only proposes.\nGive it with --since and --json alone.")
    if checks:
        _review_checks(since or time.time() - 30 * _DAY, as_json)
        return
    if sweeping and (run or choose):
        raise BadUsage("A sweep covers all new runs, and asks nothing.\nLeave out RUN and --choose.")
    if not sweeping and (since or most or ledger or notify_command):
        raise BadUsage("--since, --max, --ledger and --notify are for a sweep.\nAdd --sweep.")
    if sweeping:
        swept = sweep(Archive(), since or time.time() - _DAY, most or _DEFAULT_MOST, ledger, judge)
        _report_sweep(swept, ledger, notify_command, as_json)
    else:
        _one_run(run, choose, judge, as_json)


def _one_run(reference: str | None, answer: str | None, judge: Judge | None, as_json: bool) -> None:
    run = run_to_look_back_on(reference)
    proposal = propose(run, judge)
    screen = Screen()
    if answer is None and not as_json:
        _show_proposal(screen, proposal)
        answer = _ask_for_a_fix(screen, proposal)

    chosen = None
    if answer is not None:
        chosen = take_answer(answer, proposal, run)
    if as_json:
        options.print_json(asdict(proposal) | {"chosen": chosen.id if chosen else answer})
    elif answer is not None:
        _show_answer(screen, proposal, chosen)


def _ask_for_a_fix(screen: Screen, proposal: Proposal) -> str | None:
    """Return the answer, or None if there is no fix to choose or no terminal to ask in."""
    if not proposal.fixes:
        return None
    if not options.in_a_terminal():
        if proposal.incidents:  # a judge that is asked again may answer otherwise, so its fixes were printed whole
            return None
        example = f"rescue retro {proposal.run_id} --choose 1"
        screen.line(f"Print one with `{example}`, or say `--choose none` for none of these.", indent=0)
        return None

    from rescue.cli.wizard.asking import choose

    menu = [(fix.title, fix.id) for fix in proposal.fixes]
    menu.append(("None of these: they are not offered again for 30 days", NO_FIX))
    return choose("Which fix?", menu)


def _report_sweep(swept: Sweep, ledger: Path | None, notify_command: str | None, as_json: bool) -> None:
    is_news = swept.filed if ledger else swept.kept
    if notify_command and is_news and (trouble := notify(notify_command, swept)):
        click.echo(trouble, err=True)
    if as_json:
        options.print_json(swept)
    else:
        _show_sweep(Screen(), swept, ledger)


def _review_checks(since: float, as_json: bool) -> None:
    review = review_rules(Archive(), since)
    print_or_show(as_json, review, _show_review)


def _show_proposal(screen: Screen, proposal: Proposal) -> None:
    for incident in proposal.incidents:
        _show_incident(screen, incident)
    if proposal.not_judged:
        rest = count(proposal.not_judged, "milder candidate")
        screen.heading(f"The judge was not shown {rest}. To send more, raise --judge-size.", style="")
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
        if proposal.incidents:
            _show_snippet(screen, fix.where, fix.snippet, fix.is_the_judges)
    screen.gap()


def _show_incident(screen: Screen, incident: Incident) -> None:
    failure, verdict = incident.failure, incident.verdict
    screen.heading(f"{failure.severity}: {failure.name} in {one_line(failure.label, 40)}")
    _show_statement(screen, "", verdict.what or Statement(failure.what, failure.quote))
    _show_statement(screen, "Cost: ", verdict.cost)
    _show_statement(screen, "Lesson: ", verdict.lesson)
    screen.command(f"{failure.file}:{failure.line}", "dim")


def _show_statement(screen: Screen, lead: str, statement: Statement | None) -> None:
    if not statement:
        return
    screen.line(lead + statement.text)
    if statement.quote:
        screen.line(one_line(statement.quote, 300), "dim", mark="> ")


def _show_snippet(screen: Screen, where: str, snippet: str, is_the_judges: bool) -> None:
    if is_the_judges:
        screen.line("The judge wrote this, so read it before you use it.")
    screen.line(f"It goes in {where}:")
    screen.block(snippet)


def _show_answer(screen: Screen, proposal: Proposal, chosen: Fix | None) -> None:
    if chosen:
        screen.heading(f"{chosen.title}. Nothing was applied; this goes in {chosen.where}:")
        screen.block(chosen.snippet)
    else:
        declined = ", ".join(fix.id for fix in proposal.fixes) or "nothing was on offer"
        screen.line(f"Turned down for 30 days: {declined}.", indent=0)


def _show_sweep(screen: Screen, swept: Sweep, ledger: Path | None) -> None:
    screen.heading(_sweep_title(swept, ledger))
    for candidate in swept.kept:
        failure = candidate.failure
        run = f"{one_line(candidate.name, 40)} ({candidate.run_id})"
        screen.heading(f"{failure.severity}: {failure.name} in {run}", style="")
        verdict = candidate.verdict or Judgement()
        _show_statement(screen, "", verdict.what or Statement(failure.what, ""))
        _show_statement(screen, "Cost: ", verdict.cost or Statement(candidate.cost, ""))
        _show_statement(screen, "Lesson: ", verdict.lesson or Statement(candidate.lesson, ""))
        if verdict.fix:
            screen.line(f"Fix: {verdict.fix.title}")
            _show_snippet(screen, verdict.fix.where, verdict.fix.snippet, is_the_judges=True)
    if swept.left_out:
        screen.heading("Left out")
        screen.listing([left.sentence for left in swept.left_out], _MOST_LEFT_OUT_SHOWN)


def _sweep_title(swept: Sweep, ledger: Path | None) -> str:
    kept = f"Kept {len(swept.kept)}"
    if ledger and swept.kept:
        kept += f", filed in {ledger}"
    title = f"Read {count(swept.read, 'new run')}. {kept}."
    if swept.waiting:
        title += f" Left for the next sweep: {count(swept.waiting, 'candidate')}."
    if swept.unreadable:
        title += f" {count(swept.unreadable, 'file')} could not be read."
    return title


def _show_review(screen: Screen, review: Review) -> None:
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
