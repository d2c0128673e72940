"""`claude --resume` refuses an agent's own file, but takes a copy that looks like a main session's."""

import json
from pathlib import Path
from typing import Any

from rescue.journal.lines import parse_line, read_lines
from rescue.journal.model import Attempt


def write_resumable_copy(attempt: Attempt, target: Path) -> None:
    stand_ins: dict[str, Any] = {}  # for each line that is left out, the line before it
    with target.open("w", encoding="ascii") as copy:
        for path in attempt.transcripts:
            for line in map(parse_line, read_lines(Path(path))):
                if not isinstance(line, dict) or not isinstance(line.get("uuid"), str):
                    continue  # bookkeeping, or the line that the kill cut short
                parent = line.get("parentUuid")
                line["parentUuid"] = stand_ins.get(str(parent), parent)
                if line.get("isApiErrorMessage"):
                    stand_ins[line["uuid"]] = line["parentUuid"]
                    continue
                line["isSidechain"] = False
                line.pop("agentId", None)
                copy.write(json.dumps(line, separators=(",", ":")) + "\n")
