import re
import time
from datetime import datetime, timedelta
from typing import Any

import click

from rescue.cli.options import SECONDS_IN, in_a_terminal, json_option, run_argument
from rescue.cli.planning_options import choices_and_options, planning_options
from rescue.errors import BadUsage

_FLAGS_FOR_CLAUDE = "flags_for_claude"


class _WithFlagsForClaude(click.Command):
    """Click would take the first word after `--` for RUN."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_FLAGS_FOR_CLAUDE] = tuple(args[split + 1 :])
        try:
            return super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()}\nFlags for Claude Code go after `--`.", ctx) from None

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- FLAG...]"]


def _deadline(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if span := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text):
        return time.time() + float(span[1]) * SECONDS_IN[span[2]]
    now = datetime.now()
    for clock_format in ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"):
        try:
            today = datetime.combine(now, datetime.strptime(text.replace(" ", ""), clock_format).time())
        except ValueError:
            continue
        return (today if today > now else today + timedelta(days=1)).timestamp()
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter("give a time such as 07:30, 7am or 2027-01-31T07:30, or a span such as 8h") from None


@click.command("finish", cls=_WithFlagsForClaude, short_help="Take a dead run to its end, with nobody watching.")
@run_argument
@click.option("--yes", "-y", is_flag=True, help="Start without asking.")
@json_option
@click.option("--dry-run", is_flag=True, help="Show what it would start, and start nothing.")
@click.option("--claude", metavar="PATH", help="The Claude Code to start. [claude, on PATH]")
@click.option("--until", metavar="TIME", callback=_deadline, help="Stop at this time, such as 07:30 or 8h.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="Stop once its agents have used this many.")
@click.option("--notify", metavar="COMMAND", help="Run this at the end, with the outcome as JSON on stdin.")
@planning_options
def command(
    run: str | None,
    yes: bool,
    as_json: bool,
    dry_run: bool,
    claude: str | None,
    until: float | None,
    max_tokens: int | None,
    notify: str | None,
    **given: Any,
) -> None:
    """Wait for the limit to reset, revive the killed agents, and launch what is left, until the run has finished.

    It starts Claude Code, and grants it no permission of its own. Each FLAG after `--` goes to every Claude Code that
    it starts. A launch needs at least: -- --allowedTools Workflow

    It never runs a destructive step. It is safe to interrupt, and to run again.
    """
    if not yes and not dry_run and (as_json or not in_a_terminal()):
        why = "--json asks no questions" if as_json else "There is no terminal to ask for your consent in"
        raise BadUsage(f"{why}.\nPass --yes to let it start Claude Code, or --dry-run to see what it would start.")

    from rescue.cli.finishing import finish_and_show
    from rescue.finish.entry import find_claude
    from rescue.finish.model import Settings
    from rescue.runs.default_run import or_newest

    choices, options = choices_and_options(given, dry_run)
    flags = click.get_current_context().meta[_FLAGS_FOR_CLAUDE]
    settings = Settings(find_claude(claude), flags, until, max_tokens, dry_run=dry_run)
    reference = or_newest(run, lambda summary: summary.needs_attention or summary.status == "live")
    finish_and_show(reference, choices, options, settings, yes=yes, as_json=as_json, notify=notify)
