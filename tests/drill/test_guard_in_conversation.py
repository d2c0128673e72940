"""The guard has the person's conversation go on: it reopens a closed one, and wakes an open one."""

import json
import signal
import threading

import psutil
import pytest

from tests.drill.night import refusal, says, usage_limit, uses
from tests.drill.talk import ALLOWED, AUTO, GO_ON, LAST_WORDS, holds_the_revived_agent, news_in, once
from tests.drill.test_finish import eventually
from tests.drill.test_reopened import launchers
from tests.support.terminal import ENTER

pytestmark = pytest.mark.drill

OUTAGE = refusal(529, "overloaded_error")


def guard_process(talk):
    (run,) = [run for run in talk.rescue("guard", "--json")["runs"] if run["pid"]]
    return psutil.Process(run["pid"])


@pytest.mark.parametrize("flags", [ALLOWED, AUTO], ids=["rules", "auto mode"])
def test_an_open_conversation_is_woken_and_its_claude_may_not_hand_the_task_on(talk, flags):
    talk.arms_the_guard()
    talk.b_meets(OUTAGE)
    dies = talk.mishap
    by_hand = once(
        lambda: uses("Agent", description="b", prompt="Please do JOB b"), lambda it: "partial" in news_in(it)
    )
    talk.mishap = lambda turn: dies(turn) or by_hand(turn)

    talk.asks(flags).wait_until(lambda: "Claude has answered" in talk.guard_log, patience=120)

    assert "has taken on the task JOB b" in talk.heard_by_claude
    assert talk.heard_by_claude.count("agreed that this conversation goes on") == 2
    assert (talk.reports, talk.repeated, talk.sessions, launchers(talk)) == (1, 0, {talk.session}, [])


def test_a_wake_that_meets_the_outage_itself_is_tried_again(talk):
    talk.arms_the_guard()
    talk.b_meets(OUTAGE)
    dies, still_out = talk.mishap, once(lambda: OUTAGE, lambda turn: "Resume it with" in news_in(turn))
    talk.mishap = lambda turn: dies(turn) or still_out(turn)

    talk.asks().wait_until(lambda: "Claude has answered" in talk.guard_log, patience=150)

    assert "before trying again" in talk.guard_log
    assert (talk.reports, talk.repeated, launchers(talk)) == (1, 0, [])


def test_a_closed_conversation_is_reopened_after_arming_again_has_raised_the_cap(talk):
    talk.arms_the_guard("--max-tokens", "1")
    talk.loses_b_and_the_terminal(lambda: usage_limit(resets_in=30))
    eventually(lambda: "Waiting until" in talk.guard_log)

    talk.arms_the_guard()

    eventually(lambda: "Claude has answered" in talk.guard_log, 120)
    assert (talk.reports, talk.repeated, talk.sessions) == (1, 0, {talk.session})
    service = psutil.Process(json.loads((talk.world.config / "daemon.lock").read_text())["pid"])
    assert not {"CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR", "RESCUE_SESSION"} & set(service.environ())


def test_a_person_who_has_written_is_notified_and_may_go_on_themselves(world, talk):
    talk.arms_the_guard("--until", "5d")
    terminal = talk.comes_back_without_b(usage_limit(resets_in=3 * 86400, claim="seven_day"))
    terminal.wait_until(lambda: "Waiting until" in talk.guard_log)

    talk.types(terminal, "Stop.")
    terminal.wait_until(lambda: "needs you" in str(world.notifications))

    assert "You have written in its conversation" in talk.guard_log
    assert not any(turn.is_revived for turn in talk.turns)
    talk.types(terminal, GO_ON)
    terminal.at(LAST_WORDS)
    assert "rescue has stopped" in talk.heard_by_claude
    assert (talk.reports, talk.repeated) == (1, 0)


def test_a_session_without_permission_checks_is_not_woken(world, talk):
    world.env["IS_SANDBOX"] = "1"  # or it refuses that mode to root
    (world.config / "settings.json").write_text(
        (world.config / "settings.json").read_text().replace("{", '{"skipDangerousModePermissionPrompt": true,', 1)
    )
    talk.arms_the_guard("--", "--allowedTools", "Bash")
    talk.b_meets(OUTAGE)

    talk.asks(("--permission-mode", "bypassPermissions")).wait_until(lambda: "Its result" in talk.guard_log, 120)

    assert "never used unattended" in talk.guard_log
    assert (talk.reports, talk.repeated) == (0, 0)


