"""`rescue finish --all`, the queue that its runs share, and the guard for the whole machine."""

import json
import time

import psutil
import pytest

from rescue.finish import armed
from tests.drill.night import after, says, usage_limit, uses
from tests.drill.test_finish import eventually
from tests.support.runs import META, FakeRun
from tests.support.terminal import DOWN, ENTER, Terminal
from tests.support.world import RESCUE

ALLOWED = ("--", "--allowedTools", "Bash")


def dies_in(night, folder, jobs):
    """A run of these jobs, one after the other, of which all meet a limit at their second step."""
    world, home = night.world, night.world.repo
    if not (world.root / folder).exists():
        world.sh(f"git clone -q {home} {folder}", world.root)
    world.repo = world.root / folder
    night.dies(f"return parallel({json.dumps(jobs)}.map(job => () => agent('JOB ' + job)))", after(1, usage_limit()))
    world.repo = home
    return night.dead_run


def finish_all(night, *words, status=0):
    return night.rescue(
        "finish", "--all", "--yes", "--json", "--claude", night.program, *words, *ALLOWED, status=status
    )


def runs_in_order(night):
    """Return the first letter of each job that made a request, without repeats in a row."""
    letters = [turn.job[0] for turn in night.turns if turn.job]
    return [letter for place, letter in enumerate(letters) if letters[place - 1 : place] != [letter]]


def test_every_run_is_finished_one_at_a_time_and_the_nearest_to_done_first(night):
    far, near, middle = (dies_in(night, jobs[0], jobs) for jobs in (["f1", "f2", "f3"], ["n1"], ["m1", "m2"]))

    outcome = finish_all(night)

    assert outcome["chosen"] == [near, middle, far]
    assert [report["finished"] for report in outcome["runs"]] == [True] * 3
    assert (runs_in_order(night), night.repeated) == (["n", "m", "f"], 0)
    assert finish_all(night) == {"chosen": [], "runs": [], "left_out": []}


def test_when_one_meets_a_limit_the_others_make_no_request_until_the_reset(night):
    dies_in(night, "one", ["a1"])
    dies_in(night, "one", ["b1", "b2"])
    limits = []

    def one_more_limit(turn):
        if turn.job == "a1" and not limits:
            limits.append((len(night.turns), int(time.time()) + 5))
            return usage_limit(resets_in=5)
        return None

    night.mishap = one_more_limit

    finish_all(night)

    ((requests_until_then, resets_at),) = limits
    assert min(turn.at for turn in night.turns[requests_until_then:] if turn.job or not turn.used) >= resets_at
    assert (runs_in_order(night), night.repeated) == (["a", "b"], 0)


def test_the_runs_share_one_cap(night):
    dies_in(night, "one", ["a1"])
    dies_in(night, "two", ["b1", "b2"])
    night.mishap = lambda turn: None

    first, second = finish_all(night, "--max-tokens", "20000", status=5)["runs"]

    assert first["tokens"] >= 20_000
    assert (second["stopped"], second["tokens"], night.turns_of("b1")) == ("max_tokens", 0, [])


def test_yes_leaves_out_what_is_old_or_may_have_been_stopped_or_failed_by_itself(world, night):
    def run(name, ago=0.0):
        return FakeRun(world, f"return agent('{name}')", ago=ago)

    old, stopped, failed, quit_at_work, crashed = run("old", ago=2 * 86400), *map(run, "sfqc")
    old.agent("old").bash("ls").hits_limit()
    stopped.agent("s").bash("ls").is_interrupted()
    failed.agent("f").bash("ls").fails()
    for at_work, name in ((quit_at_work, "q"), (crashed, "c")):
        at_work.agent(name).bash("ls")
    old.ends(), stopped.ends("killed"), failed.ends()
    ended = {"session_id": quit_at_work.session, "transcript_path": str(quit_at_work.main)}
    world.rescue("hook", "SessionEnd", stdin=json.dumps(ended | {"reason": "prompt_input_exit"}))

    outcome = finish_all(night, "--dry-run")

    assert outcome["chosen"] == [crashed.id]
    assert {it["run_id"]: it["why"] for it in outcome["left_out"]} == {
        old.id: "it ended more than a day ago",
        stopped.id: "you may have stopped it",
        failed.id: "no limit, outage or crash ended it",
        quit_at_work.id: "you may have quit while it was at work",
    }
    assert not night.turns


def test_in_a_terminal_the_person_unticks_a_run(world, night):
    dies_in(night, "one", ["a1"])
    dies_in(night, "two", ["b1", "b2"])
    command = [RESCUE, "finish", "--all", "--claude", night.program, *ALLOWED]

    terminal = Terminal(command, world.root / "home", night.env, columns=120)
    terminal.at("Which runs?", DOWN, " ", ENTER).at("Finish 1 run?", ENTER)

    assert terminal.finish() == 0
    assert "ship in one has finished" in terminal.text
    assert "Left out ship: you chose so" in terminal.text
    assert runs_in_order(night) == ["a"]


@pytest.mark.parametrize("words", [["wf_1"], ["--skip", "1"], ["--force"]], ids=["a run", "a choice", "force"])
def test_all_takes_nothing_that_is_about_one_run(world, night, words):
    refused = world.rescue("finish", "--all", "--yes", "--claude", night.program, *words, status=2)
    assert "--all takes no run" in refused.stderr


