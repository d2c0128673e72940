"""Bare `rescue`: what has happened since the last look."""

import os
import random
import re
import subprocess
import time
from unittest import mock

import pytest

from rescue.claude.locate import Archive
from rescue.claude.runs.glance import Glance
from rescue.claude.runs.read import read_run
from rescue.claude.setup.session_notes import SessionNote, write_note
from rescue.journal.finishes import ACTIVITY, OUTCOME, FinishAtWork, FinishOutcome, chain_folder
from rescue.support.documents import to_json
from rescue.support.system import ProcessId
from tests.planner.test_random_scripts import Agents, Scripts
from tests.support.runs import LIMIT, FakeRun, append, iso
from tests.support.simulator import echo, failing, play

FOUR = "return parallel([...'abcd'].map(x => () => agent(x)))"
DENIAL = "Permission to use Bash has been denied."


def store(world, run, name, content):
    """Leave a file as `rescue finish` does."""
    with mock.patch.dict(os.environ, world.env, clear=True):
        folder = chain_folder(run.id)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(to_json(content))
    return folder / name


def dead(world, **options):
    return play(world, FOUR, failing("a", how="hits_limit"), **options)


def conversation(world, session, *replies):
    path = world.config / "projects/repo" / f"{session}.jsonl"
    common = {"cwd": str(world.repo), "timestamp": iso(time.time())}
    for reply in replies:
        append(path, {"type": "user", "message": {"content": "Go on"}} | common)
        error = {"isApiErrorMessage": True, "error": "rate_limit"} if reply == LIMIT else {}
        append(path, {"type": "assistant", "message": {"content": [{"type": "text", "text": reply}]}} | common | error)


def ids(page, is_new):
    return [run["run_id"] for run in page["runs"] if run["is_new"] == is_new]


def test_with_no_runs_it_points_to_the_demo(world):
    assert "rescue demo" in world.rescue().stdout


def test_a_night_with_a_rescue_and_a_guard_that_gave_up(world):
    rescued = dead(world)
    rescue = play(world, world.plan(rescued))
    figures = {"tokens": 4800, "tokens_saved": 3000, "result_file": "/r/result.txt"}
    remarks = {"denials": ("a was refused Bash.",), "doubts": ("a was started afresh.",)}
    store(world, rescued, OUTCOME, FinishOutcome(time.time(), **figures, **remarks))
    given_up = dead(world)
    world.plan(given_up)
    store(world, given_up, OUTCOME, FinishOutcome(time.time(), "login", "Not logged in.", "claude /login", True))

    assert re.sub(r"\d+ s ago", "0 s ago", world.rescue().stdout) == (
        "What has happened in repo in the last 7 days\n"
        "\n"
        "ship in repo, 0 s ago\n"
        "  The rescue stopped short: 1 of 4 calls stopped by a usage limit (5-hour); "
        "the guard gave up: Not logged in.\n"
        "  Next: claude /login\n"
        "\n"
        "ship in repo, 0 s ago\n"
        "  Rescued: 4 calls completed.\n"
        "  Refused: a was refused Bash.\n"
        "  Doubted: a was started afresh.\n"
        "  The rescue used 4,800 tokens, and saved 3,000 against starting over.\n"
        "  Result: /r/result.txt\n"
        f"  Next: rescue results {rescue.id}\n"
    )
    assert "Planned, but not relaunched" not in world.rescue("list").stdout


def test_a_rescue_by_hand_is_told_from_its_transcripts(world):
    def act(agent):
        agent.opens_pr("late").claims_to_run("make deploy", DENIAL, error=True).returns("done")

    first = play(world, FOUR, lambda it: it.hits_limit() if it.prompt == "a" else echo(it))
    play(world, world.plan(first), act)

    details = world.json()["runs"][0]["details"]

    assert [(it["kind"], it["url"] or it["ref"]) for it in details["published"]] == [
        ("pr", world.github.url_of("late")),
        ("push", "feat/late"),
    ]
    assert details["refused"] == ["a gave its result after it was refused Bash."]
    assert details["cost"] == {"tokens": 4000, "tokens_saved": 3000}


def test_two_pull_requests_for_one_call_are_doubted(world):
    def opens(number):
        return lambda agent: agent.claims_to_run("gh pr create -t x", f"https://github.com/acme/widgets/pull/{number}")

    first = play(world, "return agent('a')", lambda agent: opens(1)(agent).hits_limit())
    play(world, world.plan(first, "--offline"), lambda agent: opens(2)(agent).returns("done"))
    assert "Doubted: These look like duplicates: https://github.com/acme/widgets/pull/1 and " in world.rescue().stdout


