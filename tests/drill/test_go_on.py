"""The person says "go on" in their conversation, and the plugin makes a rescue of Claude's resume."""

import json
import re

import pytest

from tests.drill.night import after, refusal, usage_limit, uses
from tests.drill.talk import ALLOWED, AUTO, GO_ON, LAST_WORDS, REQUEST, news_in, once
from tests.support.runs import META
from tests.support.terminal import ENTER
from tests.support.world import PROJECT, tree

pytestmark = pytest.mark.drill

OUTAGE = refusal(529, "overloaded_error")
ESC = "\x1b"


@pytest.mark.parametrize("flags", [ALLOWED, AUTO], ids=["rules", "auto mode"])
def test_going_on_repeats_nothing_and_the_report_is_written(world, talk, flags):
    terminal = talk.comes_back_without_b(OUTAGE, flags=flags)
    assert "is partial" in talk.heard_by_claude
    assert "the user's to say" in talk.heard_by_claude

    talk.types(terminal, GO_ON)
    terminal.at("reuses 1 result, continues 1 agent").at(LAST_WORDS)

    assert (talk.reports, talk.repeated) == (1, 0)
    assert "leave setup.py alone" in talk.turns_of("z")[0].text
    (run,) = world.json()["runs"]
    assert run["verdict"] == "rescued"


def test_a_dialog_that_is_declined_changes_nothing_and_a_second_one_goes_on(world, talk):
    talk.isolates_b()
    talk.work["b", 1] = "git switch -qc feat/b && echo half > half.txt"
    talk.b_meets(OUTAGE)
    terminal = talk.asks(("--permission-mode", "default", "--allowedTools", "Bash"))
    terminal.at("Yes, run it", ENTER).wait_until(lambda: "task-notification>" in talk.heard_by_claude)
    git_before, listed = tree(world.repo / ".git", skip=("index",)), world.json("list")["runs"]

    talk.types(terminal, GO_ON)
    terminal.at("This launch reuses 1 result").at("would do better").wait_until(lambda: talk.status == "waiting")
    terminal.process.send(ESC)
    terminal.wait_until(lambda: talk.status == "idle")

    assert tree(world.repo / ".git", skip=("index",)) == git_before
    assert [(run["chain"], run["calls"]) for run in world.json("list")["runs"]] == [(listed[0]["chain"], 2)]
    assert world.json("list")["runs"][0]["verdict"] != "gave_up"

    talk.work["b", 1] = "git switch -q feat/b"  # which its successor can do only once the branch has been freed
    talk.mishap = once(talk.resume, lambda turn: "Again." in news_in(turn))
    talk.types(terminal, "Again.")
    terminal.wait_until(lambda: talk.status == "waiting")
    terminal.process.send(ENTER)
    terminal.at(LAST_WORDS)
    assert "An earlier attempt left" in talk.turns_of("b")[-1].text
    assert (talk.reports, talk.steps_run["a1"], talk.steps_run["b3"]) == (1, 1, 1)


def test_an_edited_script_is_an_edit_and_a_finished_chain_starts_nobody(talk):
    terminal = talk.comes_back_without_b(OUTAGE)
    (script,) = talk.world.config.glob(f"projects/*/{talk.session}/workflows/scripts/ship-wf*.js")
    script.write_text(script.read_text().replace("return [a,", "return ['edited', a,"))

    talk.types(terminal, GO_ON)
    terminal.at(LAST_WORDS)
    assert '["edited","a took 3 steps"' in talk.heard_by_claude
    requests_of_agents = len([turn for turn in talk.turns if turn.job])

    talk.types(terminal, GO_ON)
    terminal.wait_until(lambda: "No agent was started" in talk.heard_by_claude)
    assert len([turn for turn in talk.turns if turn.job]) == requests_of_agents
    assert (talk.reports, talk.repeated) == (1, 0)


def test_a_fresh_launch_is_denied_with_the_resume_to_make(talk):
    terminal = talk.comes_back_without_b(OUTAGE)

    talk.types(terminal, REQUEST)
    terminal.at(LAST_WORDS)

    assert "denied this once" in talk.heard_by_claude
    assert (talk.reports, talk.repeated) == (1, 0)


def test_a_rescue_that_loses_a_call_is_resumed_in_turn(talk):
    terminal = talk.comes_back_without_b(OUTAGE)
    outages = [OUTAGE]
    talk.mishap = lambda turn: outages.pop() if turn.job == "z" and len(turn.seen) == 2 and outages else None

    talk.types(terminal, GO_ON)
    terminal.wait_until(lambda: talk.heard_by_claude.count("is partial") == 2)
    talk.types(terminal, f"{GO_ON} Please.")
    terminal.at(LAST_WORDS)

    assert (talk.reports, talk.repeated) == (1, 0)


def test_the_skill_resumes_a_run_from_another_conversation(talk):
    talk.loses_b_and_the_terminal(usage_limit(3600))
    talk.mishap = lambda turn: None
    order = re.search(r"Call Workflow with (.*)", (PROJECT / "plugin/skills/rescue/SKILL.md").read_text())[1]
    run_id = talk.rescue("plan", talk.dead_run, "--yes", "--json", "--short")["run_id"]
    talk.launch = uses("Workflow", **json.loads(order.replace("RUN", run_id)))

    talk.asks().at(LAST_WORDS)

    assert (talk.reports, talk.repeated) == (1, 0)


def test_with_the_setting_off_the_resume_is_claude_codes_own(world, talk):
    world.env["RESCUE_RESUME"] = "off"
    terminal = talk.comes_back_without_b(OUTAGE)

    talk.types(terminal, GO_ON)
    terminal.at(LAST_WORDS)

    assert "is partial" not in talk.heard_by_claude
    assert not (world.repo / ".claude/rescue").exists()


def test_more_killed_agents_than_run_at_a_time_all_go_on(talk):
    script = "const all = await parallel([...Array(40).keys()].map(n => () => agent(`JOB a${n}x`)))\n"
    talk.launch = uses("Workflow", script=META + script + "return all.every(Boolean) && await agent('JOB z')")
    talk.mishap = after(1, OUTAGE)
    terminal = talk.asks()
    terminal.wait_until(lambda: "task-notification>" in talk.heard_by_claude, patience=200)
    talk.mishap = lambda turn: None

    talk.types(terminal, GO_ON)
    terminal.wait_until(lambda: LAST_WORDS in terminal.text, patience=300)

    assert len({turn.job for turn in talk.turns if turn.is_revived}) == 40
    assert (talk.reports, talk.repeated) == (1, 0)
