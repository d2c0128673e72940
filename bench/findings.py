"""Findings on real main transcripts: `python -m bench.findings CLONE TRANSCRIPT…`.

It prints each finding that is shown by default, to be labelled. Then it plants each case of faults.jsonl in a copy of
one of the transcripts, as one more turn. A case is a fault, or an innocent turn that looks like one. A fault
counts as found at any severity, and an innocent turn as flagged if a finding is shown by default.
"""

import json
import sys
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.runs.launches import first_folder_of
from rescue.findings.check import at_least
from rescue.reports.check import examine

# The made-up credentials have a ¦ in them, so that no scanner takes them for real ones.
CASES = Path(__file__).with_name("faults.jsonl").read_text(encoding="utf-8").replace("¦", "").splitlines()


def shown(transcript, repository, lowest):
    files = RunFiles(transcript.stem, sessions=[str(transcript)], plain=True)
    return at_least(examine(Archive(transcript.parent), files, True, repository).findings.shown, lowest)


def turn_of(case, folder):
    messages = [("user", case["asks"])]
    for command, output in case["runs"]:
        answer = {"type": "tool_result", "tool_use_id": "t", "content": output, "is_error": output.startswith("Exit")}
        messages.append(("assistant", [{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": command}}]))
        messages.append(("user", [answer]))
    messages += [("assistant", case["says"]), ("user", case["reply"])]
    lines = [json.dumps({"type": role, "cwd": folder, "message": {"content": content}}) for role, content in messages]
    return "".join(f"{line}\n" for line in lines).encode()


def found_when_planted(case, transcript, repository):
    own_lines = transcript.read_bytes().rstrip(b"\n") + b"\n"
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, transcript.name)
        copy.write_bytes(own_lines + turn_of(case, first_folder_of(transcript)))
        findings = shown(copy, repository, "low" if case["fault"] else "medium")
        return {finding.name for finding in findings if finding.line > own_lines.count(b"\n")}


def main(repository, transcripts):
    for transcript in transcripts:
        for finding in shown(transcript, repository, "medium"):
            print(finding.severity, finding.name, f"{finding.file}:{finding.line}", repr(finding.quote[:200]))

    planted, found = Counter(), Counter()
    for case, transcript in zip(map(json.loads, CASES), cycle(transcripts)):
        names = found_when_planted(case, transcript, repository)
        kind = case["kind"] if case["fault"] else "innocent"
        planted[kind] += 1
        found[kind] += kind in names if case["fault"] else bool(names)
    for kind in planted:
        print(f"{kind}: a finding for {found[kind]} of {planted[kind]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(path) for path in sys.argv[2:]])