def test_a_hollow_result_is_doubted(world):
    play(world, "return agent('Fix the parser')", lambda agent: agent.returns("I was unable to complete the task."))
    assert "Doubted: Fix the parser: " in world.rescue().stdout


def test_an_outcome_does_not_outlive_a_relaunch_by_hand(world):
    first = dead(world)
    plan = world.plan(first)
    store(world, first, OUTCOME, FinishOutcome(time.time() - 60, "login", "Not logged in."))
    play(world, plan, failing("a"))
    (run,) = world.json()["runs"]
    assert (run["verdict"], run["outcome"]) == ("interrupted", None)


def test_an_outcome_does_not_outlive_a_resume_either(world):
    run = FakeRun(world, "return agent('a')", ago=600).agent("a").hits_limit().run.ends()
    history = store(world, run, "history.json", {})
    os.utime(history, (time.time() - 300,) * 2)
    store(world, run, OUTCOME, FinishOutcome(time.time() - 300, "login", "Not logged in."))
    assert world.json()["runs"][0]["verdict"] == "gave_up"

    run.ago = 0
    run.launch()
    run.agent("a").hits_limit().run.ends()
    assert world.json()["runs"][0]["verdict"] == "interrupted"


def test_a_secret_in_what_the_script_threw_is_masked(world):
    token = "ghp_" + "a1B2" * 9
    play(world, f"await agent('a'); throw new Error('{token}')")
    for words in ([], ["list"], ["--json"]):
        assert token[:20] not in world.rescue(*words).stdout


@pytest.mark.parametrize("stopped", ["dry_run", "declined"])
def test_a_finish_that_started_nothing_has_not_given_up(world, stopped):
    run = dead(world, ago=60)
    store(world, run, "history.json", {})
    store(world, run, OUTCOME, FinishOutcome(time.time(), stopped, tokens=700))
    (entry,) = world.json()["runs"]
    assert (entry["verdict"], entry["details"]["cost"]["tokens"]) == ("interrupted", 700)


def test_a_rescue_whose_conversation_never_answered(world):
    first = dead(world)
    play(world, world.plan(first))
    go_on = f"rescue finish {first.id} --in-conversation"
    store(world, first, OUTCOME, FinishOutcome(time.time(), "until", "Its time ran out.", go_on))
    (entry,) = world.json()["runs"]
    assert entry["reason"].startswith("4 calls completed, but the conversation has not answered the result")
    assert (entry["verdict"], entry["next_step"]["command"]) == ("rescued", go_on)


def test_an_agent_that_gave_up_at_a_refusal_needs_attention(world):
    run = FakeRun(world, "return agent('Deploy it')")
    agent = run.agent("Deploy it").claims_to_run("make deploy", DENIAL, error=True)
    agent.returns("I was unable to deploy, since permission to use Bash was denied.").run.ends()
    for page in (world.json(), world.json("list")):
        assert [(it["verdict"], it["cause"]) for it in page["runs"]] == [("interrupted", "refused")]


def test_a_finish_that_left_no_outcome_is_not_taken_for_a_plan(world):
    run = dead(world, ago=60)
    world.plan(run)
    store(world, run, "history.json", {})
    (entry,) = world.json()["runs"]
    assert entry["verdict"] == "gave_up"
    assert entry["reason"].endswith("`rescue finish` ended without saying why")


def test_a_permission_prompt_comes_first(world):
    waiting, _ = dead(world), dead(world)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as finish:
        at_work = FinishAtWork(ProcessId.of(finish.pid), "at work", (waiting.id,), (), True, "claude attach 1f2e")
        store(world, waiting, ACTIVITY, at_work)
        first = world.json()["runs"][0]
        listed = world.rescue("list").stdout
    assert (first["run_id"], first["verdict"]) == (waiting.id, "waiting")
    assert first["next_step"] == {"action": "answer", "command": "claude attach 1f2e"}
    assert listed.startswith("Waiting for you\n")


def test_a_second_look_has_only_what_is_new_or_still_unfinished(world):
    finished, unfinished = play(world, FOUR, ago=5), dead(world, ago=5)
    assert ids(world.json(), is_new=True) == [unfinished.id, finished.id]
    world.rescue()

    said = world.rescue().stdout
    assert said.startswith("Nothing has happened in repo since you last looked")
    assert f"rescue finish {unfinished.id}" in said
    assert finished.id not in said
    assert finished.id in world.rescue("--since", "1h").stdout

    newer = play(world, FOUR, args="other work")
    page = world.json()
    assert (ids(page, is_new=True), ids(page, is_new=False)) == ([newer.id], [unfinished.id])


