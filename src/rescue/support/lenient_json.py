"""Fit parsed JSON to a Struct, though a new release of the runtime may have changed the type of a field."""

from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Raw

T = TypeVar("T")

_MISFIT = object()
_DOES_NOT_FIT = (msgspec.ValidationError, UnicodeEncodeError)  # the second for a lone surrogate in a key or a number


def fit(value: Any, shape: type[T]) -> T | None:
    """Fit parsed JSON to `shape`, leaving out each field whose type is not the one we know."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except _DOES_NOT_FIT:
        pass
    try:
        return msgspec.convert(without_misfits(value, shape, strict=False), shape, strict=False)
    except _DOES_NOT_FIT:
        return None


def without_misfits(value: Any, shape: type, strict: bool) -> Any:
    """`value` without the fields and list items of another type than `shape` says. None if it is a misfit itself.

    With `strict`, as in msgspec, "3" does not pass for a number.
    """
    kept = _fitting_part(value, shape, strict)
    return None if kept is _MISFIT else kept


def _fitting_part(value: Any, expected: Any, strict: bool) -> Any:
    if expected is Any or expected is Raw:
        return value
    for choice in get_args(expected) if isinstance(expected, UnionType) else (expected,):
        if isinstance(value, list) and get_origin(choice) is list:
            items = [_fitting_part(item, get_args(choice)[0], strict) for item in value]
            return [item for item in items if item is not _MISFIT]
        if isinstance(value, dict) and hasattr(choice, "__struct_fields__"):
            types = _field_types(choice)
            fields = {name: _fitting_part(value[name], types[name], strict) for name in types.keys() & value.keys()}
            return {name: part for name, part in fields.items() if part is not _MISFIT}
    try:
        msgspec.convert(value, expected, strict=strict)
    except _DOES_NOT_FIT:
        return _MISFIT
    return value


@cache  # msgspec evaluates the annotations anew each time
def _field_types(struct: Any) -> dict[str, Any]:
    """The type of each field, by the name that it has in JSON."""
    return {field.encode_name: field.type for field in msgspec.structs.fields(struct)}
