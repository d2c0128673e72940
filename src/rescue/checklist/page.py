"""The checklist as one self-contained HTML page, with a timeline of the attempts."""

import html
from datetime import timedelta
from importlib.resources import files

from rescue.checklist.document import Bullet, Checklist, Span
from rescue.journal.model import CAUSE_WORDS, OWN_FAULTS
from rescue.planner.model import PlannedAttempt, PlannedCall
from rescue.text import count, duration, one_line, printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TICKS = 4


def _text(text: str) -> str:
    return html.escape(printable(text))


def _span(span: Span) -> str:
    text = _text(span.text)
    return {"text": text, "code": f"<code>{text}</code>", "link": f'<a href="{text}">{text}</a>'}[span.kind]


def _item(item: Bullet) -> str:
    box = "" if item.done is None else f'<input type="checkbox" disabled{" checked" * item.done}>'
    command = f"<pre>{_text(item.command)}</pre>" if item.command else ""
    return f'<li class="{"task" if box else "remark"}">{box}<div>{"".join(map(_span, item.spans))}{command}</div></li>'


def _bar(attempt: PlannedAttempt, start: float, length: float) -> str:
    began, ended = attempt.started or start, attempt.ended or attempt.started or start
    kind = "completed" if not attempt.cause else "failed" if attempt.cause in OWN_FAULTS else "killed"
    how = CAUSE_WORDS[attempt.cause] if attempt.cause else "completed"
    place = f"left:{(began - start) / length:.2%};width:{(ended - began) / length:.2%}"
    return f'<i class="{kind}" style="{place}" title="{how} after {duration(ended - began)}"></i>'


def _timeline(calls: tuple[PlannedCall, ...]) -> str:
    attempts = [attempt for call in calls for attempt in call.attempts if attempt.started]
    if not attempts:
        return ""
    start = min(attempt.started or 0 for attempt in attempts)
    length = max(max(attempt.ended or attempt.started or 0 for attempt in attempts) - start, 0.001)
    kills = [it for it in attempts if it.cause and it.cause not in OWN_FAULTS and it.ended]
    first_kill = min([it for it in kills if it.cause != "stall"] or kills, key=lambda it: it.ended or 0, default=None)
    line = legend = ""
    if first_kill:
        moment = (first_kill.ended or start) - start
        line = f'<b class="kill" style="left:{moment / length:.2%}"></b>'
        legend = f'<span><b class="kill"></b> first kill, {duration(moment)} in: {CAUSE_WORDS[first_kill.cause]}</span>'
    rows = "\n".join(
        f'<div class="row"><span>{_text(one_line(call.label, 60))}</span><div>{line}'
        + (
            "".join(_bar(it, start, length) for it in call.attempts if it.started)
            or f"<em>{call.state.replace('_', ' ')}</em>"
        )
        + "</div></div>"
        for call in calls
    )
    times = (length * tick / _TICKS for tick in range(_TICKS + 1))
    axis = "".join(f"<span>{f'{it:.1f} s' if length < 60 else timedelta(seconds=round(it))}</span>" for it in times)
    keys = "".join(f'<span><i class="{kind}"></i> {kind}</span>' for kind in ("completed", "killed", "failed"))
    return (
        f'<h2>Timeline of {count(len(attempts), "attempt")}</h2>\n<p class="legend">{keys}{legend}</p>\n'
        f'<div class="timeline{" dense" * (len(calls) > 60)}">\n{rows}\n<div class="axis">{axis}</div></div>'
    )


def to_html(checklist: Checklist) -> str:
    title = _text(f"Rescue of {checklist.name} ({checklist.run_id})" if checklist.name else "Rescue of a run")
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    sections = "\n".join(
        f"<h2>{_text(it.title)}</h2>\n<ul>\n" + "\n".join(map(_item, it.items)) + "\n</ul>" for it in checklist.sections
    )
    return (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n<title>{title}</title>\n'
        f"<style>\n{style}</style>\n<h1>{title}</h1>\n{_timeline(checklist.calls)}\n{sections}\n</html>\n"
    )
