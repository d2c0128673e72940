"""Changes to single calls that need no edit of the script: --tell, --model and --stall."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from rescue.claude.workflow_options import MODEL, stall_option
from rescue.errors import BadUsage
from rescue.journal.model import Call
from rescue.planner.choices import Choices, select_calls
from rescue.planner.model import PlannedCall
from rescue.planner.narrowing.model import Verdict
from rescue.support.text import one_line, shell_word

_LONGEST_STALL_SECONDS = 86_400


def split_pair(flag: str, pair: str, calls: list[Call]) -> tuple[list[Call], str]:
    """Return the calls and the value of CALL=VALUE. A label may itself hold an equals sign."""
    for call in calls:
        if "=" in call.name and pair.startswith(f"{call.name}="):
            return [call], pair.removeprefix(f"{call.name}=")
    pattern, _, value = pair.partition("=")
    if not pattern or not value.strip():
        raise BadUsage(f"{flag} {one_line(pair)} is not of the form CALL=VALUE.\nSee `rescue plan --help`.")
    return select_calls(pattern, calls), value


class Steering:
    def __init__(self, choices: Choices, inherited: Choices, verdicts: list[Verdict]) -> None:
        """What an earlier rescue of the run was told still holds, for the calls that are still there."""
        self.calls = [verdict.call for verdict in verdicts]
        self.to_run = {verdict.call.id for verdict in verdicts if verdict.action == "run"}
        self.told: dict[str, list[str]] = {}
        self.changes: dict[str, dict[str, Any]] = {}
        self.warnings: list[str] = []
        self.newly_named: set[tuple[str, str]] = set()  # each flag and call, however that was spelt
        old_pairs = list(_pairs(inherited))
        for flag, pair in _pairs(choices):
            if (flag, pair) not in old_pairs and not self._take(flag, pair):
                self.warnings.append(
                    f"{flag} {shell_word(one_line(pair, 60))} has no effect, since that call does not run. Add --rerun."
                )
        for flag, pair in _pairs(choices):
            if (flag, pair) in old_pairs:
                with suppress(BadUsage):
                    self._take(flag, pair, is_inherited=True)

    def applied_to(self, call: PlannedCall) -> PlannedCall:
        changes = self.changes.get(call.id, {})
        told = "\n".join(self.told.get(call.id, ()))
        return replace(call, told=told, changes=changes, model=changes.get(MODEL, call.model))

    def _take(self, flag: str, pair: str, is_inherited: bool = False) -> bool:
        """Return whether it names a call that runs."""
        named, value = split_pair(flag, pair, self.calls)
        running = [call.id for call in named if call.id in self.to_run]
        for call_id in running:
            if not is_inherited:
                self.newly_named.add((flag, call_id))
            elif (flag, call_id) in self.newly_named:
                continue
            if flag == "--tell":
                self.told.setdefault(call_id, []).append(value)
            elif flag == "--model":
                self.changes.setdefault(call_id, {})[MODEL] = value
            else:
                self.changes.setdefault(call_id, {}).update(stall_option(_seconds(value)))
        return bool(running)


def for_every_call(choices: Choices) -> tuple[str, dict[str, Any]]:
    """Return what `*=VALUE` tells a call and changes of it, for one that the plan did not foresee."""
    values = {flag: pair.removeprefix("*=") for flag, pair in _pairs(choices) if pair.startswith("*=")}
    changes: dict[str, Any] = {}
    if "--model" in values:
        changes[MODEL] = values["--model"]
    if "--stall" in values:
        changes |= stall_option(_seconds(values["--stall"]))
    return values.get("--tell", ""), changes


def _pairs(choices: Choices) -> Iterator[tuple[str, str]]:
    for flag, pairs in (("--tell", choices.tell), ("--model", choices.model), ("--stall", choices.stall)):
        yield from ((flag, pair) for pair in pairs)


def is_a_stall_time(value: str) -> bool:
    return value.isdecimal() and len(value) < 9 and 0 < int(value) <= _LONGEST_STALL_SECONDS


def _seconds(value: str) -> int:
    if not is_a_stall_time(value):
        raise BadUsage(f"--stall takes whole seconds, up to a day's, and not {one_line(value)}.\nTry: --stall CALL=900")
    return int(value)
