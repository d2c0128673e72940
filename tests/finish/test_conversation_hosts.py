"""The person's own conversation hosts the rescue: reopened, woken, or asked to go on. Claude then writes its report."""

import json
import re
import signal
import subprocess
import sys
import threading
import uuid

import pytest

from rescue.claude import markers
from tests.drill.night import after, refusal, says, usage_limit, uses
from tests.drill.test_finish import eventually
from tests.support.runs import META

REQUEST = "Audit it, and then write it up."
SCRIPT = META + "return agent('JOB a')"
REPORT = "Here is the report."


class Talk:
    """A conversation in a terminal, whose Claude obeys orders, resumes when told to go on, and reports on a result."""

    def __init__(self, night):
        self.night, self.reports, self.process = night, 0, None
        self.mishap = after(2, usage_limit())
        night.mishap = lambda turn: self.mishap(turn) or self._reply(turn)

    def launch(self, script=SCRIPT):
        night = self.night
        night.session, night.first_call = str(uuid.uuid4()), uses("Workflow", script=script)
        command = [night.program, REQUEST, "--session-id", night.session, "--allowedTools", "Workflow,Bash"]
        self.process = subprocess.Popen(command, cwd=night.world.repo, env=night.env, stdin=subprocess.PIPE, text=True)
        eventually(lambda: any("<task-notification>" in turn.text for turn in night.turns) and self.is_idle)
        night.dead_run, self.mishap = night.run_id, lambda turn: None
        return self

    @property
    def is_idle(self):
        return any('"idle"' in path.read_text() for path in self.night.world.config.glob("sessions/*.json"))

    def resume(self, prompt):
        """As the person does in a new terminal, until Claude has replied."""
        night, before = self.night, len(self.night.turns)
        command = [night.program, prompt, "--resume", night.session]
        self.process = subprocess.Popen(command, cwd=night.world.repo, env=night.env, stdin=subprocess.PIPE, text=True)
        eventually(lambda: len(night.turns) > before and self.is_idle)
        return self

    def type(self, prompt):
        print(prompt, file=self.process.stdin, flush=True)

    def close(self):
        if self.process and not self.process.stdin.closed:
            self.process.communicate()

    def _reply(self, turn):
        roles = [message["role"] for message in turn.request["messages"]]
        if not turn.is_lead or REQUEST not in turn.text or "assistant" not in roles:
            return None
        contents = [message["content"] for message in turn.request["messages"][-roles[::-1].index("assistant") :]]
        news = "\n".join(content for content in contents if isinstance(content, str))
        if order := re.search(r"Call Workflow with (\{.*\})", news):
            return uses("Workflow", **json.loads(order[1]))
        if news.startswith("go on"):
            return uses("Workflow", script=SCRIPT, resumeFromRunId=self.night.dead_run)
        if "a took 3 steps" in news:
            self.reports += 1
            return says(REPORT)
        return says("I will wait.")


@pytest.fixture
def talk(night):
    talk = Talk(night)
    yield talk
    talk.close()


@pytest.fixture
def with_the_plugin(night):
    night.world.log_in()
    night.rescue("setup", "--yes", "--claude", night.program)
    yield
    night.rescue("guard", "off")


def hosts_of_launches(night):
    return {path.parents[1].name for path in night.world.config.glob("projects/*/*/workflows/wf_*.json")}


def test_a_closed_conversation_is_reopened_with_the_persons_request(night, talk):
    talk.launch().close()

    report = night.finish("--in-conversation")

    assert report["result"] == "a took 3 steps"
    assert night.repeated == 0
    assert talk.reports == 1
    assert hosts_of_launches(night) == {night.session}
    assert night.stand_in.launchers[-1]["words"][-1] == REQUEST


def test_a_call_that_had_not_started_starts_in_the_conversation_too(night, talk):
    talk.launch(META + "const a = await agent('JOB a'); return a && [a, await agent('JOB b')]").close()

    assert night.finish("--in-conversation")["result"] == ["a took 3 steps", "b took 3 steps"]
    assert hosts_of_launches(night) == {night.session}


def test_a_limit_that_claude_meets_while_it_only_has_to_answer_is_a_stop_at_until(night, talk):
    talk.mishap = lambda turn: usage_limit() if "<task-notification>" in turn.text else None
    talk.launch().close()
    talk.mishap = lambda turn: usage_limit(3600)

    assert night.finish("--in-conversation", "--until", "10m", status=5)["stopped"] == "until"
    assert night.repeated == 0


def test_where_it_cannot_be_reopened_a_launcher_does_the_round_and_that_is_said(night, talk):
    talk.launch().close()
    night.stand_in.misbehave(has_no_background=True)

    report = night.finish("--in-conversation")

    assert report["result"] == "a took 3 steps"
    assert night.repeated == 0
    assert len(hosts_of_launches(night)) == 2
    assert "unknown option '--bg'" in night.said + str(report)


