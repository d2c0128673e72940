"""`rescue setup` from a wheel and an empty home, on the real runtime, with `rescue` off Claude Code's PATH."""

import subprocess

import pytest

from tests.drill.night import after, usage_limit
from tests.drill.runtime import NEWEST, OLDER, OLDEST
from tests.support.wheel import install_from_a_wheel

pytestmark = pytest.mark.drill


@pytest.mark.parametrize("night", [NEWEST, OLDER, OLDEST], indirect=True)
def test_after_setup_the_next_session_hears_of_a_dead_run_and_after_remove_it_does_not(world, night):
    python = install_from_a_wheel(world.root / "my tools")

    def rescue(*words):
        command = [python, "-m", "rescue", *words, "--claude", night.program]
        done = subprocess.run(command, cwd=world.root / "home", env=night.env, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def what_a_new_session_hears():
        night.converse(None, None)
        return night.turns[-1].text

    assert "All is ready" in rescue("setup", "--yes")
    night.dies("return agent('JOB a')", after(1, usage_limit()))
    assert night.dead_run in what_a_new_session_hears()

    rescue("setup", "--remove", "--yes")
    night.dies("return agent('JOB b')", after(1, usage_limit()))
    assert night.dead_run not in what_a_new_session_hears()
