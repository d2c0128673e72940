"""`rescue finish --in-conversation` reopens a closed conversation, and follows it until Claude has answered."""

import json
import subprocess
import threading
import time

import pytest

from tests.drill.night import refusal, says, usage_limit, uses
from tests.drill.talk import (
    ALLOWED,
    AUTO,
    LAST_WORDS,
    REQUEST,
    calls_in,
    holds_the_revived_agent,
    news_in,
    once,
    this_turn,
)
from tests.drill.test_finish import eventually, read_until
from tests.support.runs import META
from tests.support.terminal import ENTER, Terminal
from tests.support.world import RESCUE

pytestmark = pytest.mark.drill


def soon():
    return usage_limit(resets_in=5)


def launchers(talk):
    return [turn for turn in talk.turns if "which wrote this and is waiting for it" in turn.text]


@pytest.mark.parametrize("flags", [ALLOWED, AUTO], ids=["rules", "auto mode"])
def test_the_conversation_goes_on_with_the_persons_request(talk, flags):
    talk.loses_b_and_the_terminal(soon, flags=flags)

    report = talk.finishes()

    assert (report["last_words"], report["attach"]) == (LAST_WORDS, f"claude attach {talk.session[:8]}")
    assert (talk.reports, talk.repeated, talk.sessions, launchers(talk)) == (1, 0, {talk.session}, [])
    first, revived = talk.turns_of("b")[0], talk.turns_of("b")[-1]
    assert revived.request["messages"][0]["content"][-1]["text"] == first.request["messages"][0]["content"][-1]["text"]
    assert REQUEST in revived.text
    assert "no new request and no new approval" in talk.heard_by_claude

    requests = len(talk.turns)
    assert talk.finishes()["last_words"] == LAST_WORDS
    assert len(talk.turns) == requests


def test_it_goes_on_through_a_limit_in_the_run_and_another_in_the_write_up(talk):
    talk.loses_b_and_the_terminal(soon)
    in_the_run = once(soon, lambda turn: turn.job == "z" and len(turn.seen) == 1)
    in_the_write_up = once(soon, lambda turn: talk.whole_result in news_in(turn))
    talk.mishap = lambda turn: in_the_run(turn) or in_the_write_up(turn)

    assert talk.finishes()["last_words"] == LAST_WORDS

    assert (talk.reports, talk.repeated, talk.sessions, launchers(talk)) == (1, 0, {talk.session}, [])
    assert talk.said.count("Reopening the conversation") == 3


def test_an_agent_with_a_worktree_is_revived_first_and_edits_need_only_the_mode(world, talk):
    talk.isolates_b()
    talk.write_the_report = uses("Write", file_path=str(world.repo / "REPORT.md"), content="written")
    talk.loses_b_and_the_terminal(soon, flags=("--permission-mode", "acceptEdits", *ALLOWED[2:]))

    assert talk.finishes()["last_words"] == LAST_WORDS

    assert (talk.reports, talk.repeated) == (1, 0)
    assert talk.said.index("JOB b: going on") < talk.said.index("Reopening the conversation")


def test_a_permission_prompt_waits_for_the_person_who_is_told(world, talk):
    talk.write_the_report = uses("Write", file_path=str(world.repo / "REPORT.md"), content="written")
    talk.loses_b_and_the_terminal(soon)

    with talk.finishing("--notify", f"cat >>{world.root}/notified") as finish:
        read_until(finish, f"A permission prompt is waiting for you. To answer it: claude attach {talk.session[:8]}")
        eventually(lambda: (world.root / "notified").exists())
        assert world.json()["runs"][0]["verdict"] == "waiting"
        assert talk.reports == 0
        talk.opens("attach", talk.session[:8]).at("Do you want to", ENTER).at(LAST_WORDS)
        assert json.loads(finish.stdout.read())["last_words"] == LAST_WORDS

    assert "permission_prompt" in (world.root / "notified").read_text()
    assert "needs you" in str(world.notifications)


