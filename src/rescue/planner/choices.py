"""What the user may decide, and how a CALL or a PATH on the command line is understood."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from rescue.errors import BadUsage
from rescue.journal.model import Call
from rescue.text import one_line, shell_word, some

Override = Literal["rerun", "keep", "skip"]
DEFAULT_MAX_PARALLEL = 16
DEFAULT_STOP_AFTER = 5


class Choices(Struct, frozen=True):
    rerun: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()
    carry: tuple[str, ...] = ()
    note: str = ""
    max_parallel: int | None = None
    stop_after: int | None = None

    def flags(self) -> list[str]:
        """The command-line words that make these choices again."""
        words = []
        for name in self.__struct_fields__:
            given = getattr(self, name)
            for value in given if isinstance(given, tuple) else () if given in (None, "") else (given,):
                words += ["--" + name.replace("_", "-"), shell_word(str(value))]
        return words


def select_calls(pattern: str, calls: Sequence[Call]) -> list[Call]:
    """A number comes first, then a label exactly as written, then a glob."""
    found = (
        [call for call in calls if str(call.number) == pattern.removeprefix("#")]
        or [call for call in calls if call.name == pattern]
        or [call for call in calls if fnmatchcase(call.name, pattern)]
    )
    if not found:
        raise BadUsage(
            f"No call of this run is {one_line(pattern)}. It has {some((call.name for call in calls), 6) or 'none'}.\n"
            "Give a label, a number or a glob; `rescue show` lists them."
        )
    return found


def overrides_for(choices: Choices, calls: Sequence[Call]) -> dict[str, Override]:
    overrides: dict[str, Override] = {}
    wanted: dict[Override, tuple[str, ...]] = {"rerun": choices.rerun, "keep": choices.keep, "skip": choices.skip}
    for override, patterns in wanted.items():
        for pattern in patterns:
            fitting = [call for call in select_calls(pattern, calls) if _applies(override, call)]
            if not fitting:
                why = (
                    "has no recorded result to keep" if override == "keep" else "completed, so there is no gap to skip"
                )
                raise BadUsage(f"--{override} {one_line(pattern)}: that call {why}.\nLeave the flag out.")
            for call in fitting:
                if overrides.setdefault(call.id, override) != override:
                    both = f"--{overrides[call.id]} and --{override}"
                    raise BadUsage(f"{one_line(call.name)} is named by both {both}.\nChoose one.")
    return overrides


def _applies(override: Override, call: Call) -> bool:
    if override == "keep":
        return call.completed or bool(call.standing and call.standing.journalled)
    return override == "rerun" or not call.completed


def names_path(patterns: Iterable[str], path: str, owner: str) -> bool:
    """A PATH is a file, a folder or a glob. `WORKTREE/path` narrows it to one agent's copy."""
    return any(
        it == pattern or it.startswith(pattern.rstrip("/") + "/") or fnmatchcase(it, pattern)
        for pattern in (pattern.removeprefix("./") for pattern in patterns)
        for it in (path, f"{owner}/{path}")
    )
