"""Results as one HTML page that loads nothing."""

import html
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from markdown_it import MarkdownIt

from rescue.documents import result_text
from rescue.results.collect import CallResult, Results
from rescue.results.markdown import standing_of
from rescue.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_DEEPEST = 6
# Agents write Markdown. Their HTML stays text, and they can neither show an image nor hide where a link leads.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(["image", "link", "reference"])


def to_html(results: Results) -> str:
    title = _escaped(f"Results of {results.name}")
    lines = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>",
        f"<style>\n{files(__package__).joinpath('page.css').read_text(encoding='utf-8')}</style>",
        f"<h1>{title}</h1>",
        f'<p class="faint">{_escaped(standing_of(results))}</p>',
        f"<nav>{' '.join(map(_link, results.calls))}</nav>",
    ]
    if results.returned:
        lines.append(f"<h2>What the script returned</h2>\n<article>{_value(results.result)}</article>")
    if results.error:
        lines.append(f"<h2>What the script threw</h2>\n<pre>{_escaped(results.error)}</pre>")
    for phase, calls in results.by_phase.items():
        lines.append(f"<h2>{_escaped(phase) or 'Calls'}</h2>")
        for call in calls:
            lines += [f'<article id="call-{call.number}" class="{call.state}">', *_call(call), "</article>"]
    return "\n".join([*lines, "</html>\n"])


def _link(call: CallResult) -> str:
    return f'<a href="#call-{call.number}" class="{call.state}">{_escaped(call.label)}</a>'


def _call(call: CallResult) -> Iterator[str]:
    yield f'<h3><span class="faint">{call.number}.</span> {_escaped(call.label)}</h3>'
    if call.state == "completed":
        yield _value(call.result)
        return
    yield f'<p class="faint">No result: {_escaped(call.why_unfinished)}.</p>'
    for found in call.found_so_far:
        summary = f"<summary>{_MARKDOWN.renderInline(found.title)}</summary>"
        yield f"<details{' open' if found.own_words else ''}>{summary}<pre>{_escaped(found.text)}</pre></details>"


def _value(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        return f'<div class="text">{_MARKDOWN.render(printable(value))}</div>'
    if value and depth < _DEEPEST and isinstance(value, dict):
        rows = (f"<dt>{_escaped(name)}</dt><dd>{_value(field, depth + 1)}</dd>" for name, field in value.items())
        return f"<dl>{''.join(rows)}</dl>"
    if value and depth < _DEEPEST and isinstance(value, list):
        return f"<ol>{''.join(f'<li>{_value(item, depth + 1)}</li>' for item in value)}</ol>"
    return f"<code>{_escaped(result_text(value).strip())}</code>"


def _escaped(text: str) -> str:
    return html.escape(printable(text))
