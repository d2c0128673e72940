"""The terminal. rich is slow to import, so a command that prints JSON never loads it."""

import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rescue.support.text import one_line, printable

_WIDEST = 110
_NARROWEST = 20
_WIDEST_CELL_IN_A_PIPE = 400


class TableRow(NamedTuple):
    cells: Sequence[str]
    style: str = ""


class Screen:
    def __init__(self, stderr: bool = False) -> None:
        from rich.console import Console

        self.console = Console(highlight=False, markup=False, emoji=False, stderr=stderr)
        self.width = min(self.console.width, _WIDEST)
        self._last_line_was_blank = True

    def _print(self, text: str = "", style: str = "") -> None:
        self.console.print(text, style=style, soft_wrap=True)
        self._last_line_was_blank = not text

    def gap(self, always: bool = False) -> None:
        """Print a blank line, unless the last was one. After a question, which writes past this class, say `always`."""
        if always or not self._last_line_was_blank:
            self._print()

    def heading(self, text: str, style: str = "bold") -> None:
        self.gap()
        self.line(text, style, indent=0)

    def line(self, text: str, style: str = "", indent: int = 2, mark: str = "") -> None:
        """Print prose. It wraps between words only, so that paths and links stay whole."""
        margin = indent + len(mark)
        if indent and not mark:
            margin += 2  # a hanging indent shows where the next item starts
        text = printable(text).replace("\n", " ")
        if self.console.is_terminal:
            room = max(self.width - margin, _NARROWEST)
            lines = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
            text = f"\n{' ' * margin}".join(lines)
        self._print(" " * indent + mark + text, style)

    def command(self, text: str, style: str = "cyan", indent: int = 2) -> None:
        """Print a command or a path. It is never wrapped or shortened, so that it can be copied."""
        self._print(" " * indent + printable(text), style)

    def block(self, text: str) -> None:
        self._print(textwrap.indent(printable(text).rstrip("\n"), "  "))

    def warning(self, text: str) -> None:
        self.line(text, "yellow", indent=0, mark="! ")

    def listing(self, lines: Iterable[str], limit: int, style: str = "", where: str = "") -> None:
        shown = list(lines)
        is_cut = len(shown) > limit + 1  # "and 1 more" would take as much room as the line itself
        for line in shown[:limit] if is_cut else shown:
            self.line(line, style)
        if is_cut:
            self.line(f"and {len(shown) - limit} more{where}", "dim")

    def table(self, rows: Sequence[TableRow], widest: int = 32) -> None:
        """Print rows in columns. The last column takes the room that is left, and an empty one takes none."""
        from rich.cells import cell_len, set_cell_size

        leading_cells = []
        for row in rows:
            leading_cells.append([one_line(cell, widest) for cell in row.cells[:-1]])
        widths = [max(map(cell_len, column)) for column in zip(*leading_cells, strict=True)]
        room = self._room_after(widths)
        for row, leading in zip(rows, leading_cells, strict=True):
            cells = [set_cell_size(cell, width) for cell, width in zip(leading, widths, strict=True) if width]
            cells.append(one_line(row.cells[-1], room))
            self._print("  " + "  ".join(cells).rstrip(), row.style)

    def _room_after(self, column_widths: list[int]) -> int:
        if not self.console.is_terminal:
            return _WIDEST_CELL_IN_A_PIPE
        gaps = 2 * (len(column_widths) + 1)
        return max(self.width - sum(column_widths) - gaps, _NARROWEST)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Show a spinner on stderr that leaves nothing behind."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True).status("Reading the run") as status:
        yield status.update
