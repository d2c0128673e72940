import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescue.cli import options
from rescue.errors import BadUsage, MayBeLive
from rescue.text import count, one_line

if TYPE_CHECKING:
    from rescue.cli.render.screen import Screen
    from rescue.retro.propose import Proposal

_DAY = 86_400
_DEFAULT_MOST = 3


@click.command("retro", short_help="Turn a bad run into a change to the set-up.")
@options.run_argument
@click.option("--choose", metavar="FIX", help="Answer without being asked: a fix's number or id, or `none`.")
@click.option("--sweep", "sweeping", is_flag=True, help="Rank all new runs that struggled. [--since 24h]")
@options.since_option
@click.option("--max", "most", type=click.IntRange(1), metavar="N", help="Keep this many in a sweep. [3]")
@click.option("--ledger", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="File a sweep here.")
@click.option("--judge", metavar="COMMAND", help="Have a model weigh the candidates, such as `claude -p`.")
@options.json_option
def command(
    run: str | None,
    choose: str | None,
    sweeping: bool,
    since: float,
    most: int | None,
    ledger: Path | None,
    judge: str | None,
    as_json: bool,
) -> None:
    """Propose at most two fixes for what went wrong in RUN. The one you choose is printed, never applied."""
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

    from rescue.cli.render.screen import Screen
    from rescue.journal.locate import find
    from rescue.journal.read import read_run
    from rescue.retro.memory import remember
    from rescue.retro.propose import propose
    from rescue.runs.default_run import or_newest
    from rescue.runs.liveness import live_among

    archive, files = find(or_newest(reference, lambda it: it.status not in ("clean", "live")))
    run = read_run(files)
    if live_among([run], archive):
        raise MayBeLive(f"{run.id} may still be running.\nFollow it with `rescue watch {run.id}`, and look back after.")
    proposal, screen = propose(run, judge), Screen()
    fixes = proposal.fixes
    if not as_json and answer is None:
        _show(screen, proposal)
        if fixes and options.in_a_terminal():
            from rescue.cli.wizard.asking import choose

            none = ("None of these: they are not offered again for 30 days", "none")
            answer = choose("Which fix?", [*((fix.title, fix.id) for fix in fixes), none])
        elif fixes:
            screen.line(
                f"Print one with `rescue retro {run.id} --choose 1`, or say `--choose none` for none of these.",
                indent=0,
            )
    chosen = next((fix for number, fix in enumerate(fixes, 1) if answer in (str(number), fix.id)), None)
    if answer not in (None, "none") and not chosen:
        offered = ", ".join([*(fix.id for fix in fixes), "none"])
        raise BadUsage(f"{one_line(answer or '')} is not on offer for {run.id}.\nChoose from: {offered}.")
    if answer:
        remember([chosen] if chosen else fixes, chosen is not None, run)
    if as_json:
        options.print_json(asdict(proposal) | {"chosen": chosen.id if chosen else answer})
    elif chosen:
        screen.heading(f"{chosen.title}. Nothing was applied; this goes in {chosen.where}:")
        screen.block(chosen.snippet)
    elif answer:
        screen.line(
            f"Turned down for 30 days: {', '.join(fix.id for fix in fixes) or 'nothing was on offer'}.", indent=0
        )


def _show(screen: "Screen", proposal: "Proposal") -> None:
    if not proposal.fixes:
        screen.heading(f"There is no fix to propose for {proposal.run_id}.")
        screen.listing((f"{failure}: {reason}" for failure, reason in proposal.left_out.items()), 6, "dim")
    for number, fix in enumerate(proposal.fixes, 1):
        screen.heading(f"{number}. {fix.title} ({fix.kind}; {fix.severity})")
        screen.line(f"{one_line(fix.label, 40)}: {fix.what}")
        screen.line(one_line(fix.quote, 300), mark="> ")
        screen.command(f"{fix.file}:{fix.line}", "dim")
    if proposal.fixes:
        screen.gap()


def _sweep(since: float, most: int, ledger: Path | None, judge: str | None, as_json: bool) -> None:
    from rescue.cli.render.screen import Screen
    from rescue.journal.locate import Archive
    from rescue.retro.sweep import cost_of, sweep

    swept = sweep(Archive(), since, most, ledger, judge)
    if as_json:
        options.print_json(swept)
        return
    screen = Screen()
    unread = f" {count(swept.unreadable, 'file')} could not be read." * bool(swept.unreadable)
    filed = f", filed in {ledger}" * bool(ledger and swept.kept)
    screen.heading(f"Read {count(swept.read, 'new run')}. Kept {len(swept.kept)}{filed}.{unread}")
    for it in swept.kept:
        screen.heading(f"{it.failure.severity}: {it.failure.name} in {one_line(it.name, 40)} ({it.run_id})", "")
        for line in (it.failure.what, f"Cost: {cost_of(it)}", f"Lesson: {it.lesson}"):
            screen.line(line)
    if swept.left_out:
        screen.heading("Left out")
        for left in swept.left_out:
            screen.line(f"{left.failure} in {left.run_id}: {left.reason}")
