"""Questions in a terminal. Ctrl-C always comes out as KeyboardInterrupt."""

import shutil
from collections.abc import Sequence
from typing import TypeVar

import click
import questionary
from questionary import Choice

from rescue.text import one_line, printable

T = TypeVar("T")
_SEARCH_FROM = 12


def _fitted(title: str) -> str:
    return one_line(title, max(shutil.get_terminal_size().columns - 7, 30))


def choose(question: str, choices: Sequence[tuple[str, T]]) -> T:
    """Enter takes the first choice."""
    long = len(choices) >= _SEARCH_FROM
    prompt = questionary.select(
        one_line(question, 300),
        [Choice(_fitted(title), place) for place, (title, _) in enumerate(choices)],
        instruction="(type to filter)" if long else " ",
        use_search_filter=long,
        use_jk_keys=not long,
        erase_when_done=True,
    )
    title, value = choices[int(prompt.unsafe_ask())]
    # The consequence has been read by now, and would wrap the line.
    click.echo(_fitted(f"? {question} {title.partition(': ')[0]}"))
    return value


def tick(question: str, choices: Sequence[tuple[str, bool]]) -> set[int]:
    """The places of the choices that end up ticked."""
    boxes = [Choice(_fitted(title), place, checked=checked) for place, (title, checked) in enumerate(choices)]
    return set(questionary.checkbox(question, boxes, instruction="(space: one, a: all, Enter: done)").unsafe_ask())


def type_in(question: str, default: str = "") -> str:
    return str(questionary.text(question, default).unsafe_ask()).strip()


def read_through(text: str) -> None:
    text = printable(text).rstrip("\n")
    columns, rows = shutil.get_terminal_size()
    if sum(len(line) // columns + 1 for line in text.split("\n")) < rows - 6:
        click.echo(f"\n{text}\n")
    else:
        click.echo_via_pager(text)
