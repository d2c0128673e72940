"""Read JSON that a killed program wrote and a copy may have re-encoded."""

import codecs
import io
import json
import math
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from rescue.support.lenient_json import fit

T = TypeVar("T")

MAX_LINE_BYTES = 64 * 2**20
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_NESTING = 200
_AT_ONCE_BYTES = 4 * 2**20
_SMALL_BUFFER_BYTES = 2**13
_LARGE_BUFFER_BYTES = 2**16
_TOO_LONG = b"(a line over the size limit)"
_LATEST_SECONDS = 1e11  # the year 5138: a larger number is in milliseconds


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise OSError(f"it is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB")
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n")


def text_or_empty(path: str | Path) -> str:
    try:
        return read_text(Path(path))
    except (OSError, ValueError):
        return ""


def read_lines(path: Path, last_bytes: int | None = None, only_some: bool = False) -> Iterator[bytes]:
    """Yield UTF-8 lines, up to the size the file had when it was opened.

    `last_bytes` skips to its end. `only_some` says that the caller will stop early, so that little is read ahead.
    """
    buffer_bytes = _SMALL_BUFFER_BYTES if last_bytes or only_some else _LARGE_BUFFER_BYTES
    with open(path, "rb", buffering=buffer_bytes) as file:
        size = os.fstat(file.fileno()).st_size
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        if encoding not in ("utf-8", "utf-8-sig"):
            with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
                yield from map(str.encode, iter(lambda: text.readline(MAX_LINE_BYTES), ""))
            return

        if last_bytes and size > last_bytes:
            file.seek(size - last_bytes)
            file.readline(last_bytes)  # the rest of the line that the jump landed in
        elif encoding == "utf-8-sig":
            file.seek(len(codecs.BOM_UTF8))
        remaining = size - file.tell()

        if not only_some and 0 < remaining <= min(_AT_ONCE_BYTES, MAX_LINE_BYTES):
            yield from io.BytesIO(file.read(remaining))
            return
        while remaining > 0:
            line = file.readline(MAX_LINE_BYTES)
            if not line:
                return
            remaining -= len(line)
            piece = line
            while len(piece) == MAX_LINE_BYTES and not piece.endswith(b"\n"):
                piece, line = file.readline(MAX_LINE_BYTES), _TOO_LONG
                remaining -= len(piece)
            yield line


def read_tail(path: str | Path, size: int) -> bytes:
    """Return at most the last `size` bytes of a file."""
    with open(path, "rb", buffering=0) as file:
        file.seek(max(os.fstat(file.fileno()).st_size - size, 0))
        return file.read(size)


def without_lone_surrogates(text: str) -> str:
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _finite_number(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(literal)
    return number


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        children: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                children += item.values()
            elif isinstance(item, list):
                children += item
        if not children:
            return False
        level = children
    return True


_EXACT_DECODER = json.JSONDecoder(parse_float=_finite_number, parse_constant=_finite_number)


def parse(text: str) -> Any:
    """Parse exactly what JavaScript wrote, lone surrogates included. Raise ValueError for anything else."""
    try:
        value = _EXACT_DECODER.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    could_be_too_deep = text.count("[") + text.count("{") > MAX_NESTING
    if could_be_too_deep and _is_too_deep(value):
        raise ValueError("nested too deeply")
    return value


def parse_line(raw: bytes) -> Any:
    """None if it is not JSON."""
    try:
        return parse(raw.decode("utf-8", "replace"))
    except ValueError:
        return None


def read_document(path: Path, shape: type[T]) -> T | None:
    try:
        return fit(parse(read_text(path)), shape)
    except (OSError, ValueError):
        return None


def moment(stamp: str | float | None) -> float | None:
    """Seconds since the epoch, from ISO 8601, seconds or milliseconds."""
    if not stamp:
        return None
    try:
        seconds = datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else float(stamp)
    except (ValueError, OverflowError):
        return None
    if seconds > _LATEST_SECONDS:
        seconds /= 1000
    if 0 < seconds < _LATEST_SECONDS:
        return seconds
    return None
