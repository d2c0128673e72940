"""One pass of a script in QuickJS, with no agents, under limits on time, memory and depth."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from operator import attrgetter
from typing import Any

import quickjs
from msgspec import Struct

from rescue.claude.transcripts.prompts import fingerprint
from rescue.journal.narrowed import TableEntry
from rescue.planner.replay import source
from rescue.planner.replay.trace import Ask, Trace
from rescue.support.patterns import regex

SECONDS = 10.0
MEMORY_BYTES = 512 * 2**20
STACK_BYTES = 2**20
MAX_CALLS = 2500  # the runtime stops a run at 1,000 agents, and a chain of rescues adds to that
MAX_PROMPT_CHARACTERS = 200_000_000
_MAX_IDLE_TURNS = 2000
# Scripts are evaluated this far down, which tells their stack frames from the sandbox's.
_FIRST_LINE = 1000
_SCRIPT_FRAME = regex(r":(\d{4,}:\d+)")  # "at <input>:1012:7"
_MISSING_GLOBALS = ("Intl", "Temporal")
_OTHER_STAND_INS = (1, 2, 3)  # in STAND_INS of sandbox.js
_OUT_OF_TIME = "it ran out of time"

ChildSource = Callable[[str, bool], str | None]  # from a child's reference, and whether that is a name, to its script
Identify = Callable[[Ask], str]  # which `prompt` of the table an ask should match


_BY_FINGERPRINT: Identify = attrgetter("fingerprint")


class _OverLimit(Exception):
    pass


class _DoesNotParse(Exception):
    pass


class Replayer(Struct, frozen=True):
    """A script and its input. Replaying it changes nothing, and the same table gives the same trace."""

    script: str
    args: str | None = None
    children: ChildSource = lambda _reference, _by_name: None
    spent: Mapping[int, int] = {}  # readings of `budget.spent()` that are known, by place

    def play(
        self, table: Sequence[TableEntry] = (), *, fill_gaps: bool = False, identify: Identify = _BY_FINGERPRINT
    ) -> Trace:
        """Play the script once.

        A call that `table` does not answer stays pending, or with `fill_gaps` gets a stand-in success.
        """
        return self._play(table, identify, fill_gaps, stand_ins=0)

    def play_variants(self, table: Sequence[TableEntry]) -> list[Trace]:
        """Fill the gaps with each of the other sets of stand-ins."""
        return [self._play(table, _BY_FINGERPRINT, True, stand_ins) for stand_ins in _OTHER_STAND_INS]

    def _play(self, table: Sequence[TableEntry], identify: Identify, fill_gaps: bool, stand_ins: int) -> Trace:
        rows = [entry.as_row(turn) | {"call": entry.call} for turn, entry in enumerate(table)]
        setup = {
            "completed": rows,
            "fillGaps": fill_gaps,
            "standIns": stand_ins,
            "args": self.args,
            "spent": self.spent,
        }
        return _Pass(self.children, identify).run(self.script, setup)

    def syntax_error(self) -> str:
        try:
            _Pass(self.children, _BY_FINGERPRINT).load(self.script)
        except _DoesNotParse as error:
            return str(error)
        return ""

    def meta(self) -> dict[str, Any]:
        meta = json.loads(Replayer(source.returning_meta(self.script)).play().result or "{}")
        if isinstance(meta, dict):
            return meta
        return {}


def matches(pattern: str, text: str) -> bool:
    """Return whether a JavaScript pattern, as in a schema, is found in the text.

    Raise ValueError if it cannot be tried.
    """
    context = quickjs.Context()
    context.set_time_limit(SECONDS / 2)
    try:
        return bool(context.eval(f"new RegExp({json.dumps(pattern)}, 'u').test({json.dumps(text)})"))
    except quickjs.JSException as error:
        raise ValueError(pattern) from error


@cache
def _sandbox_source() -> str:
    model = files(__package__).joinpath("sandbox.js").read_text(encoding="utf-8")
    return f"(() => {{ 'use strict'\n{source.prelude()}\n{model}\n}})()"


class _Pass:
    """The Python half of sandbox.js."""

    def __init__(self, children: ChildSource, identify: Identify) -> None:
        self.children = children
        self.identify = identify
        self.trace = Trace()
        self.prompt_characters = 0
        self.began = time.monotonic()
        self.context = quickjs.Context()
        self.context.set_memory_limit(MEMORY_BYTES)
        self.context.set_max_stack_size(STACK_BYTES)
        self.context.set_time_limit(SECONDS / 2)  # this covers one call into the engine, and check_time the rest
        self.entry_point = self.context.eval(_sandbox_source())

    def send(self, command: str, payload: Any = None, script: Any = None) -> Any:
        parsed = None if payload is None else self.context.parse_json(json.dumps(payload))
        return json.loads(self.entry_point(command, parsed, script))

    def load(self, script: str) -> Any:
        text = "'use strict';" + "\n" * (_FIRST_LINE - 1) + source.as_function(source.unexported(script))
        # The engine takes a C string of valid UTF-8, so NUL and lone surrogates go in as escapes.
        text = text.replace("\0", "\\0").encode("utf-8", "backslashreplace").decode()
        try:
            return self.context.eval(text)
        except quickjs.JSException as error:
            raise _DoesNotParse(_with_line_number(error)) from None

    def run(self, script: str, setup: dict[str, Any]) -> Trace:
        trace = self.trace
        try:
            self.send("start", setup, self.load(script))
            self.drive()
            self.note_ending(self.send("finish"))
        except _DoesNotParse as error:
            trace.how, trace.error = "syntax", str(error)
        except _OverLimit as error:
            trace.how, trace.error = "limit", str(error)
        except (quickjs.JSException, MemoryError, ValueError, TypeError, LookupError) as error:
            # The last three come from a script that replaced a built-in which the sandbox relies on.
            timed_out = time.monotonic() - self.began >= SECONDS / 2
            trace.how = "limit"
            trace.error = _OUT_OF_TIME if timed_out else _with_line_number(error)
        return trace

    def note_ending(self, ending: dict[str, Any]) -> None:
        trace = self.trace
        trace.how = ending["how"]
        if len(trace.asks) > MAX_CALLS and not trace.broken:
            trace.how = "runaway"
        trace.error = ending.get("error", "")
        trace.result = ending.get("result")
        trace.uses_timers = ending["usesTimers"]
        trace.reads_budget = ending["readsBudget"]
        trace.spent = ending["spent"]
        if trace.how == "threw" and (frame := _SCRIPT_FRAME.search(ending["stack"])):
            trace.error_line = _line_of(frame)
        trace.lacks = ending["lacks"]
        if trace.lacks in _MISSING_GLOBALS or (trace.lacks and trace.how == "threw"):
            trace.blame_the_engine()

    def drive(self) -> None:
        turn = 0
        idle_turns = 0  # in a row, on which only the script's own timers fired
        while idle_turns < _MAX_IDLE_TURNS and len(self.trace.asks) <= MAX_CALLS:
            while self.context.execute_pending_job():
                self.check_time()
            self.check_time()
            step = self.send("step")
            if self.serve(step, turn):
                continue
            if step["fired"] == "none":
                return
            turn += 1
            idle_turns = idle_turns + 1 if step["fired"] == "script" else 0

    def check_time(self) -> None:
        if time.monotonic() > self.began + SECONDS:
            raise _OverLimit(_OUT_OF_TIME)

    def serve(self, outbox: dict[str, list[Any]], turn: int) -> bool:
        """Answer what the script has asked for since the last time. False if it asked for nothing."""
        for index, call_id in outbox["matched"]:
            self.trace.asks[index].call = call_id
        for index in outbox["settled"]:
            self.trace.asks[index].settled = turn
        if outbox["asks"]:
            self.answer_asks(outbox["asks"][: MAX_CALLS + 1], turn)
        for reference, by_name in outbox["children"]:
            self.start_child(reference, by_name)
        return bool(outbox["asks"] or outbox["children"])

    def answer_asks(self, asked: list[list[str]], turn: int) -> None:
        asks = self.trace.asks
        first = len(asks)
        for prompt, label, phase, options, all_options, stack in asked:
            site = " ".join(_SCRIPT_FRAME.findall(stack))
            asks.append(Ask(len(asks), prompt, label, phase, options, all_options, site, turn, fingerprint(prompt)))
            self.prompt_characters += len(prompt)
        if self.prompt_characters > MAX_PROMPT_CHARACTERS:
            raise _OverLimit("its prompts are too large")
        self.send("answer", {"first": first, "identities": [self.identify(ask) for ask in asks[first:]]})

    def start_child(self, reference: str, by_name: bool) -> None:
        script = self.children(reference, by_name)
        if script is None:
            self.trace.missing_children.add(reference)
            self.send("child")
        else:
            self.send("child", None, self.load(script))


def _with_line_number(error: Exception) -> str:
    """Return the error's first line for a person to read, with the line of the script if it names one."""
    message = str(error).partition("\n")[0] or "out of memory"
    frame = _SCRIPT_FRAME.search(str(error))
    if not frame:
        return message
    return f"{message} (line {_line_of(frame)})"


def _line_of(frame: re.Match[str]) -> int:
    return int(frame[1].partition(":")[0]) - _FIRST_LINE