def test_a_run_that_was_seen_finished_and_then_resumed_is_read_again(world):
    run = FakeRun(world, "return agent('a')", ago=60).agent("a").returns("ok").run.ends()
    world.rescue()
    run.ago = -1
    run.launch()
    run.agent("b").hits_limit()
    assert world.json()["runs"][0]["verdict"] == "interrupted"


def test_a_look_at_one_repository_leaves_the_news_of_another(world):
    world.sh("git init -q ../repo-two")
    here, there = dead(world, ago=5), dead(world, cwd=world.root / "repo-two", ago=5)

    said = world.rescue().stdout
    assert here.id in said
    assert there.id not in said
    assert "Unfinished in other folders: 1 run" in said

    for page in (world.json("--all"), world.json(cwd=world.root / "home")):
        assert (ids(page, is_new=True), ids(page, is_new=False)) == ([there.id], [here.id])


def test_among_many_finished_runs_the_oldest_dead_one_comes_first(world):
    oldest = dead(world)
    for _ in range(20):
        FakeRun(world, "return agent('a')").agent("a").returns("ok").run.ends()
    page = world.json()
    assert page["runs"][0]["run_id"] == oldest.id
    assert page["more_finished"]


def test_conversations_that_a_limit_cut_off(world):
    conversation(world, "cut-off", "Done.", LIMIT)
    conversation(world, "went-on", LIMIT, "Done.")
    conversation(world, "launcher", LIMIT)
    with mock.patch.dict(os.environ, world.env, clear=True):
        write_note("launcher", SessionNote(lock="/a/lock"))

    assert [it["session_id"] for it in world.json()["conversations"]] == ["cut-off"]
    assert f"{LIMIT}\n    rescue finish cut-off --in-conversation\n" in world.rescue().stdout
    assert {it["run_id"] for it in world.json("list", "--sessions")["sessions"]} == {"cut-off", "went-on"}
    assert world.json("stats")["sessions"] == 2


def test_a_conversation_whose_run_is_unfinished_gets_no_second_step(world):
    run = dead(world).run
    limit = {"isApiErrorMessage": True, "error": "rate_limit", "message": {"content": LIMIT}}
    append(run.main, {"type": "assistant"} | limit)
    assert world.json()["conversations"] == []


def test_text_from_agents_cannot_act_on_the_terminal(world):
    run = dead(world)
    hostile = "\x1b]0;x\x07\x1b[2J"
    store(world, run, OUTCOME, FinishOutcome(time.time(), "error", hostile, hostile, doubts=(hostile,)))
    for words in ([], ["list"], ["show"]):
        assert "\x1b" not in world.rescue(*words).stdout


@pytest.mark.parametrize("damage", ['{"machine": "soon"}', "[", '{"machine": 1e999}', '{"machine": 99999999999}'])
def test_a_damaged_note_of_the_last_look_hides_nothing(world, damage):
    run = play(world, FOUR)
    (state := world.root / "home/.local/state/rescue").mkdir(parents=True)
    (state / "last-look.json").write_text(damage)
    assert run.id in world.rescue().stdout


def test_a_state_folder_that_cannot_be_written_costs_only_the_memory(world):
    run = play(world, FOUR)
    (world.root / "home/.local").write_text("a file")
    assert run.id in world.rescue().stdout


def test_its_options_are_refused_before_a_command(world):
    assert "after the command" in world.rescue("--json", "list", status=2).stderr


def test_the_glance_never_passes_over_a_run_that_lost_something(world):
    rng = random.Random("glance")
    for _ in range(30):
        agents = Agents(rng)
        agents.failure_rate = rng.choice([0, 0, 0.2])
        play(world, Scripts(rng).script(), agents, pick=rng.choice, kill_after=rng.choice([None, None, 3]))
    for result in (LIMIT, "API Error: 529 Overloaded", " ", ""):
        FakeRun(world, "return agent('a')").agent("a").returns(result).run.ends()
    refused = FakeRun(world, "return agent('a')").agent("a").claims_to_run("make", DENIAL, error=True)
    refused.returns("I was unable to build it, since permission to use Bash was denied.").run.ends()
    late = FakeRun(world, "return agent('a')").agent("a").claims_to_run("make", DENIAL, error=True)
    late.returns("I looked around. " * 30 + "I could not build it, as permission was denied.").run.ends()

    passed_over = [files for files in Archive(world.config).runs.values() if Glance(files).plainly_lost_nothing]

    assert len(passed_over) > 5
    assert [files.id for files in passed_over if not read_run(files).lost_nothing] == []
