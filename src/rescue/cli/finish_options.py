"""The flags that `finish`, `run` and `guard on` share."""

import time
from datetime import datetime, timedelta
from typing import Any

import click

from rescue.cli.options import GroupedHelp, combined, in_a_terminal, json_option, seconds_in
from rescue.errors import BadUsage
from rescue.finish.command import find_claude
from rescue.finish.model import Settings

_FROM_ALL = ("--pool=", "--asked-at=")  # `finish --all` gives these to the `finish` of each run
_NOT_FOR_HINTS = ("--dry-run", "--fresh")
_BEFORE, _AFTER = "words_before_dashes", "words_after_dashes"


class WithFlagsForClaude(GroupedHelp):
    """Click would take the first word after `--` for an argument."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_BEFORE], ctx.meta[_AFTER] = tuple(args[:split]), tuple(args[split + 1 :])
        try:
            return super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()}\nFlags for Claude Code go after `--`.", ctx) from None

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- FLAG...]"]


def flags_for_claude() -> tuple[str, ...]:
    return tuple(click.get_current_context().meta[_AFTER])


def _deadline(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (seconds := seconds_in(text)) is not None:
        return time.time() + seconds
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


yes_option = click.option("--yes", "-y", is_flag=True, help="Start without asking.")
claude_option = click.option("--claude", metavar="PATH", help="The Claude Code to start. [claude, on PATH]")
notify_option = click.option(
    "--notify", metavar="COMMAND", help="Run this at the end, with the outcome as JSON on stdin."
)
allow_sleep_option = click.option("--allow-sleep", is_flag=True, help="Do not keep this machine awake.")
in_conversation_option = click.option(
    "--in-conversation",
    is_flag=True,
    help="Have your conversation go on with the run, and with the rest of your request.",
)
_OPTIONS = [
    yes_option,
    click.option("--as-before", is_flag=True, help="Grant the mode and the flags that the run is known to have had."),
    click.option("--now", is_flag=True, help="Do not wait for the limit, as with another account or bought usage."),
    click.option(
        "--despite-refusals", is_flag=True, help="Stop no agent for a tool that it is refused. This grants nothing."
    ),
    click.option(
        "--change-payer", is_flag=True, help="Let this shell's login or key pay, although another paid for the run."
    ),
    json_option,
    click.option("--dry-run", is_flag=True, help="Show what it would start, and start no agent."),
    claude_option,
    click.option("--until", metavar="TIME", callback=_deadline, help="Stop at this time, such as 07:30 or 8h."),
    click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="Stop once it has spent this many."),
    notify_option,
    allow_sleep_option,
]
finish_options = combined(_OPTIONS)


def take_settings(given: dict[str, Any], yes: bool, as_json: bool) -> Settings:
    """Take the flags that are `Settings` out of `given`."""
    if not yes and not given["dry_run"] and (as_json or not in_a_terminal()):
        why = "--json asks no questions" if as_json else "There is no terminal to ask for your consent in"
        raise BadUsage(f"{why}.\nPass --yes to let it start Claude Code, or --dry-run to see what it would start.")

    context = click.get_current_context()
    names = [name for name in Settings.__struct_fields__ if name in given and name not in ("claude", "asked_at")]
    typed = [word for word in context.meta[_BEFORE] if word not in _NOT_FOR_HINTS and not word.startswith(_FROM_ALL)]
    return Settings(
        asked_at=given.pop("asked_at", None) or time.time(),
        claude=find_claude(given.pop("claude")),
        flags=flags_for_claude(),
        command=("rescue", context.info_name or "finish", *typed),
        **{name: given.pop(name) for name in names},
    )
