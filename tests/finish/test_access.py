"""The run's set-up is read once and kept, and `finish` grants no right that the run lacked."""

import json
import os
import subprocess
import sys

import pytest

from rescue.claude.setup.access import Access
from rescue.claude.setup.flags import Flag, as_words, parse_flags
from rescue.claude.setup.run_had import RunHad
from rescue.finish.access import command_line
from rescue.finish.model import Settings
from tests.support.runs import FakeRun, append
from tests.support.simulator import failing, play

WISH = "Open PRs as drafts,\nand leave setup.py alone"
SCRIPT = "return [await agent('a'), await agent('b')]"


def from_a_terminal(world, mode="acceptEdits"):
    run = FakeRun(world, SCRIPT)
    launch = [json.loads(line) for line in run.main.read_text().splitlines()]
    run.main.unlink()
    append(run.main, {"type": "user", "permissionMode": mode, "message": {"content": WISH}})
    append(run.main, launch[0] | {"requestedModel": "opus[1m]", "effort": "xhigh"})
    append(run.main, launch[1])
    append(run.main, {"type": "permission-mode", "permissionMode": "bypassPermissions"})  # after the launch
    relays(run.agent("a").hits_limit(), WISH)
    return run


def relays(agent, words):
    frame = "[Workflow harness — user request] header\n  " + words.replace("\n", "\n  ")
    rest = agent.transcript.read_text()
    agent.transcript.write_text(
        json.dumps(json.loads(rest.partition("\n")[0]) | {"message": {"content": frame}}) + "\n" + rest
    )


def test_the_request_reaches_every_agent_of_a_chain_and_outlives_the_first_run(world):
    run = from_a_terminal(world)
    plan = world.plan(run)
    assert plan["setup"] == {
        "model": "opus[1m]",
        "effort": "xhigh",
        "request": WISH,
        "mode": "acceptEdits",
        "folders": [],
    }
    assert "claude --model 'opus[1m]' --effort xhigh --permission-mode acceptEdits" in world.rescue("plan", "-y").stdout

    pasted = play(world, plan, failing("b", how="hits_limit"))
    relays(pasted.run.agents[0], "Run the Workflow tool with scriptPath narrowed.js")
    world.sh(f"rm -r {run.home}*")
    later = world.plan(pasted)
    last = play(world, later)

    for prompt in [*pasted.prompts, *last.prompts]:
        assert prompt.count("> Open PRs as drafts,\n> and leave setup.py alone") == 1 and "scriptPath" not in prompt
    assert (later["setup"]["model"], later["setup"]["mode"]) == ("opus[1m]", "")


def test_a_pack_keeps_the_request_and_grants_nothing(world):
    run = from_a_terminal(world)
    world.rescue("pack", run.id, "--out", world.root / "run.pack")
    setup = world.plan(world.root / "run.pack")["setup"]
    assert (setup["request"], setup["model"], setup["mode"]) == (WISH, "opus[1m]", "")


def access(mode="default", had=(), typed=(), as_before=False, default_mode="default"):
    return Access(RunHad(mode, "", parse_flags(had), True), parse_flags(typed), as_before, default_mode)


@pytest.mark.parametrize(
    ("then", "now", "without_consent", "as_before"),
    [
        ("acceptEdits", "default", "default", "acceptEdits"),
        ("default", "acceptEdits", "default", "default"),
        ("auto", "acceptEdits", "acceptEdits", "auto"),
        ("acceptEdits", "bypassPermissions", "acceptEdits", "acceptEdits"),
        ("dontAsk", "auto", "dontAsk", "dontAsk"),
        ("bypassPermissions", "default", "default", "default"),
        ("bypassPermissions", "bypassPermissions", "default", "default"),
        ("plan", "plan", "default", "default"),
        ("", "acceptEdits", "default", "default"),
    ],
)
def test_the_mode_is_the_narrower_without_consent_and_never_bypass(then, now, without_consent, as_before):
    assert [access(then, as_before=agreed, default_mode=now).mode for agreed in (False, True)] == [
        without_consent,
        as_before,
    ]
    assert access(then, typed=["--permission-mode=bypassPermissions"], default_mode=now).mode == "bypassPermissions"


def test_restrictions_are_always_kept_and_rights_need_consent():
    settings = json.dumps({"permissions": {"allow": ["Bash"], "deny": ["Read(./.env)"]}})
    had = ["--allowed-tools", "Bash(git *)", "Edit", "--disallowedTools=WebFetch", "--settings", settings]
    typed = ["--settings", '{"permissions": {"deny": ["Edit"]}}']
    plain, agreed = (access(had=had, typed=typed, as_before=as_before) for as_before in (False, True))

    assert as_words(plain.plain_flags) == ["--disallowedTools", "WebFetch"]
    assert plain.settings == {"permissions": {"deny": ["Read(./.env)", "Edit"]}}
    assert agreed.flags.values("--allowedTools") == ["Bash(git *)", "Edit"] and agreed.settings["permissions"][
        "allow"
    ] == ["Bash"]


def test_a_hint_keeps_the_flags_and_masks_inline_json():
    flags = ("--mcp-config", '{"key": "hunter2"}', "db.json", '--settings={"env": {"K": "hunter2"}}', "--bare")
    settings = Settings("claude", flags, command=("rescue", "finish", "--yes"))
    assert command_line(settings, Flag("--allowedTools", ("Bash(make:*)",)), without=("--bare",), as_before=True) == (
        "rescue finish --yes --as-before -- --mcp-config '[masked]' db.json --settings '[masked]' "
        "--allowedTools 'Bash(make:*)'"
    )


def test_the_plugin_notes_the_flags_in_private_and_no_screen_or_pack_has_their_secret(world):
    run = from_a_terminal(world)
    words = ["my secret prompt", "--allowedTools", "Bash", "--mcp-config", '{"key": "hunter2"}']
    with subprocess.Popen(
        [sys.executable, "-c", "input()", *words], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as claude:
        world.env["CLAUDE_PID"] = str(claude.pid)
        given = {"tool_name": "Workflow", "tool_response": {"runId": run.id}, "cwd": str(world.repo)}
        world.rescue("hook", "PostToolUse", stdin=json.dumps(given))

    state = world.root / "home/.local/state/rescue"
    (note,) = state.glob("sessions/*")
    assert os.stat(state).st_mode & 0o077 == 0 and "secret prompt" not in note.read_text()
    said = world.rescue("finish", "--dry-run", "--as-before", "--claude", "/bin/false").stdout
    assert "It will have: --allowedTools Bash --mcp-config '[masked]'" in said and "hunter2" not in said
    world.rescue("pack", run.id, "--out", world.root / "run.pack")
    assert "hunter2" not in world.sh(f"gzip -dc {world.root}/run.pack | tr -d '\\0'")
