"""A run from a terminal is played twice under one set-up. The twin that is killed and finished must be the same run."""

import json
import sys
from dataclasses import dataclass, field

import pytest

from rescue.cli.demo import staging
from tests.drill.night import Night, says, usage_limit, uses
from tests.support.world import PROJECT, World

pytestmark = pytest.mark.drill

WISH = "open PRs as drafts, and leave setup.py alone"
ISOLATED = {"isolation": "worktree"}
MCP = json.dumps(
    {"mcpServers": {"db": {"command": sys.executable, "args": [str(PROJECT / "tests/support/mcp_server.py")]}}}
)
READER = "---\nname: reader\ndescription: Reads\ntools: Bash, Read\nmodel: haiku\n---\nYou are the careful reader.\n"


def bash(command):
    return "Bash", {"command": command}


def hook(event, command, matcher=""):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}


NO_TAGS = hook("PreToolUse", "grep -q 'git tag' && { echo 'No tags.' >&2; exit 2; }; true", "Bash")
NO_SECRETS = {"permissions": {"deny": ["Read(/.env)"]}}
SERVERS = json.dumps(json.loads(MCP)["mcpServers"])


@dataclass
class Setup:
    """Agents a and b each take a first step, and then the probes. In each, REPO and JOB are filled in."""

    flags: tuple = ("--allowedTools", "Bash")
    again: tuple = ("--allowedTools", "Bash")  # after `--`
    files: dict = field(default_factory=dict)  # never committed
    options: dict = field(default_factory=dict)
    first: tuple = bash("echo JOB >JOB.txt")
    probes: tuple = ()
    refused: tuple = ()  # of the probes
    plugin: bool = False


SETUPS = {
    "model": Setup(flags=("--model", "opus", "--effort", "xhigh", *Setup.flags)),
    "long context": Setup(flags=("--model", "claude-sonnet-4-5[1m]", *Setup.flags)),
    "gateway's alias": Setup(flags=("--model", "team-large", *Setup.flags), options=ISOLATED),
    "mode": Setup(
        flags=("--permission-mode", "acceptEdits"),
        again=(),
        first=("Read", {"file_path": "REPO/README.md"}),
        probes=(("Write", {"file_path": "REPO/JOB.txt", "content": "x"}),),
        refused=(False,),
    ),
    "flags that the plugin noted": Setup(
        flags=("--mcp-config", MCP, "--allowedTools", "Bash,mcp__db", "--disallowedTools", "Bash(git tag:*)"),
        again=(),
        plugin=True,
        probes=(("mcp__db__migrate", {}), bash("git tag JOB")),
        refused=(False, True),
    ),
    "own settings": Setup(
        flags=("--settings", json.dumps(NO_TAGS), *Setup.flags),
        again=("--settings", json.dumps(NO_TAGS), *Setup.flags),
        probes=(bash("git tag JOB"),),
        refused=(True,),
    ),
    "local settings and the worktree guard": Setup(
        files={".claude/settings.local.json": NO_TAGS | {"permissions": {"deny": ["Read(./.env)"]}}, ".env": "K=1"},
        options=ISOLATED,
        probes=(bash("cat REPO/.env"), bash("git tag JOB"), bash("git -C REPO branch JOB"), bash("cat JOB.txt")),
        refused=(True, True, True, False),
    ),
    "rules that start from a settings file": Setup(
        flags=("--settings", "ci.json", *Setup.flags),
        again=("--settings", "ci.json", *Setup.flags),
        files={"ci.json": NO_SECRETS, ".env": "K=1"},
        probes=(("Read", {"file_path": "REPO/.env"}),),
        refused=(True,),
    ),
    "the main checkout from a worktree": Setup(
        files={".claude/settings.json": NO_SECRETS, ".env": "K=1"},
        options=ISOLATED,
        probes=(bash("cat REPO/.env"), ("Read", {"file_path": "REPO/README.md"})),
        refused=(True, False),
    ),
    "no reading of hidden folders": Setup(
        files={".claude/settings.json": {"permissions": {"deny": ["Read(./.*/**)"]}}}
    ),
    "an agent type's own server": Setup(
        files={
            ".claude/agents/dba.md": f"---\nname: dba\ndescription: Migrates\nmcpServers: [{SERVERS}]\n---\nMigrate.\n"
        },
        flags=("--allowedTools", "mcp__db"),
        again=("--allowedTools", "mcp__db"),
        options={"agentType": "dba"},
        first=("mcp__db__migrate", {}),
    ),
    "options": Setup(
        options={"bashCommandClamp": ["Bash(echo:*)", "Bash(cat:*)"], "disallowedTools": ["Write"], "effort": "low"},
        first=bash("echo JOB"),
        probes=(bash("git push"), bash("cat README.md")),
        refused=(True, False),
    ),
    "agent type": Setup(files={".claude/agents/reader.md": READER}, options={"agentType": "reader", **ISOLATED}),
    "stop hook": Setup(
        files={".claude/settings.json": hook("Stop", "grep -q 'active\":true' || { echo 'Do more.' >&2; exit 2; }")}
    ),
    "large output": Setup(
        first=bash("touch JOB.txt; seq 100000"), options=ISOLATED, probes=("saved output",), refused=(False,)
    ),
    **{
        f"no hooks{name}": Setup(
            files={".claude/settings.json": {"disableAllHooks": True}},
            again=("--allowedTools", "Bash,Workflow"),
            options=options,
        )
        for name, options in {"": {}, " in a worktree": ISOLATED}.items()
    },
}


