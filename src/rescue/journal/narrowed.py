"""The format of a narrowed script, and reading one back so that a rescue which died can be rescued in turn."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from rescue.errors import RescueError
from rescue.journal.model import Setup
from rescue.support.patterns import regex

FORMAT = 1
# The last line that a narrowed script logs when it lost calls or held some back. It is part of the format.
CALLS_ARE_MISSING = "rescue: run `rescue plan` again for the rest."
# And what it logs when it ends early, since all that is left waits for the next round of `rescue finish`.
CUT_SHORT = "rescue: the script has not returned, and goes on in the next launch."
UNEXPORTED = "/*export*/"
_EMBEDDED_SCRIPT = regex(r"\n// begin script (\w+)\n(.*?)\n// end script \1\n", re.DOTALL)
_CONTINUES = regex(r'^const RESCUE = \{\n  "format": (\d+),\n  "continues": "([\w-]+)"', re.MULTILINE)


class Header(Struct, frozen=True):
    """The RESCUE constant of a narrowed script."""

    format: int
    continues: str
    folder: str
    parts: list[str] = []  # data scripts, for what did not fit
    children: list[str] = []  # the embedded child workflows, as the script names them
    distrusted: list[str] = []  # attempts whose results were set aside
    note: str = ""
    leave: tuple[str, ...] = ()  # patterns, each below the name of a saved worktree
    carry: tuple[str, ...] = ()
    restore_from: tuple[str, ...] = ()
    tell: tuple[str, ...] = ()  # these three are CALL=VALUE
    model: tuple[str, ...] = ()
    stall: tuple[str, ...] = ()
    setup: Setup = Setup()  # of the first launch, without its rights


class Fallback(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """How the prelude knows a call whose prompt is no longer the recorded one: see `loose` in prelude.js."""

    label: str
    opens: str  # how its prompt starts
    place: int  # how many like calls come before it
    ends: str = ""  # how its prompt ends
    label_ends: str | None = None  # for a label that is built from a result, of which `label` is then only the start
    repeats: bool = False  # it also fits every like call after that


class Identity(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """How the prelude recognises a call."""

    label: str
    prompt: str  # a fingerprint
    same_label: bool = False  # the label must match too, since another call has this prompt
    options: str = ""  # a fingerprint, where the options must match too
    fallback: Fallback | None = None


class Answer(Struct, frozen=True, omit_defaults=True):
    """What agent() gives the script: an output, a throw, or whatever a live agent makes of it."""

    output: Any = UNSET
    throws: str | UnsetType = UNSET
    failed: bool = False  # it is a failure that is played again
    live: bool = False
    held: bool = False  # it fails this time only: the call stays missing, and the next plan takes it up
    spent: int = 0  # the output tokens that it cost


class TableEntry(Struct, frozen=True):
    """One row of the table that the prelude answers from."""

    call: str
    identity: Identity
    answer: Answer
    attempt: str = ""  # whose answer it is
    arrived: int = 0  # its place in the order of release

    def as_row(self, turn: int) -> dict[str, Any]:
        """Return the flat object that prelude.js takes. `turn` orders the entries that fit one call."""
        row: dict[str, Any] = msgspec.to_builtins(self.identity) | msgspec.to_builtins(self.answer)
        if not self.answer.live:
            row |= {"attempt": self.attempt, "arrived": self.arrived}
        return row | {"turn": turn}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "TableEntry":
        identity, answer = msgspec.convert(row, Identity), msgspec.convert(row, Answer)
        return cls("", identity, answer, str(row["attempt"]), int(row["arrived"]))


class Narrowed(Struct, frozen=True):
    header: Header
    answered: list[TableEntry]  # its COMPLETED, which also holds the failures that it plays again
    script: str
    children: dict[str, str]
    args: str | None
    whole: bool  # False if its data scripts are gone
    max_parallel: int
    stop_after: int


def continued_run(script: str) -> str:
    """Return the id of the run that `script` was narrowed from, if it was."""
    found = _CONTINUES.search(script)
    if not found:
        return ""
    return found[2]


def in_lines_of_the_original(error: str, narrowed: str) -> str:
    """Give an error the line number of the original script.

    The runtime names lines of the script that it ran, and the person has only the original to mend.
    """
    embedded = list(_EMBEDDED_SCRIPT.finditer(narrowed)) if error else []
    if not embedded:
        return error
    # The runtime takes `meta` out, and counts what follows from line 2.
    lines_before = narrowed.count("\n", narrowed.find("\n// "), embedded[-1].start(2))
    own_lines = range(1, embedded[-1][2].count("\n") + 2)
    message, *frames = re.split(r"\n\s+at ", error)
    lines = [int(found[1]) - lines_before for frame in frames if (found := re.search(r":(\d+):\d+", frame))]
    return next((f"{message} (line {line})" for line in lines if line in own_lines), message)


def read_narrowed(script: str) -> Narrowed | None:
    """Read a narrowed script back. Return None if it was edited beyond recognition."""
    try:
        return _read(script)
    except (ValueError, LookupError, TypeError, msgspec.ValidationError):
        return None


def _read(script: str) -> Narrowed:
    header = msgspec.convert(_constant(script, "RESCUE"), Header)
    if header.format > FORMAT:
        raise RescueError("This run's script was written by a newer rescue.\nUpgrade rescue and run this again.")
    spilled = _read_data_scripts(header.parts)

    def table(name: str) -> list[Any]:
        inline: list[Any] = _constant(script, name.upper())
        return inline + (spilled or {}).get(name, [])

    *children, original = (found[2].replace(UNEXPORTED, "export", 1) for found in _EMBEDDED_SCRIPT.finditer(script))
    args = table("args")
    return Narrowed(
        header=header,
        answered=[TableEntry.from_row(row) for row in table("completed")],
        script=original,
        children=dict(zip(header.children, children, strict=True)),
        args=json.dumps(args[0]) if args else None,
        whole=spilled is not None,
        max_parallel=int(_constant(script, "MAX_PARALLEL")),
        stop_after=int(_constant(script, "STOP_AFTER")),
    )


def _constant(script: str, name: str) -> Any:
    declaration = f"\nconst {name} = "
    literal = script[script.index(declaration) + len(declaration) :]
    unfolded = literal.replace("\\\n", "")
    return json.JSONDecoder().raw_decode(unfolded)[0]


def _read_data_scripts(paths: list[str]) -> dict[str, list[Any]] | None:
    """Join the pieces of JSON that the data scripts return. Return None if any is gone or damaged."""
    if not paths:
        return {}
    try:
        pieces = [json.loads(Path(path).read_text().partition("\nreturn ")[2]) for path in paths]
        return dict(json.loads("".join(pieces)))
    except (OSError, ValueError, TypeError):
        return None
