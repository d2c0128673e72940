"""What the fields of a structured result say about how the task went."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rescue.journal.transcripts.quotes import strings_in
from rescue.support.patterns import regex

_DONE_STATUSES = frozenset({"done", "success", "succeeded", "complete", "completed", "ok", "fixed"})
_GAVE_UP_STATUSES = frozenset({"blocked", "aborted", "abandoned", "incomplete", "gave_up"})
# testspassed, buildok
_PASS_FLAG = regex(r"(?:all)?(?:tests?|build)(?:pass\w*|ok|green)")
# blockers, failingtests
_FAILURE_FIELD = regex(r"blockers?|tests?fail\w*|fail\w*tests?")
# [], None, n/a
_NOTHING = regex(r"(?i)\W*(?:none|n/a|no|0|false|)\W*")


class _Field(NamedTuple):
    key: str  # as written
    value: Any


class Fields:
    """A result's top two levels, by plain names: `tests_passed` and `tests: {passed}` are both `testspassed`."""

    def __init__(self, result: Any) -> None:
        self._by_name: dict[str, _Field] = {}
        for outer in _fields_of(result):
            outer_name = _plain_name(outer.key)
            self._by_name[outer_name] = outer
            for inner in _fields_of(outer.value):
                self._by_name[outer_name + _plain_name(inner.key)] = inner

    def say_done(self) -> bool:
        for name in ("done", "success", "ok", "completed", "complete"):
            if name in self._by_name and self._by_name[name].value is True:
                return True
        return self._status().lower() in _DONE_STATUSES

    def quote_of_giving_up(self) -> str:
        status = self._status()
        return status if status.lower() in _GAVE_UP_STATUSES else ""

    def quote_of_passing(self) -> str:
        return self._pass_flag_set_to(True)

    def quote_of_failing(self) -> str:
        for name, field in self._by_name.items():
            if _FAILURE_FIELD.fullmatch(name) and not _NOTHING.fullmatch(str(field.value)):
                return f'"{field.key}"'
        return self._pass_flag_set_to(False)

    def _status(self) -> str:
        for name in ("status", "outcome", "state"):
            if name in self._by_name:
                return str(self._by_name[name].value)
        return ""

    def _pass_flag_set_to(self, value: bool) -> str:
        for name, field in self._by_name.items():
            if field.value is value and _PASS_FLAG.fullmatch(name):
                return f'"{field.key}"'
        return ""


def _fields_of(value: Any) -> list[_Field]:
    if not isinstance(value, dict):
        return []
    return [_Field(key, inner) for key, inner in value.items()]


def _plain_name(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def strings_in_fields(value: Any, field_name: re.Pattern[str]) -> Iterator[str]:
    """The strings under each key of this name, at any depth."""
    if isinstance(value, list):
        for element in value:
            yield from strings_in_fields(element, field_name)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if field_name.fullmatch(str(key)):
                yield from strings_in(inner)
            else:
                yield from strings_in_fields(inner, field_name)
