"""A stand-in for Claude Code that starts in a moment, and can be told to misbehave.

It speaks as much of the real one as `rescue` uses, and asks the same scripted model on loopback as that does, so
one test can run on both. It shares no code with `rescue`. Without `--print` it stays open as in a terminal, but
has no screen and no dialog, takes each line of its input for a prompt, and does not pause at a limit.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

_PROGRAM = """#!{python}
import sys
sys.path.insert(0, {project!r})
from tests.support.stand_in.main import main
main()
"""
_SWITCHES = "switches.jsonl"
_STARTS = "starts.jsonl"


@dataclass(frozen=True)
class Switches:
    """How it misbehaves. What the model does wrong, and the limits that it meets, are the model's `mishap`."""

    version: str = "2.1.358"
    declines_copies: bool = False  # it starts every staged agent afresh, without a word
    label_field: str = "label"  # of the journal
    skips_hooks: bool = False
    loses_hook_program: str = ""  # "always", or only "for agents"
    has_no_background: bool = False  # it refuses --bg
    crashes: str = ""  # "at the start", "before the launch" or "after a step" of an agent


class StandIn:
    """The program in a folder of its own, with its switches and a log of its starts."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.program = self.folder / "claude"

    def install(self):
        self.folder.mkdir(exist_ok=True)
        self.program.write_text(_PROGRAM.format(python=sys.executable, project=str(Path(__file__).parents[3])))
        self.program.chmod(0o755)
        return self

    def misbehave(self, *, from_start=1, times=None, in_probes=True, **switches):
        """Set switches for `times` sessions, or for all, beginning with the `from_start`th from now.

        Without `in_probes`, a session that is only asked for its cost is neither affected nor counted.
        """
        Switches(**switches)
        counted = self.sessions if in_probes else self.launchers
        order = {"first": len(counted) + from_start, "times": times, "in_probes": in_probes, "switches": switches}
        self._append(_SWITCHES, order)

    def behave(self):
        (self.folder / _SWITCHES).unlink(missing_ok=True)

    def end_sessions(self):
        """End each session that is still open, as one in the background is."""
        import psutil

        for start in self.launchers:
            with suppress(psutil.Error):
                process = psutil.Process(start["pid"])
                if str(self.program) in process.cmdline():
                    process.terminate()
                    process.wait(30)

    @property
    def starts(self):
        """The `words`, `cwd`, `pid` and `kind` of each start: "command", "probe" or "session"."""
        return self._read(_STARTS)

    @property
    def sessions(self):
        return [start for start in self.starts if start["kind"] != "command"]

    @property
    def launchers(self):
        return [start for start in self.starts if start["kind"] == "session"]

    def note_start(self, kind):
        """Log this start of the program, and return its switches."""
        self._append(_STARTS, {"words": sys.argv[1:], "cwd": str(Path.cwd()), "pid": os.getpid(), "kind": kind})
        switches = Switches()
        for order in self._read(_SWITCHES):
            if kind != "session" and not order["in_probes"]:
                continue
            counted = self.sessions if order["in_probes"] else self.launchers
            since_the_first = len(counted) + (kind == "command") - order["first"]
            if 0 <= since_the_first < (order["times"] or sys.maxsize):
                switches = replace(switches, **order["switches"])
        return switches

    def _append(self, name, entry):
        with (self.folder / name).open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def _read(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
