"""Record fixtures/runs and the demo from the real runtime: `make fixtures`, or this module with NAME[-VERSION]….

Paths are made neutral. The runtime's own system prompts and tool texts are left out, and only their shape stays.
"""

import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from rescue.cli.demo import staging
from tests.drill import stories
from tests.drill.billing import Billing
from tests.drill.runtime import NEWEST, OLDER, OLDEST, Claude
from tests.support.world import PROJECT, World

RECORDINGS = {
    "thirteen": [NEWEST, OLDEST],
    "killed": [NEWEST, OLDER],
    "stalled": [NEWEST, OLDER],
    "doubtful": [NEWEST, OLDER],
    "threw": [NEWEST],
    "resumed": [OLDER],
    "subagents": [NEWEST, OLDER],
}
LEFT_OUT = "(left out)"
_LINE = "type agentId timestamp cwd sessionId version isMeta isApiErrorMessage error quotaLimits message toolUseResult"
_LINE += " apiErrorStatus permissionMode requestedModel effort toolDenialKind"
_USAGE = "input_tokens cache_creation_input_tokens cache_read_input_tokens output_tokens"
_RUNTIME_TEXTS = [
    (r"\A(\[Workflow harness — [\w ]+])[^\n]*", rf"\1 {LEFT_OUT}"),
    (r"(?s)(\n---\nYou are running in an isolated git worktree at \S+).*", rf"\1 {LEFT_OUT}"),
    (r"(?s)\A<task-notification>.*?(<task-id>.*?</task-id>).*?(<status>.*?</status>).*", r"<task-notification>\1\2"),
    (r"(?s)\A(Workflow launched|Async agent launched|File created successfully).*", rf"\1 {LEFT_OUT}"),
    (r"(?ms)^(Command [^\n]{0,200}?(?:background|timed out)).*", rf"\1 {LEFT_OUT}"),
    (r"(?s)\A.*(?:Subagent hand-back|<usage>|<system-reminder>|SendMessage).*", LEFT_OUT),
]


def _without_runtime_text(value):
    if isinstance(value, str):
        for pattern, replacement in _RUNTIME_TEXTS:
            value = re.sub(pattern, replacement, value)
        return value
    if isinstance(value, list):
        return [_without_runtime_text(item) for item in value]
    return {name: _without_runtime_text(it) for name, it in value.items()} if isinstance(value, dict) else value


def _only(value, names):
    return {name: item for name, item in value.items() if name in names.split()}


def transcript_line(line):
    if line["type"] not in ("user", "assistant"):
        return _only(line, "type")
    line = _only(line, _LINE)
    message = line["message"] = _only(line["message"], "id role model content usage stop_reason")
    if "usage" in message:
        message["usage"] = _only(message["usage"], _USAGE)
    if line.get("isMeta"):
        message["content"] = LEFT_OUT + " StructuredOutput" * ("StructuredOutput" in json.dumps(message))
    outcome = line.pop("toolUseResult", None)
    if isinstance(outcome, dict) and "status" in outcome:
        line["toolUseResult"] = _only(outcome, "status taskId runId scriptPath agentId")
    return _without_runtime_text(line)


def _neutral(path, project, root):
    text = path.read_text()
    if path.suffix == ".jsonl" and path.name != "journal.jsonl":
        lines = (transcript_line(json.loads(line)) for line in text.split("\n")[:-1])
        text = "".join(json.dumps(line, separators=(",", ":"), ensure_ascii=False) + "\n" for line in lines)
    text = text.replace(str(project), f"{staging.RECORDED_ROOT}/project").replace(str(root), staging.RECORDED_ROOT)
    assert root.name not in text and project.name not in text, path
    return text


def record(name, version):
    target = (
        staging.THIRTEEN if (name, version) == ("thirteen", NEWEST) else PROJECT / f"fixtures/runs/{name}-{version}"
    )
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder).resolve(), staging.RECIPE, "widgets")
        world.github  # noqa: B018 (starts the server that gh talks to)
        claude = Claude(world, version)
        claude.billing = Billing() if target == staging.THIRTEEN else None
        getattr(stories, name)(claude)
        claude.close()
        (project,) = {path.parent for path in world.config.glob(f"projects/*/{claude.session}.jsonl")}
        shutil.rmtree(target, ignore_errors=True)
        for path in project.rglob("*"):
            if path.suffix in (".jsonl", ".json", ".js") and "tool-results" not in path.parts:
                copy = target / "project" / path.relative_to(project)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(_neutral(path, project, world.root))
        facts = {
            "run": claude.session if name == "subagents" else claude.run_id,
            "ended": int(time.time()),
            "worktrees": sorted(path.name for path in world.repo.glob(".claude/worktrees/*")),
        }
        (target / "recording.json").write_text(json.dumps(facts, indent=1) + "\n")
    print(target.relative_to(PROJECT))


if __name__ == "__main__":
    for name in sys.argv[1:] or RECORDINGS:
        name, _, only_version = name.partition("-")
        for version in [only_version] if only_version else RECORDINGS[name]:
            record(name, version)