def test_a_conversation_that_ignores_its_order_twice_gives_way_to_a_launcher(night, talk):
    talk.launch().close()
    talk.mishap = lambda turn: says("I will not.") if turn.is_lead and REQUEST in turn.text else None

    assert night.finish("--in-conversation")["result"] == "a took 3 steps"

    assert night.repeated == 0
    assert len(hosts_of_launches(night)) == 2


def test_a_cap_ends_the_conversation_that_it_reopened_and_the_agent_can_go_on_later(world, night, talk):
    talk.launch().close()
    released = threading.Event()
    talk.mishap = lambda turn: (released.wait(60) and None) if len(turn.seen) == 3 else None

    report = night.finish("--in-conversation", "--max-tokens", "25000", status=5)
    released.set()

    assert report["stopped"] == "max_tokens"
    assert not list(world.config.glob("sessions/*.json"))
    assert night.finish()["result"] == "a took 3 steps"
    assert night.repeated == 0


def test_go_on_in_an_open_conversation_becomes_a_rescue(night, talk, with_the_plugin):
    talk.launch().type("go on")

    eventually(lambda: talk.reports)

    assert night.turns_of("a")[-1].is_revived
    assert night.repeated == 0
    assert hosts_of_launches(night) == {night.session}


def test_the_guard_wakes_an_open_conversation(night, talk, with_the_plugin):
    night.rescue("guard", "on", "--yes", "--in-conversation", "--claude", night.program)

    talk.launch()
    eventually(lambda: talk.reports)

    assert night.repeated == 0
    assert len(night.stand_in.launchers) == 1


def test_guard_off_stops_an_agent_in_the_open_conversation_after_its_step_and_leaves_the_terminal(
    night, talk, with_the_plugin
):
    night.rescue("guard", "on", "--yes", "--in-conversation", "--claude", night.program)
    talk.launch()
    talk.mishap = lambda turn: uses("Bash", command="sleep 0.2") if turn.job else None
    eventually(lambda: any(turn.is_revived for turn in night.turns))

    night.rescue("guard", "off")

    eventually(lambda: len(list(night.world.config.glob("projects/*/*/workflows/wf_*.json"))) == 2)
    assert talk.process.poll() is None
    assert talk.reports == 0


def test_the_result_of_a_launchers_round_reaches_the_open_conversation_with_the_next_prompt(
    night, talk, with_the_plugin
):
    talk.launch()
    night.finish()

    talk.type("How did it go?")

    eventually(lambda: talk.reports, 20)
    assert night.repeated == 0


def guard_log(night):
    return "".join(path.read_text() for path in night.world.root.glob("home/.local/state/rescue/guard/*.log"))


def arm_the_guard(night, *words):
    night.rescue("guard", "on", "--yes", "--in-conversation", "--claude", night.program, *words)


def test_what_the_person_writes_during_the_wait_stops_it_on_every_host(night, talk):
    talk.mishap = after(2, usage_limit(120))
    talk.launch().close()
    finish = night.start_finish("--in-conversation")
    next(line for line in finish.stderr if "Waiting until" in line)

    talk.resume("Stop. Do not go on with the audit.").close()

    report = json.loads(finish.communicate(timeout=60)[0])
    assert report["stopped"] == "person_wrote"
    assert "Do not go on" in report["message"]
    assert not any(turn.is_revived for turn in night.turns)


def test_finishing_all_leaves_out_a_run_after_which_the_person_wrote(night, talk):
    talk.launch().close()
    talk.resume("Stop. Do not go on with the audit.").close()

    report = night.world.json("finish", "--all", "--yes", "--as-before", "--claude", night.program)

    assert report["chosen"] == []
    assert "Do not go on" in report["left_out"][0]["why"]


def test_the_caps_hold_for_our_agents_after_the_person_has_written(night, talk, with_the_plugin):
    arm_the_guard(night, "--max-tokens", "150000")
    talk.launch()
    has_written = threading.Event()
    talk.mishap = lambda turn: has_written.wait(60) and uses("Bash", command="sleep 0.2") if turn.job else None
    eventually(lambda: any(turn.is_revived for turn in night.turns))
    talk.type("How is it going?")
    eventually(lambda: any("How is it going?" in turn.text for turn in night.turns if turn.is_lead))
    has_written.set()

    eventually(lambda: len(list(night.world.config.glob("projects/*/*/workflows/wf_*.json"))) == 2)

    eventually(lambda: "has not finished" in guard_log(night))
    assert talk.process.poll() is None