@pytest.mark.parametrize(
    "instead",
    [
        pytest.param(lambda: says("I would rather not."), id="does nothing"),
        pytest.param(lambda: uses("Bash", command="echo by-hand >> BY-HAND.md"), id="does it by hand"),
    ],
)
def test_a_claude_that_ignores_its_order_twice_has_a_launcher_do_the_round(world, talk, instead):
    talk.loses_b_and_the_terminal(soon)

    def ignores(turn):
        if "Resume it with exactly" not in news_in(turn):
            return None
        return says("No.") if calls_in(this_turn(turn)) else instead()

    talk.mishap = ignores

    assert talk.finishes()["last_words"] == LAST_WORDS
    assert (talk.reports, talk.repeated) == (1, 0)
    assert launchers(talk)
    assert not (world.repo / "BY-HAND.md").exists()


def test_a_claude_that_launches_afresh_makes_our_launch_instead(talk):
    talk.loses_b_and_the_terminal(soon)
    talk.mishap = once(lambda: uses("Workflow", **talk.launch[0]["input"]), lambda turn: "Resume it" in news_in(turn))

    talk.finishes()

    assert (talk.reports, talk.repeated) == (1, 0)


def test_what_the_person_wrote_since_the_launch_is_shown_and_never_overridden(talk):
    talk.b_meets(soon)
    terminal = talk.asks()
    terminal.at("paused")
    terminal.process.send("Stop, no report.")
    terminal.at("Stop, no report.", ENTER).wait_until(lambda: "Stop, no report." in talk.heard_by_claude)
    terminal.close()
    talk.dead_run = talk.run_id

    report = talk.finishes()

    assert "You wrote: Stop, no report." in talk.said
    assert (report["finished"], report["last_words"], talk.reports) == (True, "", 0)
    assert "you have written in it" in report["warnings"][0]


def test_a_cap_counts_the_write_up_and_ends_the_background_session(talk):
    talk.loses_b_and_the_terminal(soon)
    talk.mishap = lambda turn: (
        uses("Bash", command="sleep 1") if turn.is_lead and talk.whole_result in turn.text else None
    )

    report = talk.finishes("--max-tokens", "150000", status=5)

    assert (report["finished"], report["stopped"]) == (True, "max_tokens")
    assert report["tokens"] >= 150_000
    assert talk.status is None


def test_an_endpoint_in_the_persons_settings_is_no_other_payer(world, talk):
    file = world.config / "settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"env": {"ANTHROPIC_BASE_URL": f"{talk.server.url}/"}}))
    talk.loses_b_and_the_terminal(soon)

    assert talk.finishes()["last_words"] == LAST_WORDS
    assert not launchers(talk)


def test_a_service_that_another_payer_started_gets_no_request(world, talk):
    talk.loses_b_and_the_terminal(soon)
    theirs = talk.env | {"ANTHROPIC_AUTH_TOKEN": "made-up-for-another"}
    subprocess.run([talk.program, "--bg", "Hello"], cwd=world.repo, env=theirs, capture_output=True, check=True)
    eventually(lambda: any("Hello" in turn.text and turn.is_lead for turn in talk.turns))

    report = talk.finishes()

    assert (report["finished"], talk.repeated) == (True, 0)
    assert "another API key or endpoint" in talk.said
    assert {turn.authorization for turn in talk.turns if REQUEST in turn.text} == {"Bearer made-up"}


def test_an_open_conversation_is_never_copied(talk):
    talk.comes_back_without_b(usage_limit(resets_in=3 * 86400, claim="seven_day"))

    report = talk.finishes("--now")

    assert "It cannot go on by itself, since it is open" in talk.said
    assert (report["finished"], talk.repeated, talk.sessions) == (True, 0, {talk.session})


def test_plain_subagents_come_home(talk):
    talk.launch = uses("Agent", description="look", prompt="JOB z", run_in_background=False)
    is_late = threading.Event()

    def limit(turn):
        if len(turn.seen) == 1 or is_late.is_set():
            is_late.set()
            return soon()
        return None

    talk.mishap = limit
    terminal = talk.asks()
    terminal.wait_until(lambda: any(turn.is_lead and turn.used for turn in talk.turns) and "limit" in terminal.text)
    terminal.close()
    talk.dead_run, talk.mishap = talk.session, lambda turn: None

    assert talk.finishes()["last_words"] == LAST_WORDS
    assert (talk.reports, talk.repeated) == (1, 0)


