"""What the fields of a structured result say about how the task went."""

import re
from collections.abc import Iterator
from typing import Any

from rescue.claude.transcripts.conversation import strings_in
from rescue.support.patterns import regex

_DONE_STATUSES = frozenset({"done", "success", "succeeded", "complete", "completed", "ok", "fixed"})
_GAVE_UP_STATUSES = frozenset({"blocked", "aborted", "abandoned", "incomplete", "gave_up"})
# testspassed, buildok
_PASS_FLAG = regex(r"(?:all)?(?:tests?|build)(?:pass\w*|ok|green)")
# blockers, failingtests
_FAILURE_FIELD = regex(r"blockers?|tests?fail\w*|fail\w*tests?")
# [], None, n/a
_NOTHING = regex(r"(?i)\W*(?:none|n/a|no|0|false|)\W*")


class Fields:
    """A result's top two levels, by plain names: `tests_passed` and `tests: {passed}` are both `testspassed`."""

    def __init__(self, result: Any) -> None:
        self._values: dict[str, Any] = {}
        self._quotes: dict[str, str] = {}  # each key as it was written
        for key, value in _fields_of(result).items():
            self._add(key, key, value)
            for inner_key, inner in _fields_of(value).items():
                self._add(key + inner_key, inner_key, inner)
        statuses = [self._values[name] for name in ("status", "outcome", "state") if name in self._values]
        self._status = str(statuses[0]) if statuses else ""

    def _add(self, path: str, key: str, value: Any) -> None:
        name = re.sub(r"[\W_]", "", path.lower())
        self._values[name], self._quotes[name] = value, f'"{key}"'

    def say_done(self) -> bool:
        is_flagged = any(self._values.get(name) is True for name in ("done", "success", "ok", "completed", "complete"))
        return is_flagged or self._status.lower() in _DONE_STATUSES

    def quote_of_giving_up(self) -> str:
        return self._status if self._status.lower() in _GAVE_UP_STATUSES else ""

    def quote_of_failing(self) -> str:
        for name, value in self._values.items():
            if _FAILURE_FIELD.fullmatch(name) and not _NOTHING.fullmatch(str(value)):
                return self._quotes[name]
        return self.quote_of_pass_flag(False)

    def quote_of_pass_flag(self, setting: bool) -> str:
        names = [name for name, value in self._values.items() if value is setting and _PASS_FLAG.fullmatch(name)]
        return self._quotes[names[0]] if names else ""


def _fields_of(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def strings_in_fields(value: Any, field_name: re.Pattern[str]) -> Iterator[str]:
    """Give the strings under each key of this name, at any depth."""
    if isinstance(value, list):
        for element in value:
            yield from strings_in_fields(element, field_name)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if field_name.fullmatch(str(key)):
                yield from strings_in(inner)
            else:
                yield from strings_in_fields(inner, field_name)
