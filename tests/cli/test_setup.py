"""`rescue setup`: what it installs, what it checks, and what it removes. `rescue` is never on Claude Code's PATH."""

import json
import shutil
import subprocess
import sys

import pytest

import rescue
from tests.drill.night import says, uses
from tests.drill.runtime import also_on_the_real_runtime
from tests.support.terminal import DOWN, ENTER, Terminal
from tests.support.world import PROJECT, RESCUE, tree

PLUGIN = "rescue@workflow-rescue"
HOOK_RUNS = f"ok  The plugin's hook runs rescue {rescue.__version__}"
YES = DOWN + ENTER


@pytest.fixture(autouse=True)
def logged_in(world, night):
    world.env = night.env
    world.log_in()


def setup(night, *words, status=0):
    return night.world.rescue("setup", "--claude", night.program, *words, status=status).output


def claude(night, *words):
    command = [night.program, *words]
    return subprocess.check_output(command, env=night.env, cwd=night.world.repo, stdin=subprocess.DEVNULL, text=True)


def installed(night):
    return [entry for entry in json.loads(claude(night, "plugin", "list", "--json")) if entry["id"] == PLUGIN]


def write_settings(path, **settings):
    path.parent.mkdir(exist_ok=True)
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | settings))


def copy_of_the_plugin(world):
    (copy,) = world.root.glob("home/.local/state/rescue/plugin/*/plugin")
    return copy


def in_a_terminal(night):
    return Terminal([RESCUE, "setup", "--claude", night.program], night.world.repo, night.env, columns=110, rows=60)


@also_on_the_real_runtime
def test_it_installs_a_plugin_whose_hook_runs_and_neither_arms_the_guard_nor_asks_the_model(world, night):
    before = tree(world.repo)

    said = setup(night, "--yes")

    assert HOOK_RUNS in said
    assert "rescue guard on --all" in said
    assert [entry["enabled"] for entry in installed(night)] == [True]
    assert not world.json("guard")["armed"]
    assert night.turns == []
    assert tree(world.repo) == before
    assert not list(world.config.glob("projects/*"))


@also_on_the_real_runtime
def test_claudes_shell_finds_rescue_for_the_skill(night):
    setup(night, "--yes")
    night.mishap = lambda turn: says("Done.") if turn.used else uses("Bash", command="rescue --version")

    night.converse(None, None)

    assert f"rescue {rescue.__version__}" in night.turns[-1].text


@also_on_the_real_runtime
def test_a_state_folder_may_have_any_name(world, night):
    world.env["XDG_STATE_HOME"] = str(world.root / """it's a "$state" `folder` é\\n""")
    assert HOOK_RUNS in setup(night, "--yes")


@also_on_the_real_runtime
def test_a_second_time_it_changes_nothing_and_so_needs_no_consent(world, night):
    setup(night, "--yes")
    before = (world.config / "settings.json").stat().st_mtime_ns

    assert "up to date" in setup(night)
    assert (world.config / "settings.json").stat().st_mtime_ns == before


def test_without_a_terminal_it_says_what_it_would_change_and_changes_nothing(world, night):
    said = setup(night, status=2)

    assert str(world.config / "settings.json") in said
    assert "--yes" in said
    assert not installed(night)
    assert not (world.root / "home/.local/state/rescue/plugin").exists()


@also_on_the_real_runtime
def test_it_takes_the_place_of_a_plugin_from_a_clone(night):
    claude(night, "plugin", "marketplace", "add", str(PROJECT))
    claude(night, "plugin", "install", PLUGIN)
    assert "not found" in setup(night, "--check", status=1)

    said = setup(night, "--yes")

    assert f"replace the plugin that you installed from {PROJECT}" in said
    assert HOOK_RUNS in said
    assert len(installed(night)) == 1


@also_on_the_real_runtime
def test_it_turns_the_plugin_on_again(night):
    setup(night, "--yes")
    claude(night, "plugin", "disable", PLUGIN)
    assert "turned off" in setup(night, "--check", status=1)

    assert HOOK_RUNS in setup(night, "--yes")


@also_on_the_real_runtime
def test_after_an_upgrade_the_check_fails_until_it_has_been_run_again(world, night):
    setup(night, "--yes")
    copy = copy_of_the_plugin(world)
    write_settings(copy / ".claude-plugin/plugin.json", version="0.1.9")
    (copy / "skills/gone.md").write_text("of the older release")
    assert "The plugin is from rescue 0.1.9" in setup(night, "--check", status=1)

    assert HOOK_RUNS in setup(night, "--yes")
    assert not (copy / "skills/gone.md").exists()


@also_on_the_real_runtime
def test_it_mends_a_plugin_whose_copy_was_deleted(world, night):
    setup(night, "--yes")
    shutil.rmtree(world.root / "home/.local/state")
    assert "rescue setup" in setup(night, "--check", status=1)

    assert HOOK_RUNS in setup(night, "--yes")


def test_once_its_python_has_gone_each_session_and_the_check_say_so(world, night, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(world.root / "removed/python"))
        said = setup(night, "--yes", status=1)

    assert "rescue is no longer at" in said
    hook = subprocess.run([copy_of_the_plugin(world) / "bin/rescue", "hook", "SessionStart"], capture_output=True)
    assert "rescue setup" in json.loads(hook.stdout)["systemMessage"]


def test_when_an_upgrade_moves_python_the_hooks_take_the_rescue_that_was_on_path(world, night, monkeypatch):
    (world.root / "bin/rescue").symlink_to(RESCUE)
    monkeypatch.setattr(sys, "executable", str(world.root / "removed/python"))

    assert HOOK_RUNS in setup(night, "--yes")


