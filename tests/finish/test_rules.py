"""An agent is stopped for a refusal that the rescue caused, and for no other."""

import json
from pathlib import Path

import pytest

from rescue import recover
from rescue.claude import markers
from rescue.claude.launch.refusals import reason_to_stop
from rescue.claude.setup.session_notes import note_of_launch, write_note
from rescue.finish.access import access_for
from rescue.finish.model import Settings
from rescue.finish.rules import proposed_rules, refusal_rules
from tests.finish.test_access import WISH, relays
from tests.support.runs import FakeRun, append

HEADLESS, TERMINAL = "sdk-cli", "cli"
ASKS, DENIED = {"toolDenialKind": "user-rejected"}, {"toolDenialKind": "permission-rule"}
NEVER_ASKS = {"permissionDecision": {"reasonCode": "mode:dontAsk"}}
BLOCKED, OUT = {"toolDenialKind": "automode-blocked"}, {"toolDenialKind": "automode-unavailable"}


class Rescue:
    """A killed run whose agent had run `ran`, and the rescue of it."""

    def __init__(self, world, entrypoint, *, had=None, ran=(), mode="default", before=(), after=()):
        self.world = world
        self.run = FakeRun(world, "return agent('a')")
        call, result = map(json.loads, self.run.main.read_text().splitlines())
        self.run.main.unlink()
        prompt = {"type": "user", "permissionMode": mode, "entrypoint": entrypoint, "message": {"content": "Go"}}
        for line in (prompt, *before, call | {"requestedModel": "opus"}, result, *after):
            append(self.run.main, line)
        agent = self.run.agent("a")
        for command in ran:
            agent.claims_to_run(command)
        agent.hits_limit()
        if entrypoint == TERMINAL:
            relays(agent, WISH)
        if had is not None:
            write_note(self.run.id, note_of_launch(had, str(world.repo), mode))
        self.case = recover.open_case(self.run.id, recover.Options(repo=world.repo, only_looking=True))

    def access(self, *flags, **settings):
        return access_for(self.case, Settings("claude", flags, **settings))

    def meets(self, target, refusal, *flags, tool="Bash", output="Refused", host="launcher", **settings):
        """Return the marker with which the hook stops an agent that gets this result."""
        access = self.access(*flags, **settings)
        transcript = self.world.root / "launcher/subagents/workflows/wf_new/agent-a1.jsonl"
        transcript.parent.mkdir(parents=True, exist_ok=True)
        line = {"type": "user", "message": {"content": [{"tool_use_id": "t1"}]}} | refusal
        transcript.write_text(json.dumps(line, separators=(",", ":")) + "\n")
        tool_input = {"command" if tool == "Bash" else "file_path": target}
        given = {
            "transcript_path": str(self.world.root / "launcher.jsonl"),
            "agent_id": "a1",
            "permission_mode": access.mode,
            "tool_calls": [{"tool_name": tool, "tool_input": tool_input, "tool_use_id": "t1", "tool_response": output}],
        }
        return reason_to_stop(given, json.loads(json.dumps(refusal_rules(self.case, access, host))))