def test_a_conversation_with_no_agents_gets_one_neutral_line(world, talk):
    talk.launch = uses("Bash", command="echo z took 3 steps | tee -a done.txt")
    talk.mishap = lambda turn: soon() if turn.used else None
    terminal = talk.asks()
    terminal.wait_until(lambda: "limit" in terminal.text)
    time.sleep(1)
    terminal.close()
    talk.dead_run, talk.mishap = talk.session, lambda turn: None

    assert talk.finishes()["last_words"] == LAST_WORDS

    assert (talk.reports, talk.heard_by_claude.count(REQUEST)) == (1, 1)
    assert "comes from `rescue`, and not from the user" in talk.heard_by_claude
    assert world.sh("cat done.txt") == "z took 3 steps"


def test_a_slash_command_is_not_run_again_and_enter_goes_on_in_the_conversation(world, talk):
    (world.repo / ".claude/commands").mkdir(parents=True)
    (world.repo / ".claude/commands/audit.md").write_text(REQUEST)
    talk.loses_b_and_the_terminal(soon, request="/audit")

    terminal = Terminal([RESCUE, "finish", "--claude", talk.program], world.repo, talk.env, columns=140, rows=70)
    terminal.at("This line comes from `rescue`").at("Start?", ENTER)

    assert terminal.finish(120) == 0
    assert f"{LAST_WORDS} To open the conversation: claude attach" in terminal.text
    assert (talk.reports, talk.repeated, talk.heard_by_claude.count("<command-name>/audit")) == (1, 0, 1)


def test_claude_stop_ends_the_rescue_too(talk):
    talk.loses_b_and_the_terminal(soon)
    is_at_work, released = holds_the_revived_agent(talk)

    with talk.finishing() as finish:
        assert is_at_work.wait(90)
        subprocess.run([talk.program, "stop", talk.session[:8]], env=talk.env, check=True, capture_output=True)
        printed, said = finish.communicate(timeout=90)
    released.set()

    assert json.loads(printed)["stopped"] == "stopped_by_person", said
    assert said.count("Reopening the conversation") == 1


def test_it_waits_for_a_subagent_to_which_claude_hands_the_write_up(talk):
    talk.loses_b_and_the_terminal(soon)
    hand_on = once(
        lambda: uses("Agent", description="w", prompt="Please do JOB w", run_in_background=True),
        lambda turn: talk.whole_result in news_in(turn),
    )
    talk.work["w", 1] = "sleep 8"
    talk.mishap = hand_on

    talk.finishes()

    assert "w took 3 steps" in talk.heard_by_claude


def test_what_was_approved_by_hand_is_asked_for_again_and_not_granted(world, talk):
    talk.launch = uses("Workflow", script=META + "return [await agent('JOB b'), await agent('JOB z')]")
    talk.work = {(job, step): f"touch {job}{step}" for job in "bz" for step in (1, 2, 3)}
    talk.mishap = once(soon, lambda turn: turn.job == "b" and len(turn.seen) == 1)
    terminal = talk.asks(("--permission-mode", "default")).at("Yes, run it", ENTER).at("touch b1")
    terminal.at("Do you want to", ENTER).wait_until(lambda: "paused" in terminal.text)
    terminal.close()
    talk.dead_run = talk.run_id

    with talk.finishing() as finish:
        read_until(finish, "A permission prompt is waiting for you")
        assert not (world.repo / "b2").exists()
        attached = talk.opens("attach", talk.session[:8])
        for command in ("touch b2", "touch b3", "touch z1", "touch z2", "touch z3", "REPORT.md"):
            attached.at(command).at("Do you want to", ENTER)
        attached.at(LAST_WORDS)
        assert json.loads(finish.stdout.read())["last_words"] == LAST_WORDS

    assert (talk.reports, launchers(talk)) == (1, [])


def test_a_conversation_that_was_compacted_since_goes_on(talk):
    terminal = talk.comes_back_without_b(refusal(529, "overloaded_error"))
    talk.types(terminal, "/compact")
    terminal.at("Compacted").close()

    talk.finishes()

    assert (talk.reports, talk.repeated, launchers(talk)) == (1, 0, [])
