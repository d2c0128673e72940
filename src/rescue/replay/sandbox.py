"""One pass of a script in QuickJS, with no agents, under limits on time, memory and depth."""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, Literal

import quickjs

from rescue.journal.prompts import KEYED_OPTIONS, fingerprint
from rescue.replay import source

SECONDS = 10.0
MEMORY_BYTES = 512 * 2**20
STACK_BYTES = 2**20
MAX_CALLS = 2500  # the runtime stops a run at 1,000 agents, and a chain of rescues adds to that
MAX_PROMPT_CHARACTERS = 200_000_000
_MAX_IDLE_TURNS = 2000
# Scripts are evaluated this far down, which tells their stack frames from the sandbox's.
_FIRST_LINE = 1000
_FRAME = re.compile(r":(\d{4,}:\d+)")

Entry = dict[str, Any]  # an item of COMPLETED, as prelude.js takes it
ChildSource = Callable[[str, bool], str | None]


@dataclass(slots=True)
class Ask:
    """One agent() call that the script made."""

    index: int
    prompt: str
    label: str
    phase: str
    options_text: str
    site: str  # where in the script, with its callers
    turn: int
    fingerprint: str
    call: str = ""  # the entry that answered it
    settled: int | None = None  # the turn on which it did

    @property
    def options(self) -> dict[str, Any]:
        given = zip(KEYED_OPTIONS, json.loads(self.options_text), strict=True)
        return {name: value for name, value in given if value is not None}


@dataclass
class Trace:
    asks: list[Ask] = field(default_factory=list)
    how: Literal["returned", "threw", "waiting", "runaway", "limit", "syntax"] = "waiting"
    error: str = ""
    result: str | None = None  # as JSON
    uses_timers: bool = False
    reads_budget: bool = False
    missing_children: set[str] = field(default_factory=set)

    @cached_property
    def reached(self) -> dict[str, Ask]:
        return {ask.call: ask for ask in self.asks if ask.call}

    @property
    def broken(self) -> bool:
        return self.how in ("limit", "syntax")


class _OverLimit(Exception):
    pass


@cache
def _sandbox_source() -> str:
    model = files(__package__).joinpath("sandbox.js").read_text(encoding="utf-8")
    return f"(() => {{ 'use strict'\n{source.prelude()}\n{model}\n}})()"


class _Pass:
    def __init__(self, children: ChildSource, identify: Callable[[Ask], str]) -> None:
        self.children, self.identify = children, identify
        self.trace = Trace()
        self.characters = 0
        self.deadline = time.monotonic() + SECONDS
        self.context = quickjs.Context()
        self.context.set_memory_limit(MEMORY_BYTES)
        self.context.set_max_stack_size(STACK_BYTES)
        self.context.set_time_limit(SECONDS / 2)
        self.entry_point = self.context.eval(_sandbox_source())

    def send(self, command: str, payload: Any = None, script: Any = None) -> Any:
        return json.loads(self.entry_point(command, json.dumps(payload), script))

    def load(self, script: str) -> Any:
        text = "'use strict';" + "\n" * (_FIRST_LINE - 1) + source.as_function(source.unexported(script))
        return self.context.eval(text.replace("\0", "\\0").encode("utf-8", "backslashreplace").decode())

    def run(self, script: str, setup: dict[str, Any]) -> Trace:
        trace = self.trace
        try:
            self.send("start", setup, self.load(script))
            self.drive()
            end = self.send("finish")
            trace.how = "runaway" if len(trace.asks) > MAX_CALLS else end["how"]
            trace.error, trace.result = end.get("error", ""), end.get("result")
            trace.uses_timers, trace.reads_budget = end["usesTimers"], end["readsBudget"]
            if trace.error in ("out of memory", "Maximum call stack size exceeded", "stack overflow", "null"):
                trace.how = "limit"
        except _OverLimit as error:
            trace.how, trace.error = "limit", str(error)
        except (quickjs.JSException, MemoryError, ValueError, TypeError, LookupError) as error:
            # The last three come from a script that replaced a built-in which the sandbox relies on.
            trace.how = "syntax" if str(error).startswith("SyntaxError") else "limit"
            trace.error = _explain(str(error))
        return trace

    def drive(self) -> None:
        turn = idle = 0
        while idle < _MAX_IDLE_TURNS and len(self.trace.asks) <= MAX_CALLS:
            while self.context.execute_pending_job():
                self.check_time()
            self.check_time()
            if not self.serve(self.send("collect"), turn):
                fired = self.send("turn")
                if fired == "none":
                    return
                turn, idle = turn + 1, idle + 1 if fired == "script" else 0

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise _OverLimit("it ran out of time")

    def serve(self, outbox: dict[str, list[Any]], turn: int) -> bool:
        asks, first = self.trace.asks, len(self.trace.asks)
        for index, call in outbox["matched"]:
            asks[index].call = call
        for index in outbox["settled"]:
            asks[index].settled = turn
        for prompt, label, phase, options, stack in outbox["asks"][: MAX_CALLS + 1]:
            site = " ".join(_FRAME.findall(stack))
            asks.append(Ask(len(asks), prompt, label, phase, options, site, turn, fingerprint(prompt)))
            self.characters += len(prompt)
        if self.characters > MAX_PROMPT_CHARACTERS:
            raise _OverLimit("its prompts are too large")
        if new := asks[first:]:
            self.send("answer", {"first": first, "identities": [self.identify(ask) for ask in new]})
        for reference, by_name in outbox["children"]:
            script = self.children(reference, by_name)
            if script is None:
                self.trace.missing_children.add(reference)
            self.send("child", None, None if script is None else self.load(script))
        return bool(new or outbox["children"])


def _explain(error: str) -> str:
    message = error.partition("\n")[0]
    if message.endswith("interrupted"):
        return "it ran out of time"
    found = _FRAME.search(error)
    return f"{message} (line {int(found[1].partition(':')[0]) - _FIRST_LINE})" if found else message or "out of memory"


@dataclass(frozen=True)
class Replayer:
    """A script and its input. Replaying it changes nothing, and the same table gives the same trace."""

    script: str
    args: str | None = None
    children: ChildSource = lambda _reference, _by_name: None

    def play(
        self,
        table: Sequence[Entry] = (),
        *,
        fill_gaps: bool = False,
        identify: Callable[[Ask], str] = lambda ask: ask.fingerprint,
    ) -> Trace:
        """A call that `table` does not answer stays pending, or with `fill_gaps` gets a stand-in success."""
        setup = {"completed": table, "fillGaps": fill_gaps, "args": self.args}
        return _Pass(self.children, identify).run(self.script, setup)

    def syntax_error(self) -> str:
        try:
            _Pass(self.children, lambda _: "").load(self.script)
        except quickjs.JSException as error:
            return _explain(str(error))
        return ""

    def meta(self) -> dict[str, Any]:
        meta = json.loads(Replayer(source.returning_meta(self.script)).play().result or "{}")
        return meta if isinstance(meta, dict) else {}
