"""What the user may decide, and how a CALL or a PATH on the command line is understood."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from rescue.errors import BadUsage
from rescue.journal.model import Call
from rescue.journal.narrowed import Narrowed
from rescue.planner.narrowing.model import Override
from rescue.support.text import one_line, shell_word, some

DEFAULT_MAX_PARALLEL = 16
DEFAULT_STOP_AFTER = 5
CALL_FIELDS = ("rerun", "keep", "skip")
PAIR_FIELDS = ("tell", "model", "stall", "answer")
DECIDE_A_CALL = (*CALL_FIELDS, "answer")  # a call has at most one of these
# Of the choices in each group that are about one call or file, only the newest holds.
_RIVALS = (DECIDE_A_CALL, ("leave", "carry"), ("tell",), ("model",), ("stall",))


class Choices(Struct, frozen=True):
    rerun: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()
    carry: tuple[str, ...] = ()
    note: str = ""
    max_parallel: int | None = None
    stop_after: int | None = None
    restore_from: tuple[str, ...] = ()
    tell: tuple[str, ...] = ()  # these four are CALL=VALUE
    model: tuple[str, ...] = ()
    stall: tuple[str, ...] = ()
    answer: tuple[str, ...] = ()
    max_calls: int | None = None

    def flags(self) -> list[str]:
        """Return the command-line words that make these choices again."""
        words = []
        for name, given in asdict(self).items():
            if given in (None, ""):
                continue
            for value in given if isinstance(given, tuple) else [given]:
                words += ["--" + name.replace("_", "-"), shell_word(str(value))]
        return words


def call_in(pair: str) -> str:
    """Return the CALL of CALL=VALUE."""
    return pair.partition("=")[0]


def calls_named(pattern: str, calls: Sequence[Call]) -> list[Call]:
    """Return the calls that a CALL names: by number, or else by a label exactly as written, or else by a glob."""
    return (
        [call for call in calls if str(call.number) == pattern.removeprefix("#")]
        or [call for call in calls if call.name == pattern]
        or [call for call in calls if fnmatchcase(call.name, pattern)]
    )


def select_calls(pattern: str, calls: Sequence[Call]) -> list[Call]:
    found = calls_named(pattern, calls)
    if not found:
        raise BadUsage(
            f"No call of this run is {one_line(pattern)}. It has {some((call.name for call in calls), 6) or 'none'}.\n"
            "Give a label, a number or a glob; `rescue show` lists them."
        )
    return found


def overrides_for(choices: Choices, calls: Sequence[Call]) -> dict[str, Override]:
    """Return what --rerun, --keep and --skip ask for, by call id."""
    overrides: dict[str, Override] = {}
    wanted: dict[Override, tuple[str, ...]] = {"rerun": choices.rerun, "keep": choices.keep, "skip": choices.skip}
    for override, patterns in wanted.items():
        for pattern in patterns:
            for call in _calls_to_override(override, pattern, calls):
                if overrides.setdefault(call.id, override) != override:
                    both = f"--{overrides[call.id]} and --{override}"
                    raise BadUsage(f"{one_line(call.name)} is named by both {both}.\nChoose one.")
    return overrides


def _calls_to_override(override: Override, pattern: str, calls: Sequence[Call]) -> list[Call]:
    named = select_calls(pattern, calls)
    if override == "rerun":
        return named
    if override == "keep":
        fitting = [call for call in named if call.completed or (call.standing and call.standing.journalled)]
        why_not = "has no recorded result to keep"
    else:
        fitting = [call for call in named if not call.completed]
        why_not = "completed, so there is no gap to skip"
    if not fitting:
        raise BadUsage(f"--{override} {one_line(pattern)}: that call {why_not}.\nLeave the flag out.")
    return fitting


def names_path(patterns: Iterable[str], path: str, owner: str) -> bool:
    """Return whether any of the patterns names this file.

    A PATH is a file, a folder or a glob. `WORKTREE/path` narrows it to one agent's copy.
    """
    for pattern in patterns:
        pattern = pattern.removeprefix("./")
        as_folder = pattern.rstrip("/") + "/"
        for spelling in (path, f"{owner}/{path}"):
            if spelling == pattern or spelling.startswith(as_folder) or fnmatchcase(spelling, pattern):
                return True
    return False


def laid_over(new: Choices, earlier: Choices) -> Choices:
    """Return both sets of choices. Where they name the same call, file or setting, the new one wins."""
    both = asdict(earlier) | {name: value for name, value in asdict(new).items() if value not in (None, "", ())}
    for rivals in _RIVALS:
        replaced = {_subject(name, value) for name in rivals for value in getattr(new, name)}
        for name in rivals:
            kept = tuple(value for value in getattr(earlier, name) if _subject(name, value) not in replaced)
            both[name] = kept + getattr(new, name)
    return Choices(**both)


def _subject(field: str, value: str) -> str:
    """Return the CALL or the PATH that a choice is about."""
    if field in PAIR_FIELDS:
        return call_in(value)
    return value


def inherited_from(earlier: Narrowed | None) -> Choices:
    """Return what was chosen for the rescue that a run came from. Choices about calls come back through its table."""
    if not earlier:
        return Choices()
    in_header = {name: value for name, value in asdict(earlier.header).items() if name in Choices.__struct_fields__}
    return Choices(**in_header, max_parallel=earlier.max_parallel, stop_after=earlier.stop_after)


def with_calls_renamed(choices: Choices, rename: Callable[[str, str], str | None]) -> Choices:
    """Rename the calls that the choices name.

    `rename(flag, call)` gives each CALL its new spelling, or None to drop that choice.
    """
    renamed: dict[str, Any] = {}
    for field in CALL_FIELDS + PAIR_FIELDS:
        values = []
        for value in getattr(choices, field):
            pattern = _subject(field, value)
            if new := rename(f"--{field} {shell_word(one_line(value, 60))}", pattern):
                values.append(new + value.removeprefix(pattern))
        renamed[field] = tuple(dict.fromkeys(values))
    return replace(choices, **renamed)


def with_lasting_names(choices: Choices, calls: Sequence[Call], first_run: str) -> Choices:
    """Spell each choice so that a later plan understands it.

    Only the first run's calls keep their numbers through an edit or a relaunch, so the others go by name.
    """
    names = Counter(call.name for call in calls)

    def lasting(_flag: str, pattern: str) -> str:
        call = _numbered(pattern, calls)
        if not call or _was_in(call, first_run) or names[call.name] > 1:
            return pattern
        if "=" in call.name or call.name.lstrip("#").isdigit():
            return pattern
        return call.name

    def by_number(pair: str) -> str:
        """Name the call by its number if its label has an equals sign.

        A label such as n=1 would be taken for n, and so for the same call as n=2.
        """
        for call in calls:
            if "=" in call.name and pair.startswith(f"{call.name}=") and _was_in(call, first_run):
                return f"{call.number}{pair.removeprefix(call.name)}"
        return pair

    pairs = {field: tuple(map(by_number, getattr(choices, field))) for field in PAIR_FIELDS}
    return with_calls_renamed(replace(choices, **pairs), lasting)


def that_still_apply(earlier: Choices, calls: Sequence[Call], first_run: str) -> tuple[Choices, list[str]]:
    """Return the choices of an earlier plan whose calls can be told for sure, and the flags of the others."""
    lost = []

    def if_sure(flag: str, pattern: str) -> str | None:
        if pattern.removeprefix("#").isdigit():
            call = _numbered(pattern, calls)
            is_sure = _was_in(call, first_run) if call else any(other.name == pattern for other in calls)
        else:
            is_sure = any(call_in(call.name) == pattern or fnmatchcase(call.name, pattern) for call in calls)
        if is_sure:
            return pattern
        lost.append(flag)
        return None

    return with_calls_renamed(earlier, if_sure), lost


def _numbered(pattern: str, calls: Sequence[Call]) -> Call | None:
    return next((call for call in calls if str(call.number) == pattern.removeprefix("#")), None)


def _was_in(call: Call, run_id: str) -> bool:
    return any(attempt.run_id == run_id for attempt in call.attempts)
