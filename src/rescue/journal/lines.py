"""Read JSON that a killed program wrote and a copy may have re-encoded."""

import codecs
import io
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

MAX_LINE_BYTES = 64 * 2**20
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_NESTING = 200
_AT_ONCE_BYTES = 4 * 2**20
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TOO_LONG = b"(a line over the size limit)"


def _encoding(start: bytes) -> str:
    return "utf-16" if start.startswith(_UTF16_MARKS) else json.detect_encoding(start) if b"{" in start else "utf-8-sig"


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise OSError(f"it is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB")
    data = path.read_bytes()
    return data.decode(_encoding(data[:4]), "replace").replace("\r\n", "\n")


def read_lines(path: Path, last_bytes: int | None = None, only_some: bool = False) -> Iterator[bytes]:
    """Yield UTF-8 lines, up to the size the file had when it was opened.

    `last_bytes` skips to its end. `only_some` says that the caller will stop early, so that little is read ahead.
    """
    with open(path, "rb", buffering=2**13 if last_bytes or only_some else 2**16) as file:
        remaining = os.fstat(file.fileno()).st_size
        start = file.read(4)
        if not (encoding := _encoding(start)).startswith("utf-8"):
            file.seek(0)
            with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
                yield from (line.encode() for line in iter(lambda: text.readline(MAX_LINE_BYTES), ""))
            return
        if last_bytes and remaining > last_bytes:
            file.seek(remaining - last_bytes)
            remaining = last_bytes - len(file.readline(last_bytes))
        else:
            remaining -= file.seek(3 if start.startswith(codecs.BOM_UTF8) else 0)
        if not only_some and 0 < remaining <= min(_AT_ONCE_BYTES, MAX_LINE_BYTES):
            yield from file.readlines(remaining)
            return
        while remaining > 0 and (line := file.readline(MAX_LINE_BYTES)):
            remaining -= len(line)
            while len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                line = file.readline(MAX_LINE_BYTES)
                remaining -= len(line)
                if len(line) < MAX_LINE_BYTES or line.endswith(b"\n"):
                    line = _TOO_LONG
            yield line


def without_lone_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(literal)
    return number


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item if isinstance(item, list) else ())
        ]
        if not level:
            return False
    return True


_EXACT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def parse(text: str) -> Any:
    """Parse exactly what JavaScript wrote, lone surrogates included. Raise ValueError for anything else."""
    try:
        value = _EXACT.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if text.count("[") + text.count("{") > MAX_NESTING and _too_deep(value):
        raise ValueError("nested too deeply")
    return value


def fit(value: Any, shape: type[T]) -> T | None:
    """Fit parsed JSON to `shape`, leaving out each field whose type is not the one we know."""
    for _ in range(10_000):
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            if not drop_field(value, error):
                break
    return None


def drop_field(value: Any, error: msgspec.ValidationError) -> bool:
    """Remove the field that `error` complains of."""
    steps = [name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)]", str(error).partition("`$")[2])]
    with suppress(LookupError, TypeError):
        for step in steps[:-1]:
            value = value[step]
        del value[steps[-1]]
        return True
    return False


def read_document(path: Path, shape: type[T]) -> T | None:
    try:
        return fit(parse(read_text(path)), shape)
    except (OSError, ValueError):
        return None


def moment(stamp: str | float | None) -> float | None:
    """Seconds since the epoch, from ISO 8601, seconds or milliseconds."""
    try:
        seconds = datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else float(stamp or 0)
    except (ValueError, OverflowError):
        return None
    seconds = seconds / 1000 if seconds > 1e11 else seconds
    return seconds if 0 < seconds < 1e11 else None
