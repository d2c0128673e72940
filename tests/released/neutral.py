"""Take the runtime's own texts, and where this machine keeps its programs, out of a recording."""

import json
import os
import re
import shutil
import sys

from tests.drill.record import LEFT_OUT, transcript_line
from tests.released.stage import PLACEHOLDER

_LINKS = ("uuid", "parentUuid", "isSidechain")  # without which no conversation can be revived
_ENTERED = r'(Entered worktree)[^"]*'  # and the rest of that tool's answer
_FOLD = r"(?:\\\n|\\\\\\n)?"  # a generated script breaks a long string anywhere, also within a path


def make_neutral(folder, night):
    for outputs in list(folder.rglob("tool-results")):
        shutil.rmtree(outputs)
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".bundle":
            _rewrite(path, night)


def _rewrite(path, night):
    text = path.read_text()
    if path.suffix == ".jsonl" and path.name != "journal.jsonl":
        shorten = _output_line if path.name == "output.jsonl" else _transcript_line
        lines = [json.dumps(shorten(json.loads(line)), separators=(",", ":")) for line in text.splitlines()]
        text = "".join(f"{line}\n" for line in lines)
    text = re.sub(_ENTERED, rf"\1 {LEFT_OUT}", text)
    text = text.replace(night.program, f"{PLACEHOLDER}/bin/claude")
    text = text.replace(os.path.dirname(sys.executable), f"{PLACEHOLDER}/bin")
    root = str(night.world.root)
    path.write_text(re.sub(_FOLD.join(map(re.escape, root)), root, text))


def _transcript_line(line):
    if line["type"].startswith("rescue-"):
        return line
    if line["type"] not in ("user", "assistant"):
        return transcript_line(line)
    return transcript_line(line) | {name: line[name] for name in _LINKS if name in line}


def _output_line(event):
    kept = {name: event[name] for name in ("type", "subtype", "is_error", "result") if name in event}
    outcome = event.get("tool_use_result")
    if isinstance(outcome, dict) and "runId" in outcome:
        kept["tool_use_result"] = {"runId": outcome["runId"]}
    return kept