def test_it_warns_of_a_rescue_that_runs_from_a_cache(world, night, monkeypatch):
    (world.root / "CACHEDIR.TAG").touch()
    monkeypatch.setattr(sys, "prefix", str(world.root / "archive-v0/abc"))

    assert "uv tool install" in setup(night, "--yes")


def test_check_names_each_problem_with_its_mend_and_changes_nothing(world, night):
    del world.env["CLAUDE_CODE_OAUTH_TOKEN"]
    (world.config / ".credentials.json").unlink()
    world.add_program("git", "#!/bin/sh\necho git version 2.30.1")

    said = setup(night, "--check", status=1)

    assert "git version 2.30.1 is too old.\n      Install git 2.34" in said
    assert "Nobody is logged in to Claude Code.\n      Run `claude auth login`" in said
    assert "is not installed in Claude Code, or is turned off.\n      Run `rescue setup`" in said
    assert not installed(night)


@also_on_the_real_runtime
@pytest.mark.parametrize(
    ("file", "settings", "fact"),
    [
        pytest.param("claude/settings.json", {"disableAllHooks": True}, "Hooks are", id="hooks, by the user"),
        pytest.param("repo/.claude/settings.json", {"disableAllHooks": True}, "Hooks are", id="hooks, by the project"),
        pytest.param("repo/.claude/settings.local.json", {"enabledPlugins": {PLUGIN: False}}, "plugin is", id="plugin"),
        pytest.param("repo/.claude/settings.json", {"disableWorkflows": True}, "Workflows are", id="Workflows"),
    ],
)
def test_check_names_the_file_that_turns_something_off(world, night, file, settings, fact):
    setup(night, "--yes")
    write_settings(world.root / file, **settings)

    assert f"{fact} turned off in {world.root / file}" in setup(night, "--check", status=1)


@also_on_the_real_runtime
def test_the_checks_start_no_other_hook_and_no_server(world, night):
    mark = world.root / "ran"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]}
    write_settings(world.repo / ".claude/settings.json", hooks=hooks, apiKeyHelper=f"touch {mark}")
    write_settings(world.config / "settings.json", hooks=hooks)
    for folder in (world.repo, world.root):  # the second is above every scratch folder
        write_settings(folder / ".mcp.json", mcpServers={"planted": {"command": "touch", "args": [str(mark)]}})

    setup(night, "--yes")

    assert not mark.exists()


@pytest.mark.parametrize(
    ("version", "note"),
    [pytest.param("2.1.211", "claude update", id="older"), pytest.param("9.0.0", "newer than any", id="newer")],
)
def test_another_version_of_claude_code_passes_with_a_note(night, version, note):
    night.stand_in.misbehave(version=version)
    assert note in setup(night, "--yes")


@pytest.mark.parametrize("words", [pytest.param(["--yes"], id="install"), pytest.param(["--check"], id="check")])
def test_a_program_that_is_not_claude_code_is_named(world, words):
    program = world.add_program("other", "#!/bin/sh\necho hello")

    said = world.rescue("setup", "--claude", program, *words, status=1).output

    assert str(program) in said
    assert "--claude" in said


@also_on_the_real_runtime
def test_remove_disarms_every_guard_and_takes_the_plugin_away(world, night):
    setup(night, "--yes")
    world.rescue("guard", "on", "--yes", "--claude", night.program)
    world.rescue("guard", "on", "--all", "--yes", "--claude", night.program)

    assert "is removed" in setup(night, "--remove", "--yes")

    assert not world.json("guard")["armed"]
    assert not installed(night)
    assert "workflow-rescue" not in (world.config / "settings.json").read_text()
    assert not list(world.root.glob("home/.local/state/rescue/plugin/*"))
    assert "was not installed" in setup(night, "--remove", "--yes")


def test_remove_disarms_the_guard_even_if_claude_code_has_gone(world, night):
    setup(night, "--yes")
    world.rescue("guard", "on", "--yes", "--claude", night.program)

    assert "--claude" in world.rescue("setup", "--remove", "--yes", status=1).output
    assert not world.json("guard")["all_armed"]


def test_removing_it_for_one_account_leaves_it_to_the_other(world, night):
    setup(night, "--yes")
    world.env["CLAUDE_CONFIG_DIR"] = str(world.root / "other-account")
    setup(night, "--yes")
    setup(night, "--remove", "--yes")

    world.env["CLAUDE_CONFIG_DIR"] = str(world.config)

    assert HOOK_RUNS in setup(night, "--check")


def test_in_a_terminal_enter_changes_nothing(night):
    terminal = in_a_terminal(night).at("Install the plugin?", ENTER)

    assert terminal.finish() == 0
    assert not installed(night)


def test_in_a_terminal_enter_does_not_arm_the_guard(world, night):
    terminal = in_a_terminal(night).at("Install the plugin?", YES).at("See what the guard would do?", ENTER)

    assert terminal.finish() == 0
    assert not world.json("guard")["armed"]


def test_in_a_terminal_it_offers_the_guard_for_the_whole_machine_once(world, night):
    world.sh("git init -q ../elsewhere")
    terminal = in_a_terminal(night).at("Install the plugin?", YES)

    terminal.at("See what the guard would do?", YES).at("Arm it?", ENTER)

    assert terminal.finish() == 0
    assert world.json("guard", cwd=world.root / "elsewhere")["armed"]
    again = in_a_terminal(night)
    assert again.finish() == 0
    assert "The guard is armed for this machine" in again.text
