"""Questions in a terminal. Ctrl-C always comes out as KeyboardInterrupt."""

import shutil
from collections.abc import Sequence
from typing import TypeVar

import click
import questionary
from questionary import Choice

from rescue.support.text import one_line, printable

T = TypeVar("T")
_SEARCH_FROM = 12
_ROWS_FOR_A_QUESTION = 6


def _fitted(title: str) -> str:
    return one_line(title, max(shutil.get_terminal_size().columns - 7, 30))


def choose(question: str, choices: Sequence[tuple[str, T]]) -> T:
    """Return the value that goes with the title that the person picks. Enter takes the first."""
    searchable = len(choices) >= _SEARCH_FROM
    entries = [Choice(_fitted(title), place) for place, (title, _) in enumerate(choices)]
    prompt = questionary.select(
        one_line(question, 300),
        entries,
        instruction="(type to filter)" if searchable else " ",
        use_search_filter=searchable,
        use_jk_keys=not searchable,
        erase_when_done=True,
    )
    title, value = choices[int(prompt.unsafe_ask())]
    # The consequence has been read by now, and would wrap the line.
    answer, _, _consequence = title.partition(": ")
    click.echo(_fitted(f"? {question} {answer}"))
    return value


def tick(question: str, choices: Sequence[tuple[str, bool]]) -> set[int]:
    """Return the places of the choices that end up ticked."""
    boxes = [Choice(_fitted(title), place, checked=checked) for place, (title, checked) in enumerate(choices)]
    prompt = questionary.checkbox(question, boxes, instruction="(space: one, a: all, Enter: done)")
    return set(prompt.unsafe_ask())


def type_in(question: str, default: str = "") -> str:
    return str(questionary.text(question, default).unsafe_ask()).strip()


def read_through(text: str) -> None:
    text = printable(text).rstrip("\n")
    columns, rows = shutil.get_terminal_size()
    rows_needed = sum(len(line) // columns + 1 for line in text.split("\n"))
    if rows_needed < rows - _ROWS_FOR_A_QUESTION:
        click.echo(f"\n{text}\n")
    else:
        click.echo_via_pager(text)
