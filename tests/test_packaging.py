"""It works from a wheel, and in a shell."""

import json
import shutil
import subprocess
import sys

import pytest

import rescue
from rescue.cli.main import COMMANDS
from tests.support.simulator import play
from tests.support.wheel import install_from_a_wheel
from tests.support.world import PROJECT, RESCUE


def test_the_wheel_runs_the_demo_away_from_the_checkout(world):
    python = install_from_a_wheel(world.root / "tools")
    assert world.sh(f"{python} -c 'import rescue; print(rescue.__file__)'").startswith(str(world.root))

    plan = json.loads(world.sh(f"{python} -m rescue demo --json"))

    assert [call["action"] for call in plan["calls"]].count("run") == 7 and len(plan["salvage"][0]["files"]) == 22
    assert "Playbook: Usage limit" in world.sh(f"cat {plan['out_dir']}/CHECKLIST.md")


def test_help_imports_nothing_slow(world):
    output = world.sh(f"{sys.executable} -X importtime -m rescue --help 2>imports").split()
    imports = set((world.repo / "imports").read_text().split())
    assert set(COMMANDS) - set(output) == {"hook"} and "click" in imports
    assert not {"git", "github", "rich", "questionary", "msgspec", "quickjs"} & imports


@pytest.mark.skipif(not shutil.which("bash") or sys.platform == "darwin", reason="click needs bash 4.4")
def test_bash_completes_commands_options_and_run_ids(world):
    run = play(world, "await agent('a')")
    (world.root / "bin/rescue").symlink_to(RESCUE)

    def complete(*words):
        script = f"""eval "$(_RESCUE_COMPLETE=bash_source rescue)"
        COMP_WORDS=(rescue {" ".join(words)}); COMP_CWORD={len(words)}
        _rescue_completion rescue; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash", "-c", script], env=world.env, text=True).split()

    assert (complete("pl"), complete("plan", "--dr"), complete("show", "wf")) == (["plan"], ["--dry-run"], [run.id])


def test_the_plugin_has_the_packages_version():
    assert json.loads((PROJECT / "plugin/.claude-plugin/plugin.json").read_text())["version"] == rescue.__version__
