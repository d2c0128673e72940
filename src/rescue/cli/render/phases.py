"""How a run's calls ended, phase by phase."""

from collections import defaultdict

from rescue.cli.render.screen import Screen
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.model import Plan, PlannedCall
from rescue.support.text import count, one_line, some

_MAX_LINES = 16
_MAX_LABELS = 3


def show_phases(screen: Screen, plan: Plan) -> None:
    calls_by_phase = defaultdict(list)
    for call in plan.calls:
        calls_by_phase[call.phase].append(call)
    lines = []
    for phase, calls in calls_by_phase.items():
        prefix = f"{one_line(phase, 24)}: " if phase else ""
        for group in _ended_alike(calls):
            lines.append(prefix + _describe_group(group))
    screen.listing(lines, _MAX_LINES, where=f": `rescue show {plan.run_id}` lists every call")
    if plan.error:
        screen.line(f"The script threw: {one_line(plan.error, 160)}")


def _ended_alike(calls: list[PlannedCall]) -> list[list[PlannedCall]]:
    """The calls in groups by how they ended, the completed ones first."""
    groups = defaultdict(list)
    for call in calls:
        groups[call.state, call.cause, _died_idle(call)].append(call)
    return sorted(groups.values(), key=lambda group: group[0].state != "completed")


def _died_idle(call: PlannedCall) -> bool:
    if not call.cause or not call.attempts:
        return False
    return not any(attempt.tool_calls for attempt in call.attempts)


def _describe_group(calls: list[PlannedCall]) -> str:
    ending = _ending_in_words(calls[0])
    stem = _common_stem(calls)
    if stem and len(calls) > _MAX_LABELS:
        noun = f"{one_line(stem, 20)} agent".strip()
        return f"{count(len(calls), noun)} {ending}"
    labels = some([call.label for call in calls], _MAX_LABELS, 20)
    return f"{count(len(calls), 'agent')} {ending} ({labels})"


def _ending_in_words(call: PlannedCall) -> str:
    if call.state == "completed":
        return "completed"
    if _died_idle(call):
        return f"{CAUSE_WORDS[call.cause]} before doing anything"
    return CAUSE_WORDS[call.cause]


def _common_stem(calls: list[PlannedCall]) -> str:
    """The word that every label starts with, such as "build" for build:a and build-b, or ""."""
    stems = set()
    for call in calls:
        words = call.label.replace(":", " ").replace("-", " ").split(" ")
        stems.add(words[0])
    return stems.pop() if len(stems) == 1 else ""
