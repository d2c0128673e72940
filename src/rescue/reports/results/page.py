"""Results as one HTML page that loads nothing."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

from rescue.reports.results.collect import CallResult, Results
from rescue.reports.results.markdown import CAUTIONS, EARLIER, remark_on, summary_line
from rescue.support.documents import result_text
from rescue.support.text import printable
from rescue.support.webpage import escaped, page

_DEEPEST = 6
# Agents write Markdown. Their HTML stays text, and they can neither show an image nor hide where a link leads.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(["image", "link", "reference"])
_WIDEST_TABLE = 6
_LONGEST_CELL = 200


def _emphasis(renderer: RendererHTML, tokens: Sequence[Token], place: int, options: OptionsDict, env: EnvType) -> str:
    """Leave underscores as they are. From an agent, `__init__.py` is a name and not bold text."""
    if tokens[place].markup.startswith("_"):
        return tokens[place].markup
    return renderer.renderToken(tokens, place, options, env)


for _rule in ("em_open", "em_close", "strong_open", "strong_close"):
    _MARKDOWN.add_render_rule(_rule, _emphasis)


def to_html(results: Results) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    lines = [
        f'<p class="faint">{escaped(summary_line(results))}</p>',
        f"<nav>{' '.join(map(_link, results.calls))}</nav>",
    ]
    if results.cautions:
        items = "".join(f"<li>{escaped(caution)}</li>" for caution in results.cautions)
        lines.append(f"<h2>{CAUTIONS}</h2>\n<ul>{items}</ul>")
    if results.returned:
        lines.append(f"<h2>What the script returned</h2>\n<article>{_value(results.result)}</article>")
    if results.error:
        lines.append(f"<h2>What the script threw</h2>\n<pre>{escaped(results.error)}</pre>")
    for phase, calls in results.by_phase.items():
        lines.append(f"<h2>{escaped(phase) or 'Calls'}</h2>")
        for call in calls:
            lines += [f'<article id="call-{call.number}" class="{call.state}">', *_call(call), "</article>"]
    return page(f"Results of {results.name}", style, lines)


def _link(call: CallResult) -> str:
    return f'<a href="#call-{call.number}" class="{call.state}">{escaped(call.label)}</a>'


def _call(call: CallResult) -> Iterator[str]:
    yield f'<h3><span class="faint">{call.number}.</span> {escaped(call.label)}</h3>'
    if remark := remark_on(call):
        yield f'<p class="faint">{escaped(remark)}</p>'
    if call.state == "completed":
        yield _value(call.result)
    else:
        yield from _unfinished(call)
    for result in call.earlier_results:
        yield f"<details><summary>{EARLIER}</summary>{_value(result)}</details>"


def _unfinished(call: CallResult) -> Iterator[str]:
    yield f'<p class="faint">No result: {escaped(call.why_unfinished)}.</p>'
    if call.found_so_far:
        yield "<p>This is what it had found so far.</p>"
    for found in call.found_so_far:
        summary = f"<summary>{_MARKDOWN.renderInline(found.title)}</summary>"
        is_json = found.text.startswith(("{", "["))
        body = _value(found.text) if found.own_words and not is_json else f"<pre>{escaped(found.text)}</pre>"
        yield f"<details{' open' if found.own_words else ''}>{summary}{body}</details>"


def _value(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        # A short field may be a path, a glob or a command, which Markdown would alter.
        if depth and "\n" not in value:
            return escaped(value)
        return f'<div class="text">{_MARKDOWN.render(printable(value))}</div>'
    if value and depth < _DEEPEST and isinstance(value, dict):
        return f"<dl>{''.join(_field(name, field, depth + 1) for name, field in value.items())}</dl>"
    if value and depth < _DEEPEST and isinstance(value, list):
        if _is_tabular(value):
            return _table(value, depth + 1)
        return f"<ol>{''.join(f'<li>{_value(item, depth + 1)}</li>' for item in value)}</ol>"
    return f"<code>{escaped(result_text(value).strip())}</code>"


def _field(name: str, value: Any, depth: int) -> str:
    """Put a nested value under its name. Beside it, each level would take another column's width."""
    style = "" if _is_short(value) else ' class="wide"'
    return f"<dt{style}>{escaped(name)}</dt><dd{style}>{_value(value, depth)}</dd>"


def _is_short(value: Any) -> bool:
    if isinstance(value, str):
        return "\n" not in value and len(value) <= _LONGEST_CELL
    return not value or not isinstance(value, dict | list)


def _is_tabular(rows: list[Any]) -> bool:
    if len(rows) < 2 or not all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
        return False
    if not 0 < len(rows[0]) <= _WIDEST_TABLE:
        return False
    return all(all(map(_is_short, row.values())) for row in rows)


def _table(rows: list[dict[str, Any]], depth: int) -> str:
    lines = ["".join(f"<th>{escaped(name)}</th>" for name in rows[0])]
    for row in rows:
        lines.append("".join(f"<td>{_value(row[name], depth)}</td>" for name in rows[0]))
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
