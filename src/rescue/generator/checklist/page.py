"""The checklist as one self-contained HTML page, with a timeline of the attempts."""

from datetime import timedelta
from importlib.resources import files
from typing import NamedTuple

from rescue.generator.checklist.document import Bullet, Checklist, Section, Span
from rescue.journal.model import CAUSE_WORDS, OWN_FAULTS
from rescue.planner.model import PlannedAttempt, PlannedCall
from rescue.support.text import count, duration, one_line
from rescue.support.webpage import escaped, page

_AXIS_INTERVALS = 4
_MOST_ROOMY_ROWS = 60
_SHORTEST_SECONDS = 0.001  # a scale is divided by its length


def to_html(checklist: Checklist) -> str:
    title = f"Rescue of {checklist.name} ({checklist.run_id})" if checklist.name else "Rescue of a run"
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")

    return page(title, style, [_timeline(checklist.calls), *map(_section, checklist.sections)])


def _section(section: Section) -> str:
    bullets = "\n".join(_bullet(bullet) for bullet in section.items)
    return f"<h2>{escaped(section.title)}</h2>\n<ul>\n{bullets}\n</ul>"


def _bullet(bullet: Bullet) -> str:
    content = "".join(_span(span) for span in bullet.spans)
    if bullet.shown_command:
        content += f"<pre>{escaped(bullet.shown_command)}</pre>"
    if bullet.done is None:
        return f'<li class="remark"><div>{content}</div></li>'
    checked = " checked" if bullet.done else ""
    return f'<li class="task"><input type="checkbox" disabled{checked}><div>{content}</div></li>'


def _span(span: Span) -> str:
    text = escaped(span.text)
    if span.kind == "code":
        return f"<code>{text}</code>"
    if span.kind == "link":
        return f'<a href="{text}">{text}</a>'
    return text


class _Scale(NamedTuple):
    start: float
    seconds: float

    def percent(self, seconds: float) -> str:
        return f"{seconds / self.seconds:.2%}"


def _timeline(calls: tuple[PlannedCall, ...]) -> str:
    """Draw a bar for each attempt, or nothing when no attempt has a time."""
    attempts = []
    for call in calls:
        attempts += [attempt for attempt in call.attempts if attempt.started]
    if not attempts:
        return ""
    start = min(attempt.started or 0 for attempt in attempts)
    scale = _Scale(start, max(max(map(_end_of, attempts)) - start, _SHORTEST_SECONDS))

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
    return "\n".join([*lines, *(_row(call, scale, kill_line) for call in calls), f"{_axis(scale)}</div>"])


def _end_of(attempt: PlannedAttempt) -> float:
    return attempt.ended or attempt.started or 0


def _fate_of(attempt: PlannedAttempt) -> str:
    """Return the class of the attempt's bar in page.css."""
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
    content = "".join(_bar(attempt, scale) for attempt in call.attempts if attempt.started)
    if not content:
        content = f"<em>{call.state.replace('_', ' ')}</em>"
    return f'<div class="row"><span>{label}</span><div>{kill_line}{content}</div></div>'


def _bar(attempt: PlannedAttempt, scale: _Scale) -> str:
    seconds = attempt.seconds
    left = scale.percent((attempt.started or 0) - scale.start)
    width = scale.percent(seconds)
    title = f"{attempt.ending_in_words} after {duration(seconds)}"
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