def launches_another_workflow_on_the_result(steps):
    launched = []

    def mishap(turn):
        if turn.is_lead and "a took 3 steps" in turn.text and not launched:
            launched.append(turn)
            return uses("Workflow", script=META + "return agent('JOB w')")
        if turn.is_lead and "w is done" in turn.text:
            return says("Now I have both.")
        if turn.job == "w":
            return uses("Bash", command="sleep 0.3") if len(turn.used) < steps else says("w is done")
        return None

    return mishap


def test_it_follows_a_workflow_that_claude_launches_on_the_result(night, talk):
    talk.launch().close()
    talk.mishap = launches_another_workflow_on_the_result(steps=8)

    assert night.finish("--in-conversation", tools="Bash,Workflow")["last_words"] == "Now I have both."


def test_the_caps_hold_for_a_workflow_that_claude_launches_on_the_result(world, night, talk):
    talk.launch().close()
    talk.mishap = launches_another_workflow_on_the_result(steps=500)

    report = night.finish("--in-conversation", "--max-tokens", "200000", tools="Bash,Workflow", status=5)

    assert report["stopped"] == "max_tokens"
    assert night.turns_of("w")
    assert not list(world.config.glob("sessions/*.json"))


SLOW_TO_REOPEN = """#!{python}
import json, os, pathlib, sys, time
if "--bg" not in sys.argv:
    os.execv({claude!r}, [{claude!r}, *sys.argv[1:]])
parent, draft = os.getppid(), pathlib.Path({noted!r} + "~")
draft.write_text(json.dumps(sys.argv[1:]))
draft.rename({noted!r})
while os.getppid() == parent:
    time.sleep(0.1)
"""


def interrupt_while_it_reopens(night, number):
    """Return the command that was to start the conversation, and which the background service is slow to run."""
    noted, slow = night.world.root / "reopening.json", night.world.root / "slow-claude"
    slow.write_text(SLOW_TO_REOPEN.format(python=sys.executable, claude=str(night.program), noted=str(noted)))
    slow.chmod(0o755)
    finish = night.start_finish("--in-conversation", "--claude", slow)
    eventually(noted.exists)
    finish.send_signal(number)
    finish.communicate()
    return [night.program, *json.loads(noted.read_text())]


def test_a_reopening_that_was_interrupted_launches_nothing_when_it_comes_after_all(world, night, talk):
    talk.launch().close()
    before = len(night.turns)
    command = interrupt_while_it_reopens(night, signal.SIGINT)

    subprocess.run(command, cwd=world.repo, env=night.env, check=True)
    eventually(lambda: talk.is_idle)
    subprocess.run([night.program, "stop", night.session[:8]], env=night.env, check=True)

    assert len(night.turns) == before


def test_the_persons_prompt_is_not_taken_for_ours_after_finish_was_killed(night, talk, with_the_plugin):
    talk.launch().close()
    interrupt_while_it_reopens(night, signal.SIGKILL)

    talk.resume("Forget the audit. What time is it?").close()

    assert not any(turn.is_revived for turn in night.turns)
    assert not any(markers.OUR_PROMPT in turn.text for turn in night.turns)


def test_two_runs_of_one_conversation_go_on_one_after_the_other(night, talk):
    second, dies = [uses("Workflow", script=META + "return agent('JOB b')")], talk.mishap
    talk.mishap = lambda turn: second.pop() if turn.is_lead and turn.used == ["Workflow"] and second else dies(turn)
    talk.launch()
    talk.mishap = dies
    eventually(lambda: len(list(night.world.config.glob("projects/*/*/workflows/wf_*.json"))) == 2 and talk.is_idle)
    talk.close()
    released = threading.Event()
    talk.mishap = lambda turn: (released.wait(60) and None) if turn.job else None

    finishes = []
    for record in list(night.world.config.glob("projects/*/*/workflows/wf_*.json")):
        night.dead_run = record.stem
        finishes.append(night.start_finish("--in-conversation"))
        eventually(lambda: any(turn.is_revived for turn in night.turns))
    next(line for line in finishes[1].stderr if "Waiting for its turn" in line)
    released.set()

    results = {json.loads(finish.communicate(timeout=90)[0])["result"] for finish in finishes}
    assert results == {"a took 3 steps", "b took 3 steps"}
    assert night.repeated == 0


def test_a_limit_at_which_the_guard_gave_up_does_not_hold_a_run_that_was_launched_later(night, talk, with_the_plugin):
    arm_the_guard(night)
    talk.mishap = after(2, usage_limit(3 * 86_400, "seven_day"))
    talk.launch().close()
    eventually(lambda: "past --until" in guard_log(night))
    night.turns.clear()

    talk.mishap = after(2, refusal(529, "overloaded_error"), "c")
    talk.launch(META + "return agent('JOB c')").close()

    eventually(lambda: any(turn.is_revived and turn.job == "c" for turn in night.turns))
