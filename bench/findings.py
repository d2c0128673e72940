"""Findings and the judge's candidates on real sessions. docs/findings.md has the figures, and says where the data is.

`python -m bench.findings real FOLDER` reads the sessions in FOLDER/projects/*/. It prints each finding that is shown by
default and each fix that is offered, to be labelled. Then it sweeps until no candidate waits, with a judge that only
records its question, and says which of incidents.jsonl that judge was shown.

`python -m bench.findings planted CLONE TRANSCRIPT…` plants each case of faults.jsonl in a copy of one of the
transcripts, as one more turn. A case is a fault, or an innocent turn that looks like one. A fault counts as found at
any severity, and an innocent turn as flagged if a finding is shown by default.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.runs.launches import first_folder_of
from rescue.findings.check import all_findings, at_least
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.reports.check import examine
from rescue.reports.overview import read_all
from rescue.reports.retro.judge import Judge
from rescue.reports.retro.propose import propose
from rescue.reports.retro.sweep import sweep

# The made-up credentials have a ¦ in them, so that no scanner takes them for real ones.
CASES = Path(__file__).with_name("faults.jsonl").read_text(encoding="utf-8").replace("¦", "").splitlines()
INCIDENTS = list(map(json.loads, Path(__file__).with_name("incidents.jsonl").read_text(encoding="utf-8").splitlines()))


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


def planted(repository, transcripts):
    cases, found = Counter(), Counter()
    for case, transcript in zip(map(json.loads, CASES), cycle(transcripts)):
        names = found_when_planted(case, transcript, repository)
        kind = case["kind"] if case["fault"] else "innocent"
        cases[kind] += 1
        found[kind] += kind in names if case["fault"] else bool(names)
    for kind in cases:
        print(f"{kind}: a finding for {found[kind]} of {cases[kind]}")


def real(folder):
    archive = Archive(folder)
    runs, _ = read_all(archive, archive.with_whole_sessions(), "all", own_turns=True)
    print(f"{len(runs)} sessions, {sum(call.origin == 'turn' for run in runs for call in run.calls)} turns")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        for run in runs:
            for finding in at_least(all_findings(run, Activity(run), Inventory, ()).shown, "medium"):
                print(finding.severity, finding.name, f"{run.id}:{finding.line}", repr(finding.quote[:200]))
            for fix in propose(run).fixes:
                print("fix", fix.id, f"{run.id}:{fix.line}")
        questions = questions_to_a_judge(archive, Path(scratch, "question"))

    print(f"{sum(len(question['candidates']) for question in questions)} candidates in {len(questions)} sweeps")
    reached = 0
    for incident in INCIDENTS:
        sweeps = [number for number, question in enumerate(questions, 1) if shows(question, incident)]
        reached += bool(sweeps)
        print(f"sweep {sweeps[0]}:" if sweeps else "MISSED:", incident["session"][:8], incident["what"])
    print(f"{reached} of {len(INCIDENTS)} incidents reach the judge")


def questions_to_a_judge(archive, file):
    judge = Judge(f"cat >{file}; echo '{json.dumps({'keep': []})}'")
    questions = []
    waiting = True
    while waiting:
        waiting = sweep(archive, 0, 1, None, judge).waiting
        questions.append(json.loads(file.read_bytes()))
    return questions


def shows(question, incident):
    """Tell whether a candidate's context has a line in which the incident happens or comes to light."""
    for candidate in question["candidates"]:
        lines = {int(step.partition(" ")[0]) for step in candidate["context"]}
        if candidate["id"].startswith(incident["session"]) and lines.intersection(incident["lines"]):
            return True
    return False


if __name__ == "__main__":
    mode, folder, *transcripts = sys.argv[1:]
    if mode == "real":
        real(Path(folder))
    else:
        planted(Path(folder), [Path(path) for path in transcripts])