def test_esc_in_the_woken_turn_ends_the_guards_claim(talk):
    talk.arms_the_guard()
    talk.b_meets(OUTAGE)
    dies, is_woken, released = talk.mishap, threading.Event(), threading.Event()

    def hesitates(turn):
        if "Resume it with" in news_in(turn):
            is_woken.set()
            released.wait(60)
            return says("Too late.")
        return dies(turn)

    talk.mishap = hesitates
    terminal = talk.asks()
    terminal.wait_until(is_woken.is_set, patience=90)
    terminal.process.send("\x1b")
    terminal.wait_until(lambda: "You stopped it in the conversation" in talk.guard_log)
    released.set()

    assert not any(turn.is_revived for turn in talk.turns)


def test_a_cap_stops_our_agents_and_leaves_the_terminal_to_the_person(talk):
    talk.arms_the_guard("--max-tokens", "60000")
    talk.b_meets(OUTAGE)
    dies, endless = talk.mishap, [True]
    talk.mishap = lambda turn: uses("Bash", command="sleep 1") if turn.is_revived and endless else dies(turn)
    terminal = talk.asks()

    terminal.wait_until(lambda: "tokens of --max-tokens" in talk.guard_log, patience=120)

    terminal.wait_until(lambda: talk.status == "idle")
    endless.clear()
    talk.mishap = lambda turn: says("b took 3 steps") if turn.job == "b" else None
    talk.types(terminal, GO_ON)
    terminal.at(LAST_WORDS)
    assert (talk.reports, talk.repeated) == (1, 0)


def test_the_next_session_picks_up_a_guard_that_a_reboot_cut_off(talk):
    talk.arms_the_guard()
    talk.loses_b_and_the_terminal(lambda: usage_limit(resets_in=25))
    eventually(lambda: "Waiting until" in talk.guard_log)
    guard_process(talk).send_signal(signal.SIGKILL)

    talk.opens(*ALLOWED).wait_until(lambda: "Claude has answered" in talk.guard_log, patience=120)

    assert (talk.reports, talk.repeated) == (1, 0)


def test_off_stops_what_a_guard_that_was_killed_had_started(talk):
    talk.arms_the_guard()
    talk.loses_b_and_the_terminal(lambda: usage_limit(resets_in=5))
    released = threading.Event()
    talk.mishap = lambda turn: turn.is_revived and released.wait(90) and None
    eventually(lambda: any(turn.is_revived for turn in talk.turns), 90)
    guard_process(talk).send_signal(signal.SIGKILL)

    assert "has let go of" in talk.rescue("guard", "off")

    assert talk.status is None
    released.set()
    assert talk.finishes()["last_words"] == LAST_WORDS
    assert talk.repeated == 0


def woken_and_at_work(talk):
    """Return the terminal once the revived agent is at work in it, and the event that lets that agent go on."""
    talk.arms_the_guard()
    talk.b_meets(OUTAGE)
    is_at_work, released = holds_the_revived_agent(talk)
    terminal = talk.asks()
    terminal.wait_until(lambda: is_at_work.is_set() and talk.status != "waiting", patience=120)
    return terminal, released


def test_a_stop_under_workflows_holds_for_a_launch_of_the_guards(talk):
    terminal, released = woken_and_at_work(talk)
    terminal.process.send("/workflows")
    terminal.at("/workflows", ENTER)
    terminal.at("x to stop", "x")

    terminal.wait_until(lambda: "has not finished" in talk.guard_log, patience=60)
    released.set()

    assert "You stopped it" in talk.guard_log
    assert talk.guard_log.count("Waking the conversation") == 1


def test_to_quit_during_a_launch_of_the_guards_ends_its_claim(talk):
    terminal, released = woken_and_at_work(talk)
    terminal.process.send("/exit")
    terminal.at("/exit", ENTER)
    terminal.at("Background work is running", ENTER)
    terminal.finish()

    eventually(lambda: "has not finished" in talk.guard_log)
    released.set()

    assert "You stopped it" in talk.guard_log
    assert "Reopening" not in talk.guard_log


def test_a_launch_of_the_guards_is_seen_to_its_end_after_clear(talk):
    terminal, released = woken_and_at_work(talk)
    terminal.process.send("/clear")
    terminal.at("/clear", ENTER)
    terminal.wait_until(
        lambda: not any(talk.session in it.read_text() for it in talk.world.config.glob("sessions/*.json"))
    )
    released.set()

    terminal.wait_until(lambda: "has finished" in talk.guard_log, patience=90)

    assert talk.repeated == 0