def play(root, setup, dies):
    world = World(root, staging.RECIPE, "widgets")
    night, seen, steps_taken = Night(world), {}, []
    for name, content in setup.files.items():
        (world.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (world.repo / name).write_text(content if isinstance(content, str) else json.dumps(content))
    if setup.plugin:
        night.install_the_plugin()

    def model(turn):
        if not turn.job:
            return None
        results = [block for block in turn.blocks if block["type"] == "tool_result"]
        steps = [setup.first, *setup.probes]
        if len(results) < len(steps):
            steps_taken.append((turn.job, len(results)))
            step = steps[len(results)]
            if step == "saved output":
                step = "Read", {"file_path": results[0]["content"].partition("saved to: ")[2].split()[0], "limit": 1}
            return uses(
                step[0], **json.loads(json.dumps(step[1]).replace("REPO", str(world.repo)).replace("JOB", turn.job))
            )
        seen[turn.job] = {
            "model": (turn.request["model"], turn.betas),
            "effort": turn.request.get("output_config"),
            "tools": turn.tools,
            "type": "careful reader" in json.dumps(turn.request["system"]),
            "request": WISH in turn.text,
            "cache for an hour": '"ttl": "1h"' in turn.text,
            "refused": tuple(bool(result.get("is_error")) for result in results[1:]),
        }
        return says(f"{turn.job} done")

    script = "const a = await agent('JOB a', O)\nreturn [a, a && await agent('JOB b', O)]".replace(
        ", O", f", {json.dumps(setup.options)}"
    )
    try:
        if dies:
            limit = lambda turn: usage_limit(3600) if turn.job and turn.used else model(turn)  # noqa: E731
            night.dies_in_a_terminal(script, limit, *setup.flags, request=f"Run it, and {WISH}.")
            night.mishap = model
            result = night.finish_with("--as-before", "--", *setup.again)["result"]
        else:
            night.mishap = model
            terminal = night.in_a_terminal(script, *setup.flags, request=f"Run it, and {WISH}.")
            terminal.wait_until(lambda: night.record)
            terminal.close()
            result = night.record["result"]
    finally:
        night.close()
    return seen | {"result": result, "steps": steps_taken}


@pytest.mark.parametrize("name", SETUPS)
def test_the_finished_run_is_the_same_run(tmp_path, name):
    left_alone = play(tmp_path.resolve() / "alone", SETUPS[name], dies=False)
    assert left_alone["result"] == ["a done", "b done"]
    assert left_alone["a"]["request"] and left_alone["a"]["refused"] == SETUPS[name].refused

    assert play(tmp_path.resolve() / "killed", SETUPS[name], dies=True) == left_alone
