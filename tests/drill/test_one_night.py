"""From a wheel and an empty home to three runs that one limit kills, with nothing typed after the requests."""

import json
import subprocess
import time

import pytest

from tests.drill.night import usage_limit, uses
from tests.drill.talk import Talk
from tests.drill.test_finish import eventually
from tests.support.runs import META
from tests.support.wheel import install_from_a_wheel

pytestmark = pytest.mark.drill

# The jobs of each repository's run. The limit comes when each run's first agent has taken one step.
JOBS = {"widgets": ["w1", "w2", "w3"], "gears": ["g1"], "springs": ["s1", "s2"]}


class OneLimit:
    def __init__(self, talk):
        self.talk, self.waiting, self.resets_at = talk, set(), None

    def __call__(self, turn):
        if self.resets_at is None and len(turn.seen) == 1:
            self.waiting.add(turn.job)
            eventually(lambda: len(self.waiting) == len(JOBS), 120)
            self.resets_at = self.resets_at or int(time.time()) + 40
        if self.resets_at and time.time() < self.resets_at:
            return usage_limit(resets_in=self.resets_at - int(time.time()))
        return None


@pytest.fixture
def talk(world):
    talk = Talk(world)  # without the plugin, which `rescue setup` is to install
    yield talk
    talk.close()


def test_one_limit_kills_three_runs_and_the_morning_tells_how_each_was_finished(world, talk):
    python = install_from_a_wheel(world.root / "installed")

    def rescue(*words):
        command = [python, "-m", "rescue", *words]
        done = subprocess.run(command, cwd=world.root / "home", env=talk.env, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    rescue("setup", "--yes", "--claude", talk.program)
    rescue("guard", "on", "--all", "--in-conversation", "--yes", "--claude", talk.program)
    talk.mishap, talk.whole_result = OneLimit(talk), "all of it is done"
    for name, jobs in JOBS.items():
        if name != "widgets":
            world.sh(f"git clone -q widgets {name}", world.root)
        script = f"for (const job of {json.dumps(jobs)}) await agent('JOB ' + job)\nreturn 'all of it' + ' is done'"
        talk.launch = uses("Workflow", script=META + script)
        talk.asks(folder=world.root / name).wait_until(lambda jobs=jobs: talk.turns_of(jobs[0]))
    for terminal in talk.terminals:
        terminal.at("paused").close()

    eventually(lambda: talk.guard_log.count("Claude has answered") == 3, 300)

    assert [world.sh("cat REPORT.md", world.root / name) for name in JOBS] == ["written"] * 3
    assert (len(talk.steps_run), talk.repeated) == (18, 0)
    after_the_reset = [turn.job[0] for turn in talk.turns if turn.job and turn.at > talk.mishap.resets_at]
    assert after_the_reset == sorted(after_the_reset, key="gsw".index)  # one at a time, and the nearest to done first

    runs = {run["folder"].rpartition("/")[2]: run for run in json.loads(rescue("--json"))["runs"]}
    assert {name: (run["verdict"], run["completed"]) for name, run in runs.items()} == {
        name: ("rescued", len(jobs)) for name, jobs in JOBS.items()
    }
    assert all(run["next_step"]["command"].startswith("claude attach") for run in runs.values())
    assert rescue("--since", "1h").count("The report is written.") == 3
