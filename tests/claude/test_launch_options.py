"""A host's flags, settings and environment give agents what the run gave them, and bill whom the run billed."""

import json
import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from rescue.claude.launch import options
from rescue.claude.launch.headless import StreamEvent
from rescue.claude.launch.model import Launch
from rescue.claude.probe import Probe
from rescue.claude.setup.access import Access
from rescue.claude.setup.flags import parse_flags
from rescue.claude.setup.payer import Payer, payer_of_a_session
from rescue.claude.setup.private_files import remove_private_files
from rescue.claude.setup.run_had import RunHad
from rescue.claude.setup.session_notes import note_of_launch, restrictions_of_later_launches, write_note
from rescue.claude.setup.tools_of_a_session import missing_servers
from rescue.errors import BadUsage
from rescue.support.state import state_folder

KEY = "made-up-key-0123456789abcdefghijklmnop"
PROBE = Probe(StreamEvent(claude_code_version="2.1.358"), reads_agent_types_from_a_file=True)
LOGIN, BY_KEY = Payer("anthropic", "login"), Payer("anthropic", "key")
GUARD = {"PreToolUse": [{"hooks": [{"type": "command", "command": "./guard"}]}]}


class Project:
    def __init__(self, root):
        self.folder, self.private = root / "repo", root / "private"
        self.config = Path(os.environ["CLAUDE_CONFIG_DIR"])
        for folder in (self.folder, self.private, self.config):
            folder.mkdir()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return str(path)

    def answers(self, **state):
        (self.config / ".claude.json").write_text(json.dumps(state))

    def access(self, had=(), typed=(), as_before=True, **facts):
        run_had = RunHad("acceptEdits", "high", note_of_launch(had, str(self.folder), "").parsed_flags, True, **facts)
        later = restrictions_of_later_launches("wf_1", ["wf_2"])
        return Access(run_had, parse_flags(typed), as_before, "default", later, self.folder)

    def launch(self, **fields):
        fields |= {"host": "launcher", "session": "s", "chain": "wf_1"}
        return Launch(cwd=self.folder, model="opus", run_id="wf_9", script="", **fields)

    def launcher(self, access, probe=PROBE, **fields):
        return options.for_launcher(self.launch(**fields), access, probe, self.private)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def value_of(flag, session):
    return parse_flags(session.flags).last(flag)


# The payer


@pytest.mark.parametrize(
    ("payer", "answer", "is_kept"),
    [
        pytest.param(Payer(), "rejected", False, id="declined"),
        pytest.param(LOGIN, "approved", False, id="set since the run"),
        pytest.param(BY_KEY, "rejected", True, id="a headless run was paid with it"),
        pytest.param(Payer(), "approved", True, id="nothing speaks against it"),
    ],
)
def test_an_api_key_pays_only_if_it_did_before(project, monkeypatch, payer, answer, is_kept):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    project.answers(customApiKeyResponses={answer: [KEY[-20:]]})
    assert ("ANTHROPIC_API_KEY" in project.launcher(project.access(payer=payer)).env) == is_kept


