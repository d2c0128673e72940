"""The data scripts, which hold the rows that do not fit into the narrowed script."""

import json
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from rescue.generator.literals import json_text

# A data script needs no approval but is refused above 512 KiB, and quoting can double its text.
PIECE_CHARACTERS = 240_000
_SCRIPT = "export const meta = {{ name: 'rescue-data', description: 'Recorded results' }}\nreturn {}\n"


class DataScripts(Mapping[str, str]):
    """The text of each, by path. Each returns one piece of the same JSON text.

    That text waits in a nameless file, since the dry run already holds three copies of every result.
    """

    def __init__(self, rows: dict[str, list[Any]], folder: str) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        size = self._file.write(json_text(rows).encode("ascii")) if rows else 0
        starts = range(0, size, PIECE_CHARACTERS)
        self._starts = {f"{folder}/{number}.js": start for number, start in enumerate(starts, 1)}

    def __getitem__(self, path: str) -> str:
        self._file.seek(self._starts[path])
        return _SCRIPT.format(json.dumps(self._file.read(PIECE_CHARACTERS).decode("ascii")))

    def __iter__(self) -> Iterator[str]:
        return iter(self._starts)

    def __len__(self) -> int:
        return len(self._starts)
