"""The attempts of a run as HTML: a row for each call, a bar for each attempt, and a line at the first kill."""

from datetime import timedelta
from typing import NamedTuple

from rescue.journal.model import CAUSE_WORDS, OWN_FAULTS
from rescue.planner.model import PlannedAttempt, PlannedCall
from rescue.support.text import count, duration, one_line
from rescue.support.webpage import escaped

_AXIS_INTERVALS = 4
_MOST_ROOMY_ROWS = 60
_SHORTEST_SECONDS = 0.001  # a scale is divided by its length


class _Scale(NamedTuple):
    start: float
    seconds: float

    def percent(self, seconds: float) -> str:
        return f"{seconds / self.seconds:.2%}"


def timeline(calls: tuple[PlannedCall, ...]) -> str:
    """The timeline is empty when no attempt has a time."""
    attempts: list[PlannedAttempt] = []
    for call in calls:
        attempts += _timed_attempts(call)
    if not attempts:
        return ""
    scale = _scale_for(attempts)

    legend = "".join(f'<span><i class="{fate}"></i> {fate}</span>' for fate in ("completed", "killed", "failed"))
    kill_line = ""
    if kill := _first_kill(attempts):
        elapsed = _end_of(kill) - scale.start
        kill_line = f'<b class="kill" style="left:{scale.percent(elapsed)}"></b>'
        legend += f'<span><b class="kill"></b> first kill, {duration(elapsed)} in: {CAUSE_WORDS[kill.cause]}</span>'

    classes = "timeline dense" if len(calls) > _MOST_ROOMY_ROWS else "timeline"
    lines = [
        f"<h2>Timeline of {count(len(attempts), 'attempt')}</h2>",
        f'<p class="legend">{legend}</p>',
        f'<div class="{classes}">',
    ]
    for call in calls:
        lines.append(_row(call, scale, kill_line))
    lines.append(f"{_axis(scale)}</div>")
    return "\n".join(lines)


def _timed_attempts(call: PlannedCall) -> list[PlannedAttempt]:
    return [attempt for attempt in call.attempts if attempt.started]


def _start_of(attempt: PlannedAttempt) -> float:
    return attempt.started or 0


def _end_of(attempt: PlannedAttempt) -> float:
    return attempt.ended or _start_of(attempt)


def _scale_for(attempts: list[PlannedAttempt]) -> _Scale:
    start = min(_start_of(attempt) for attempt in attempts)
    end = max(_end_of(attempt) for attempt in attempts)
    return _Scale(start, max(end - start, _SHORTEST_SECONDS))


def _fate_of(attempt: PlannedAttempt) -> str:
    """The class of the attempt's bar in page.css."""
    if not attempt.cause:
        return "completed"
    if attempt.cause in OWN_FAULTS:
        return "failed"
    return "killed"


def _first_kill(attempts: list[PlannedAttempt]) -> PlannedAttempt | None:
    kills = [attempt for attempt in attempts if attempt.ended and _fate_of(attempt) == "killed"]
    # A run goes on after a stall, so one is marked only when there is no other kill.
    other_than_stalls = [attempt for attempt in kills if attempt.cause != "stall"]
    return min(other_than_stalls or kills, key=_end_of, default=None)


def _row(call: PlannedCall, scale: _Scale, kill_line: str) -> str:
    label = escaped(one_line(call.label, 60))
    content = "".join(_bar(attempt, scale) for attempt in _timed_attempts(call))
    if not content:
        content = f"<em>{call.state.replace('_', ' ')}</em>"
    return f'<div class="row"><span>{label}</span><div>{kill_line}{content}</div></div>'


def _bar(attempt: PlannedAttempt, scale: _Scale) -> str:
    seconds = _end_of(attempt) - _start_of(attempt)
    left = scale.percent(_start_of(attempt) - scale.start)
    width = scale.percent(seconds)
    ending = CAUSE_WORDS[attempt.cause] if attempt.cause else "completed"
    title = f"{ending} after {duration(seconds)}"
    return f'<i class="{_fate_of(attempt)}" style="left:{left};width:{width}" title="{title}"></i>'


def _axis(scale: _Scale) -> str:
    ticks = ""
    for tick in range(_AXIS_INTERVALS + 1):
        seconds = scale.seconds * tick / _AXIS_INTERVALS
        if scale.seconds < 60:
            ticks += f"<span>{seconds:.1f} s</span>"
        else:
            ticks += f"<span>{timedelta(seconds=round(seconds))}</span>"
    return f'<div class="axis">{ticks}</div>'
