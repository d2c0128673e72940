"""The terminal. Nothing is passed to rich as a plain string, since rich would read it as markup."""

import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from rescue.text import one_line, printable

_WIDEST = 110


class Screen:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        self.width = min(self.console.width, _WIDEST)
        self._blank = True

    def _print(self, text: Text) -> None:
        self.console.print(text, soft_wrap=True)
        self._blank = not text.plain

    def gap(self, always: bool = False) -> None:
        """A blank line, unless the last was one. A question writes past this class, so after one say `always`."""
        if always or not self._blank:
            self._print(Text())

    def heading(self, text: str, style: str = "bold") -> None:
        self.gap()
        self.line(text, style, indent=0)

    def line(self, text: str, style: str = "", indent: int = 2, mark: str = "") -> None:
        """Prose. It wraps between words only, so that paths and links stay whole."""
        first, rest = " " * indent + mark, " " * (indent + len(mark) + 2 * (indent > 0 and not mark))
        lines = [printable(text).replace("\n", " ")]
        if self.console.is_terminal:
            lines = textwrap.wrap(
                lines[0], max(self.width - len(rest), 20), break_long_words=False, break_on_hyphens=False
            )
        self._print(Text(first + f"\n{rest}".join(lines), style))

    def command(self, text: str, style: str = "cyan", indent: int = 2) -> None:
        """Never wrapped or shortened, so that it can be copied."""
        self._print(Text(" " * indent + printable(text), style))

    def block(self, text: str) -> None:
        self._print(Text(textwrap.indent(printable(text).rstrip("\n"), "  ")))

    def warning(self, text: str) -> None:
        self.line(text, "yellow", indent=0, mark="! ")

    def listing(self, lines: Iterable[str], limit: int, style: str = "", where: str = "") -> None:
        every = list(lines)
        shown = every if len(every) <= limit + 1 else every[:limit]
        for line in shown:
            self.line(line, style)
        if len(shown) < len(every):
            self.line(f"and {len(every) - limit} more{where}", "dim")

    def table(self, rows: Sequence[tuple[Sequence[str], str]], widest: int = 32) -> None:
        """Rows of cells, each with its style. The last column takes the room that is left."""
        cells = [[one_line(cell, widest) for cell in row[:-1]] for row, _ in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        room = max(self.width - sum(widths) - 2 * len(widths) - 2, 20) if self.console.is_terminal else 400
        for first, (row, style) in zip(cells, rows, strict=True):
            padded = [set_cell_size(cell, width) for cell, width in zip(first, widths, strict=True) if width]
            self._print(Text("  " + "  ".join([*padded, one_line(row[-1], room)]).rstrip(), style))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on stderr that leaves nothing behind."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with Console(stderr=True).status(Text("Reading the run")) as status:
        yield lambda message: status.update(Text(message))
