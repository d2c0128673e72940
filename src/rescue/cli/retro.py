import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescue.cli import options
from rescue.errors import BadUsage

if TYPE_CHECKING:
    from rescue.cli.render.screen import Screen
    from rescue.reports.retro.propose import Proposal

_DAY = 86_400
_DEFAULT_MOST = 3


@click.command("retro", short_help="Turn a bad run into a change to the set-up.")
@options.run_argument
@click.option("--choose", metavar="FIX", help="Answer without being asked: a fix's number or id, or `none`.")
@click.option("--sweep", "sweeping", is_flag=True, help="Rank all new runs that struggled. [--since 24h]")
@click.option("--checks", is_flag=True, help="Review which rules fire mostly on good work. [--since 30d]")
@options.since_option
@click.option("--max", "most", type=click.IntRange(1), metavar="N", help="Keep this many in a sweep. [3]")
@click.option("--ledger", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="File a sweep here.")
@click.option("--judge", metavar="COMMAND", help="Have a model weigh the candidates, such as `claude -p`.")
@options.json_option
def command(
    run: str | None,
    choose: str | None,
    sweeping: bool,
    checks: bool,
    since: float,
    most: int | None,
    ledger: Path | None,
    judge: str | None,
    as_json: bool,
) -> None:
    """Propose at most two fixes for what went wrong in RUN. The one you choose is printed, never applied."""
    if checks and (run or choose or sweeping or most or ledger or judge):
        raise BadUsage("--checks covers all recent runs, and only proposes.\nGive it with --since and --json alone.")
    if checks:
        _review_checks(since or time.time() - 30 * _DAY, as_json)
        return
    if sweeping and (run or choose):
        raise BadUsage("A sweep covers all new runs, and asks nothing.\nLeave out RUN and --choose.")
    if not sweeping and (since or most or ledger):
        raise BadUsage("--since, --max and --ledger are for a sweep.\nAdd --sweep.")
    if sweeping:
        _sweep(since or time.time() - _DAY, most or _DEFAULT_MOST, ledger, judge, as_json)
    else:
        _one_run(run, choose, judge, as_json)


def _one_run(reference: str | None, answer: str | None, judge: str | None, as_json: bool) -> None:
    from msgspec.structs import asdict

    from rescue.cli.render.retro import show_answer, show_proposal
    from rescue.cli.render.screen import Screen
    from rescue.reports.retro.propose import propose, run_to_look_back_on, take_answer

    run = run_to_look_back_on(reference)
    proposal = propose(run, judge)
    screen = Screen()
    if answer is None and not as_json:
        show_proposal(screen, proposal)
        answer = _ask_for_a_fix(screen, proposal)

    chosen = None
    if answer is not None:
        chosen = take_answer(answer, proposal, run)
    if as_json:
        options.print_json(asdict(proposal) | {"chosen": chosen.id if chosen else answer})
    elif answer is not None:
        show_answer(screen, proposal, chosen)


def _ask_for_a_fix(screen: "Screen", proposal: "Proposal") -> str | None:
    """The answer, or None if there is no fix to choose or no terminal to ask in."""
    if not proposal.fixes:
        return None
    if not options.in_a_terminal():
        example = f"rescue retro {proposal.run_id} --choose 1"
        screen.line(f"Print one with `{example}`, or say `--choose none` for none of these.", indent=0)
        return None

    from rescue.cli.wizard.asking import choose
    from rescue.reports.retro.propose import NO_FIX

    menu = [(fix.title, fix.id) for fix in proposal.fixes]
    menu.append(("None of these: they are not offered again for 30 days", NO_FIX))
    return choose("Which fix?", menu)


def _sweep(since: float, most: int, ledger: Path | None, judge: str | None, as_json: bool) -> None:
    from rescue.cli.render.retro import show_sweep
    from rescue.cli.render.screen import Screen
    from rescue.journal.locate import Archive
    from rescue.reports.retro.sweep import sweep

    swept = sweep(Archive(), since, most, ledger, judge)
    if as_json:
        options.print_json(swept)
    else:
        show_sweep(Screen(), swept, ledger)


def _review_checks(since: float, as_json: bool) -> None:
    from rescue.cli.render.retro import show_review
    from rescue.cli.render.screen import Screen
    from rescue.journal.locate import Archive
    from rescue.reports.retro.checks import review_rules

    review = review_rules(Archive(), since)
    if as_json:
        options.print_json(review)
    else:
        show_review(Screen(), review)