@pytest.fixture(autouse=True)
def in_the_world(world, monkeypatch):
    for name in ("HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, world.env[name])


@pytest.mark.parametrize(
    "had", [None, ["--allowedTools", "Bash(git status:*),Bash(git add:*)"]], ids=["guessed", "noted"]
)
@pytest.mark.parametrize(
    ("tool", "target", "is_stopped"),
    [
        pytest.param("Bash", "git push", False, id="another verb of a program that it ran"),
        pytest.param("Read", "/etc/ssl/openssl.cnf", False, id="a file outside the project"),
        pytest.param("Write", "notes.txt", False, id="a tool that it never had"),
        pytest.param("Bash", "git add b.txt", True, id="the like of what it ran"),
    ],
)
def test_after_a_headless_run_only_a_right_that_it_had_stops_an_agent(world, had, tool, target, is_stopped):
    rescue = Rescue(world, HEADLESS, had=had, ran=["git status", "git add a.txt"])
    assert bool(rescue.meets(target, ASKS, tool=tool)) == is_stopped


def test_a_command_that_the_run_could_have_run_only_in_part_is_the_agents_own_business(world):
    rescue = Rescue(world, HEADLESS, had=["--allowedTools", "Bash(make:*)"], ran=["make"])
    assert rescue.meets("make && git push", ASKS) == ""


@pytest.mark.parametrize(
    ("had", "mode", "tool", "target"),
    [
        pytest.param(["--allowedTools", "Bash(*)"], "default", "Bash", "git push", id="a rule"),
        pytest.param(["--add-dir", "/srv/data"], "default", "Read", "/srv/data/a.csv", id="a folder"),
        pytest.param([], "acceptEdits", "Write", "a.txt", id="accepting edits"),
        pytest.param([], "bypassPermissions", "Bash", "git push", id="bypass"),
    ],
)
def test_a_right_that_is_withheld_stops_an_agent(world, had, mode, tool, target):
    rescue = Rescue(world, HEADLESS, had=had, mode=mode)
    assert rescue.meets(target, ASKS, tool=tool) == f"{markers.LACKED_TOOL}permission to use {tool}"


def test_what_a_person_would_have_been_asked_stops_an_agent(world):
    assert Rescue(world, TERMINAL).meets("git push", ASKS).startswith(markers.LACKED_TOOL)


@pytest.mark.parametrize(
    ("refusal", "host"),
    [
        pytest.param(DENIED, "launcher", id="a rule"),
        pytest.param(ASKS, "reopened", id="the person, in the background"),
        pytest.param(ASKS, "asked", id="the person, in their terminal"),
        pytest.param(NEVER_ASKS, "asked", id="the mode of their open conversation"),
        pytest.param({}, "launcher", id="output that only looks like a refusal"),
    ],
)
def test_a_refusal_by_the_person_or_their_rules_stops_nobody(world, refusal, host):
    rescue = Rescue(world, TERMINAL, ran=["git push"])
    assert rescue.meets("git push", refusal, host=host, output="This command requires approval") == ""


@pytest.mark.parametrize(
    ("command", "is_stopped"),
    [
        pytest.param(".venv/bin/pytest", False, id="made by the agents"),
        pytest.param("never-ran", False, id="never there"),
        pytest.param("deployer", True, id="gone from this machine"),
    ],
)
def test_only_a_program_that_has_gone_from_the_machine_stops_an_agent(world, command, is_stopped):
    rescue = Rescue(world, HEADLESS, ran=[".venv/bin/pytest", "deployer"])
    output = f"Exit code 127\nbash: line 1: {command}: No such file or directory"
    assert bool(rescue.meets(command, {}, output=output)) == is_stopped


@pytest.mark.parametrize("host", ["launcher", "reopened", "woken", "asked"])
def test_a_classifier_that_is_out_is_an_outage_in_every_host(world, host):
    rescue = Rescue(world, TERMINAL, mode="auto")
    assert rescue.meets("make", OUT, host=host, as_before=True) == markers.CLASSIFIER_IS_OUT


@pytest.mark.parametrize(
    ("entrypoint", "host", "command", "is_stopped"),
    [
        pytest.param(TERMINAL, "launcher", "npm publish", True, id="it lacks the person's words"),
        pytest.param(TERMINAL, "woken", "npm publish", True, id="so does a woken conversation"),
        pytest.param(TERMINAL, "reopened", "npm publish", False, id="a reopened one has them"),
        pytest.param(HEADLESS, "launcher", "npm publish", False, id="a headless run never had them"),
        pytest.param(HEADLESS, "launcher", "git push origin b", True, id="it had allowed the like"),
    ],
)
def test_a_block_stops_an_agent_unless_the_run_would_have_met_it(world, entrypoint, host, command, is_stopped):
    rescue = Rescue(world, entrypoint, mode="auto", ran=["git push origin a"])
    assert bool(rescue.meets(command, BLOCKED, host=host, as_before=True)) == is_stopped


def test_what_is_proposed_is_narrow_and_not_yet_allowed(world):
    rescue = Rescue(world, TERMINAL, ran=["git -C sub commit -m x", "make all", "npm test"])
    access = rescue.access("--allowedTools", "Bash(make)", "Bash(npm *)")
    assert proposed_rules(rescue.case, access) == ["Bash(git -C sub commit:*)", "Bash(make:*)"]


def test_many_files_of_one_folder_get_one_rule(world):
    rescue = Rescue(world, TERMINAL, ran=["echo > /srv/a.log", *(f"echo > /srv/out/{n}.log" for n in range(30))])
    assert proposed_rules(rescue.case, rescue.access()) == ["Edit(//srv/a.log)", "Edit(//srv/out/**)"]


# What the main transcript records


def allows(*rules):
    return {"type": "attachment", "attachment": {"type": "command_permissions", "allowedTools": rules}}


def test_a_slash_commands_tools_are_granted_again_with_consent(world):
    rescue = Rescue(world, TERMINAL, before=[allows("Bash(make:*)")], after=[allows("Write")])
    assert rescue.access(as_before=True).allow_rules() == ["Bash(make:*)"]
    assert rescue.access().allow_rules() == []


def test_the_tools_of_an_earlier_turns_command_are_not(world):
    next_prompt = {"type": "user", "permissionMode": "default", "message": {"content": "Now ship it"}}
    rescue = Rescue(world, TERMINAL, before=[allows("Bash"), next_prompt])
    assert rescue.access(as_before=True).allow_rules() == []


@pytest.mark.parametrize(
    ("entrypoint", "mode"),
    [
        pytest.param(HEADLESS, "acceptEdits", id="by the same session"),
        pytest.param(TERMINAL, "default", id="by a resume in a terminal"),
    ],
)
def test_a_mode_that_is_recorded_after_the_launch(world, entrypoint, mode):
    later = {"type": "user", "permissionMode": "acceptEdits", "entrypoint": entrypoint, "message": {"content": "x"}}
    assert Rescue(world, HEADLESS, mode="", after=[later]).access(as_before=True).mode == mode


def test_the_sessions_type_and_payer_need_no_plugin(world):
    lines = [
        {"type": "agent-setting", "agentSetting": "boss"},
        {"type": "api-request-route", "provider": "customEndpoint", "credential": "key"},
    ]
    access = Rescue(world, TERMINAL, before=lines).access()
    assert access.session_type == "boss"
    assert access.had.payer.account == "an API key"


# The consent screen


def screen_of(rescue, *words, claude="/bin/false"):
    said = rescue.world.rescue("finish", rescue.run.id, "--dry-run", "--claude", claude, *words).stdout
    return " ".join(said.split())


def test_a_probe_that_failed_says_so(world):
    assert "Claude Code could not be checked: it ended with status 1" in screen_of(Rescue(world, TERMINAL))


def test_auto_modes_lack_of_the_persons_words_is_said_beforehand(world):
    rescue = Rescue(world, TERMINAL, mode="auto")
    assert "classifier will not have your words" in screen_of(rescue, "--as-before")
    assert "classifier" not in screen_of(rescue)


def test_a_bad_budget_is_refused_before_anything_else(world):
    run = Rescue(world, TERMINAL).run
    done = world.rescue("finish", run.id, "--yes", "--claude", "/bin/false", "--", "--max-budget-usd", "$5", status=2)
    assert "number of dollars" in done.stderr
    assert not Path(world.repo, ".claude/rescue").exists()
