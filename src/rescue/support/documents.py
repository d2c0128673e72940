"""JSON that `rescue` writes and reads back. It uses `json`, since msgspec refuses the lone surrogates agents emit."""

import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def to_json(value: object, indent: int | None = 2) -> str:
    """The value as JSON in printable ASCII, so that nothing in it can act on a terminal."""
    text = json.dumps(msgspec.to_builtins(value, enc_hook=os.fspath), indent=indent)
    # DEL is the one control character that `json` leaves as it is.
    return text.replace("\x7f", "\\u007f")


def result_text(result: object) -> str:
    """An agent's or a script's result, for somebody to read."""
    if isinstance(result, str):
        return result
    return json.dumps(result, indent=2, ensure_ascii=False) + "\n"


def load(path: Path, shape: type[T]) -> T | None:
    """The file's content, or None when it is missing or is not of this shape."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), shape)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return None


def replace_file(path: Path, text: str) -> None:
    """Write the whole text or leave the file as it was."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
