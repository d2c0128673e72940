"""What a person is asked about a plan, and how the answers become the flags that make the plan again."""

import glob
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.api_errors import will_recur
from rescue.findings.model import Finding
from rescue.journal.model import CAUSE_WORDS, Call
from rescue.planner.choices import Choices, names_path
from rescue.planner.model import Plan, PlannedCall, Salvage, SavedFile
from rescue.planner.narrowing.model import Override
from rescue.support.grouping import grouped
from rescue.support.text import one_line


class Question(Struct):
    """Calls that need a person for the same reason."""

    why: str
    calls: list[PlannedCall]


def questions_for(plan: Plan, decided: set[str]) -> list[Question]:
    """Return the questions about every call whose id is not in `decided`."""
    by_reason = grouped((call for call in plan.calls if call.id not in decided), lambda call: _why_ask(call, plan))
    return [Question(why, calls) for why, calls in by_reason.items() if why]


def first_doubt(call: PlannedCall, plan: Plan) -> Finding | None:
    return next((finding for finding in plan.findings if finding.number == call.number), None)


def _why_ask(call: PlannedCall, plan: Plan) -> str:
    """Return the reason why this call needs a person, or "" if it needs none."""
    if doubt := first_doubt(call, plan):
        return f"Doubtful result. {doubt.message}"
    if call.action == "reuse" and call.after_gap:
        return "Completed after a gap, but its prompt will be the same."
    if call.action == "run" and call.state == "completed":
        return f"Completed, but {call.reason}."
    if call.action == "run" and will_recur(call.cause, call.trouble):
        failure = one_line(call.detail, 120) or CAUSE_WORDS[call.cause]
        return f"This will probably happen again: {failure}"
    return ""


def other_choice(call: PlannedCall) -> Override:
    """Return the one alternative to what the plan does with this call."""
    if call.action != "run":
        return "rerun"
    if call.state == "completed":
        return "keep"
    return "skip"


def with_overrides(choices: Choices, overrides: Mapping[int, Override], calls: Sequence[Call]) -> Choices:
    """Return the choices, with a flag added for each override. `overrides` is by call number."""
    for call in calls:
        if override := overrides.get(call.number):
            choices = replace(choices, **{override: (*getattr(choices, override), call_in_a_flag(call, calls))})
    return choices


def call_in_a_flag(call: Call, calls: Sequence[Call]) -> str:
    """Return the call's label if the command line would take that for this call alone, and otherwise its number."""
    label = call.label
    is_unique = [other.name for other in calls].count(label) == 1
    is_mistakable = label.lstrip("#").isdigit() or label.startswith("-") or "=" in label
    if is_unique and not is_mistakable:
        return label
    return str(call.number)


def salvage_to_choose_from(plan: Plan) -> list[Salvage]:
    """Return the saved work that has files, and a successor to carry them to or to find them in the checkout."""
    to_run = {call.id for call in plan.having("run")}
    return [item for item in plan.salvage if item.files and (item.restore or (item.in_place and item.call in to_run))]


def goes_on(file: SavedFile, item: Salvage) -> bool:
    """Return whether the successor will have this file."""
    if item.restore:
        return file.carried
    return not file.set_aside


def with_carried_files(choices: Choices, carried: Mapping[str, set[str]], plan: Plan) -> Choices:
    """Return the choices, with the flags that carry just these paths forward.

    `carried` is by the name of the salvage.
    """
    leave = list(choices.leave)
    carry = list(choices.carry)
    for item in salvage_to_choose_from(plan):
        for file in item.files:
            wanted = file.path in carried[item.name]
            if goes_on(file, item) and not wanted:
                leave.append(_file_in_a_flag(file, item, plan))
            elif wanted and file.set_aside:
                leave = [pattern for pattern in leave if not names_path([pattern], file.path, item.name)]
            elif wanted and not goes_on(file, item):
                carry.append(_file_in_a_flag(file, item, plan))
    return replace(choices, leave=tuple(leave), carry=tuple(carry))


def _file_in_a_flag(file: SavedFile, owner: Salvage, plan: Plan) -> str:
    """Return the file's path, under its owner's name if another agent left the same path."""
    pattern = glob.escape(file.path)
    for item in plan.salvage:
        if item is not owner and any(other.path == file.path for other in item.files):
            return f"{owner.name}/{pattern}"
    return pattern