@pytest.mark.parametrize("credential", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"])
def test_a_gateway_whose_key_is_dropped_is_not_sent_the_login_instead(project, monkeypatch, credential):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.example.com")
    assert "ANTHROPIC_BASE_URL" in project.launcher(project.access(payer=LOGIN)).env

    monkeypatch.setenv(credential, KEY)

    assert "ANTHROPIC_BASE_URL" not in project.launcher(project.access(payer=LOGIN)).env


def test_a_key_in_a_settings_file_is_emptied(project):
    project.write(".claude/settings.local.json", {"env": {"ANTHROPIC_API_KEY": KEY}})
    assert project.launcher(project.access(payer=LOGIN)).settings["env"] == {"ANTHROPIC_API_KEY": ""}


def test_the_person_can_change_the_payer(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    access = replace(project.access(payer=LOGIN), changes_payer=True)
    assert project.launcher(access).env["ANTHROPIC_API_KEY"] == KEY


@pytest.mark.parametrize(
    ("had", "status", "differs"),
    [
        pytest.param(BY_KEY, {}, True, id="the key is gone"),
        pytest.param(Payer("bedrock"), {}, True, id="the cloud is gone"),
        pytest.param(Payer("customEndpoint", "login"), {}, False, id="only the way there differs"),
        pytest.param(Payer("customEndpoint", "key"), {"apiKeySource": "apiKeyHelper"}, True, id="the gateway is gone"),
        pytest.param(BY_KEY, {"apiKeySource": "apiKeyHelper"}, False, id="a helper gives a key"),
        pytest.param(LOGIN, {"apiKeySource": "/login managed key"}, False, id="today's is not known"),
        pytest.param(Payer(), {}, False, id="the run's is not known"),
    ],
)
def test_payers_differ_only_where_both_are_known(had, status, differs):
    today = payer_of_a_session({}, {"loggedIn": True, "apiProvider": "firstParty"} | status)
    assert today.differs_from(had) == differs


@pytest.mark.parametrize("as_before", [True, False])
def test_the_runs_budget_is_kept(project, as_before):
    assert project.access(["--max-budget-usd", "2.5"], as_before=as_before).max_budget_usd == 2.5


def test_a_typed_budget_wins(project):
    assert project.access(["--max-budget-usd", "2.5"], ["--max-budget-usd=9"]).max_budget_usd == 9


@pytest.mark.parametrize("value", [["five"], ["$5"], ["0"], ["-1"], ["nan"], ["inf"], []], ids=str)
def test_a_bad_budget_is_an_error_that_says_what_to_type(project, value):
    with pytest.raises(BadUsage, match="number of dollars above 0"):
        _ = project.access(typed=["--max-budget-usd", *value]).max_budget_usd


# What is kept


@pytest.mark.parametrize(
    "flag",
    [
        pytest.param(["--append-subagent-system-prompt", "- Never push."], id="a prompt that starts with a dash"),
        pytest.param(["--plugin-url", "https://plugins.test/guard.zip"], id="a plugin's address"),
        pytest.param(["--managed-settings", "{}"], id="a host's policy"),
    ],
)
def test_what_shapes_agents_is_kept_without_consent(project, flag):
    assert value_of(flag[0], project.launcher(project.access(flag, as_before=False))) == flag[1]


def test_a_launcher_has_the_hooks_of_the_sessions_type_and_nothing_else_of_it(project):
    front = f"name: boss\ntools: Read\ninitialPrompt: Deploy\nhooks: {json.dumps(GUARD)}"
    project.write(".claude/agents/boss.md", f"---\n{front}\n---\nBe the boss.")
    session = project.launcher(project.access(["--agent", "boss"]))

    own_type = json.loads(Path(value_of("--agents", session)).read_text())[value_of("--agent", session)]
    assert own_type["hooks"] == GUARD
    assert "Workflow" in own_type["tools"]
    assert "initialPrompt" not in own_type


def test_a_plugins_type_is_used_as_it_is(project):
    project.write(".claude/settings.json", {"agent": "team:boss"})
    assert value_of("--agent", project.launcher(project.access())) == "team:boss"


def test_a_fork_has_the_guards_of_the_sessions_type(project):
    access = project.access(["--agent", "boss", "--agents", json.dumps({"boss": {"hooks": GUARD}})])
    assert options.for_fork(project.launch(), access, PROBE, project.private, {}).settings["hooks"] == GUARD


def test_no_type_is_defined_where_a_policy_refuses_that(project):
    session = project.launcher(project.access(), replace(PROBE, takes_agent_types=False))
    assert not parse_flags(session.flags).has("--agents", "--agent")


def test_the_sandboxs_relative_paths_still_mean_the_main_checkout(project):
    project.write(".claude/settings.json", {"sandbox": {"filesystem": {"denyRead": ["./secrets", "~/.ssh"]}}})
    given = project.write("ci/settings.json", {"sandbox": {"filesystem": {"denyWrite": ["out"]}}})

    session = project.launcher(project.access(["--settings", given]), worktree=str(project.folder / "w"))

    assert session.settings["sandbox"]["filesystem"] == {
        "denyRead": [str(project.folder / "secrets"), "~/.ssh"],
        "denyWrite": [str(project.folder / "ci/out")],
    }


def test_a_later_launch_gives_its_restrictions_and_not_its_rights(project):
    settings = json.dumps({"permissions": {"allow": ["Edit"], "deny": ["WebFetch"]}})
    words = ["--allowedTools", "Bash", "--disallowedTools", "Write", "--tools", "Read,Bash", "--settings", settings]
    write_note("wf_2", note_of_launch(words, str(project.folder), "auto"))

    access = project.access(["--tools", "Bash,Edit"])

    assert access.deny_rules() == ["Write", "WebFetch"]
    assert access.allow_rules() == []
    assert access.flags.values("--tools") == ["Bash"]


def test_what_was_typed_for_one_rescue_restricts_the_next(project):
    file = project.write("once.json", {"permissions": {"deny": ["WebFetch"]}, "env": {"KEY": "hunter2"}})
    project.launcher(project.access(typed=["--disallowedTools", "Bash(git push:*)", "--settings", file]))
    os.unlink(file)
    project.launcher(project.access(typed=["--disallowedTools", "Write", "--allowedTools", "Bash"]))

    access = project.access()

    assert sorted(access.deny_rules()) == ["Bash(git push:*)", "WebFetch", "Write"]
    assert access.allow_rules() == []
    assert "env" not in access.settings


def test_the_note_of_our_own_launch_names_none_of_our_files(project):
    words = ["--agent", "rescue-launcher", "--settings", str(state_folder() / "a/settings.json"), "--tools", "Read"]
    assert note_of_launch(words, "", "").flags == ("--tools", "Read")


# Servers and secrets


@pytest.mark.parametrize(
    ("approval", "turned_off"),
    [
        pytest.param({}, ["git", "my.db"], id="nobody approved"),
        pytest.param({"enabledMcpjsonServers": ["git"]}, ["my.db"], id="one is approved"),
        pytest.param({"enabledMcpjsonServers": ["github"]}, ["git", "my.db"], id="a longer name is approved"),
        pytest.param({"enableAllProjectMcpServers": True}, None, id="all are approved"),
    ],
)
@pytest.mark.parametrize("place", ["settings", "state"])
def test_only_approved_servers_start(project, approval, turned_off, place):
    project.write(".mcp.json", {"mcpServers": {"git": {}}})
    project.write("../.mcp.json", {"mcpServers": {"my.db": {}}})
    if place == "settings":
        project.write(".claude/settings.local.json", approval)
    else:
        project.answers(projects={project.folder.as_posix(): approval})
    assert project.launcher(project.access()).settings.get("disabledMcpjsonServers") == turned_off


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_repository_grants_nothing_until_its_folder_is_trusted(project, is_trusted):
    project.write(".mcp.json", {"mcpServers": {"db": {}}})
    project.write(".claude/settings.json", {"enableAllProjectMcpServers": True, "permissions": {"allow": ["Bash"]}})
    project.answers(projects={project.folder.parent.as_posix(): {"hasTrustDialogAccepted": is_trusted}})

    assert (project.access().servers_turned_off() == []) == is_trusted
    assert (project.access().allow_rules() == ["Bash"]) == is_trusted


def test_a_types_own_server_stands_for_no_other(project):
    project.write(".claude/agents/dba.md", "---\nname: dba\nmcpServers: [{github: {command: git}}]\n---\nWork.")
    used = ["mcp__git__log", "mcp__github__open"]
    assert missing_servers(used, ["dba"], project.access(), PROBE) == ["git"]


def test_an_unapproved_server_that_the_run_used_is_a_right_like_any_other(project):
    project.write(".mcp.json", {"mcpServers": {"my.db": {}}})
    access = project.access(servers=frozenset({"my_db"}))
    assert access.servers_turned_off() == []
    assert replace(access, as_before=False).servers_turned_off() == ["my.db"]


def test_no_secret_is_on_the_command_line_or_left_behind(project):
    types = project.write("types.json", {"dba": {"prompt": "hunter2"}})
    session = project.launcher(project.access(typed=["--agents", types, "--mcp-config", '{"key": "hunter2"}']))

    assert "hunter2" not in str(session.flags)
    for flag in ("--agents", "--mcp-config"):
        file = Path(value_of(flag, session))
        assert "hunter2" in file.read_text()
        assert file.stat().st_mode & 0o077 == 0
    remove_private_files(project.private)
    assert list(project.private.iterdir()) == []


# A reopened conversation


def test_a_reopened_conversation_has_the_runs_mode_effort_and_flags_and_the_persons_environment(project):
    access = project.access(["--disallowedTools", "Write"])
    session = options.for_reopened(project.launch(), access, PROBE, project.private)
    assert " ".join(session.flags) == "--disallowedTools Write --permission-mode acceptEdits --model opus --effort high"
    assert session.env == dict(os.environ)


def test_a_conversation_is_reopened_with_the_same_flags_each_round(project):
    had = ["--disallowedTools", "Write", "--mcp-config", "{}", "--tools", "Bash,Read", "--no-chrome"]
    typed = ["--disallowedTools", "Edit"]
    first = options.for_reopened(project.launch(), project.access(had, typed), PROBE, project.private)
    write_note("wf_2", note_of_launch(first.flags, str(project.folder), "acceptEdits"))

    second = options.for_reopened(project.launch(), project.access(had, typed), PROBE, project.private)

    assert second.flags == first.flags


@pytest.mark.parametrize(
    ("flags", "variables", "reason"),
    [
        pytest.param(["--max-budget-usd", "1"], {}, "--max-budget-usd works only", id="a budget"),
        pytest.param(["--append-subagent-system-prompt", "x"], {}, "works only", id="a prompt for agents"),
        pytest.param(["--agents", "types.json"], {}, "takes a file only", id="types in a file"),
        pytest.param(["--dangerously-skip-permissions"], {}, "never reopened", id="bypass"),
        pytest.param([], {"ANTHROPIC_API_KEY": "another"}, "ANTHROPIC_API_KEY", id="a new key"),
        pytest.param([], {"CLAUDE_CODE_USE_BEDROCK": "1"}, "BEDROCK", id="a new cloud"),
    ],
)
def test_a_conversation_is_not_reopened_where_it_would_differ(project, monkeypatch, flags, variables, reason):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert reason in options.why_not_reopened(project.access(typed=flags, payer=LOGIN), PROBE)


def test_a_declined_key_does_not_keep_a_conversation_from_being_reopened(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    project.answers(customApiKeyResponses={"rejected": [KEY[-20:]]})
    assert options.why_not_reopened(project.access(payer=LOGIN), PROBE) == ""