def test_the_machines_consent_widens_no_repositorys_own_and_off_leaves_one_out(world, night, monkeypatch):
    night.install_the_plugin()
    world.log_in()
    monkeypatch.setenv("HOME", world.env["HOME"])
    on = ("guard", "on", "--yes", "--claude", night.program)
    other, third = world.root / "other", world.root / "third"
    world.sh("git init -q other && git init -q third", world.root)
    world.env |= night.env
    world.rescue(*on, "--max-tokens", "5000")

    assert "keeps what you agreed to" in world.rescue(*on, "--all", "--in-conversation").stdout
    world.rescue("guard", "off", cwd=third)
    world.rescue(*on, "--all", "--in-conversation")

    own, machines = armed.consent_for(world.repo), armed.consent_for(other)
    assert (own["max_tokens"], own["in_conversation"]) == (5000, False)
    assert (machines["max_tokens"], machines["in_conversation"]) == (2_000_000, True)
    assert armed.consent_for(third) is None
    world.rescue("guard", "off", "--all")
    assert [armed.consent_for(root) for root in (world.repo, other)] == [None, None]


def test_a_guard_that_could_not_act_is_never_called_armed(world, night):
    world.env |= night.env
    world.log_in()
    on = ("guard", "on", "--yes", "--claude", night.program)

    assert "armed" not in world.rescue(*on, status=1).output
    night.install_the_plugin()
    world.rescue(*on)
    (world.root / "bin/rescue").unlink()

    assert "armed" not in world.rescue("guard").stdout
    assert not world.json("guard")["armed"]


def test_a_guard_that_gives_up_tells_the_desktop_and_the_next_session(world, night):
    night.install_the_plugin()
    world.log_in()
    night.rescue("guard", "on", "--yes", "--claude", night.program, "--until", "10m")
    night.first_call, night.mishap = (
        uses("Workflow", script=META + "return agent('JOB a')"),
        after(1, usage_limit(3600)),
    )
    night.converse(None, None)
    eventually(lambda: world.notifications)
    night.rescue("guard", "off")

    assert "past --until" in world.notifications[0][-1]
    start = json.dumps({"cwd": str(world.root / "home")})
    assert "the guard gave up" in world.rescue("hook", "SessionStart", stdin=start).stdout
    assert not world.rescue("hook", "SessionStart", stdin=start).stdout


def test_a_guard_that_cannot_even_begin_says_so(world, night):
    night.install_the_plugin()
    world.log_in()
    night.rescue("guard", "on", "--yes", "--claude", night.program)
    night.dies("return agent('JOB a')", after(1, usage_limit()))
    world.repo.rename(world.root / "moved")

    eventually(lambda: world.notifications)

    assert "is not there now" in world.notifications[0][-1]
    assert world.json(cwd=world.root)["runs"][0]["verdict"] == "gave_up"


def test_a_dead_relaunch_is_not_finished_once_the_first_run_has_been(world, night):
    night.dies("return agent('JOB a')", after(2, usage_limit()))
    first = night.dead_run
    night.dies("return agent('JOB a')", after(0, usage_limit()))
    night.rescue("finish", first, "--force", "--yes", "--claude", night.program, *ALLOWED)

    assert finish_all(night)["chosen"] == []
    assert night.finish(status=5)["stopped"] == "relaunched_by_person"
    assert night.repeated == 0


def test_worktrees_of_bare_repositories_in_one_folder_share_no_consent(world):
    for name in "ab":
        world.sh(
            f"git clone -q --bare {world.repo} {name}.git && git -C {name}.git worktree add -q ../{name}", world.root
        )
    assert armed.root_of(world.root / "a") != armed.root_of(world.root / "b")


def guard_is_waiting(world, night, seconds):
    """Arm the machine, and return the pid of the guard once it has taken a run over."""
    world.log_in()
    night.install_the_plugin()
    night.rescue("guard", "on", "--all", "--yes", "--claude", night.program, *ALLOWED)
    night.dies("return agent('JOB a')", after(1, usage_limit(resets_in=seconds)))
    eventually(lambda: any("Waiting until" in log.read_text() for log in world.root.glob("home/**/guard/*.log")))
    return world.json("guard")["runs"][0]["pid"]


def test_a_run_that_guard_off_let_go_of_is_told_so_and_left_out(world, night):
    guard_is_waiting(world, night, 3600)

    assert "rescue guard off --all" in night.rescue("guard", "off")

    assert "The guard was turned off" in world.json()["runs"][0]["reason"]
    assert finish_all(night, "--dry-run")["chosen"] == []


def test_a_guard_that_another_project_picks_up_gets_none_of_its_variables(world, night):
    seen = world.root / "seen"
    night.work["a", 3] = f"echo $DATABASE_URL/$EDITOR > {seen}"
    world.env |= {"DATABASE_URL": "ours", "EDITOR": "ed"}
    psutil.Process(guard_is_waiting(world, night, 25)).kill()

    world.sh("git init -q other", world.root)
    world.repo, world.env["DATABASE_URL"] = world.root / "other", "production"
    night.first_call = says("Hello.")
    night.converse(None, None)

    eventually(lambda: seen.exists() and seen.read_text())
    assert seen.read_text() == "/ed\n"
