"""`rescue run`, as cron starts it night after night."""

import pytest

from tests.drill.night import refusal, says, usage_limit, uses
from tests.drill.runtime import NEWEST
from tests.support.runs import META

FAILS = refusal(400, "invalid_request_error", "Output blocked by content filtering policy")
BOTH = "const verdict = await agent('JOB check'); const report = await agent('JOB report')\n"


class Cron:
    def __init__(self, night, script):
        self.night, self.verdict, self.report = night, "PASS", says("sent")
        self.script = night.world.root / "nightly.js"
        self.script.write_text(META + script)
        night.mishap = self.model

    def model(self, turn):
        return {"check": says(self.verdict), "report": self.report}.get(turn.job)

    def runs(self, *words, status=0):
        command = ["run", str(self.script), "--yes", "--json", "--claude", self.night.program]
        return self.night.rescue(*command, *words, status=status)


def test_after_a_failed_call_the_next_night_is_a_new_run(night):
    cron = Cron(night, BOTH + "return [verdict, report]")
    cron.report = FAILS
    first = cron.runs(status=5)

    cron.verdict, cron.report = "FAIL", says("sent")
    second = cron.runs()

    assert second["result"] == ["FAIL", "sent"]
    assert f"rescue finish {first['chain'][0]}" in " ".join(night.said.split())


def test_after_a_throw_the_next_night_is_a_new_run(night):
    cron = Cron(night, BOTH + "if (report !== 'sent') throw new Error('unsent')\nreturn verdict")
    cron.report = says("the mail server is down")
    assert cron.runs(status=5)["stopped"] == "script"

    cron.verdict, cron.report = "FAIL", says("sent")

    assert cron.runs()["result"] == "FAIL"


@pytest.mark.parametrize(
    "ending", ["return [verdict, report]", "return [verdict, report.trim()]"], ids=["gap", "throw"]
)
def test_a_run_that_a_limit_cut_short_is_continued(night, ending):
    cron = Cron(night, BOTH + ending)
    cron.report = usage_limit(resets_in=7200)
    assert cron.runs("--until", "1h", status=5)["stopped"] == "until"

    cron.verdict, cron.report = "FAIL", says("sent")

    assert cron.runs("--now")["result"] == ["PASS", "sent"]


def test_the_advice_of_a_stop_goes_on_with_its_run(night):
    cron = Cron(night, BOTH + "return [verdict, report]")
    cron.report = FAILS
    assert "--skip 2" in cron.runs(status=5)["next"]

    cron.verdict = "FAIL"

    assert cron.runs("--skip", "2")["result"] == ["PASS", None]


def pushes_once(turn):
    if not turn.job:
        return None
    if not turn.used:
        return uses("Bash", command="git push origin HEAD:refs/heads/nightly")
    return says("refused" if any(block.get("is_error") for block in turn.blocks) else "pushed")


@pytest.mark.parametrize("flags", [(), ("--", "--settings", '{"env": {"CI": "1"}}')], ids=["no flags", "no rights"])
def test_a_refused_command_stops_the_run_and_names_flags_that_work(night, flags):
    cron = Cron(night, "return agent('JOB a')")
    night.mishap = pushes_once

    stopped = cron.runs(*flags, status=5)

    assert stopped["stopped"] == "denied"
    assert "--allowedTools 'Bash(git push:*)'" in stopped["next"]
    assert night.follow(stopped["next"].replace("'[masked]'", "{}"))["result"] == "pushed"


def test_with_rights_that_were_chosen_a_refusal_is_the_agents_own_business(night):
    cron = Cron(night, "return agent('JOB a')")
    night.mishap = pushes_once

    report = cron.runs("--", "--allowedTools", "Bash(git status:*)")

    assert report["result"] == "refused"
    assert [denial["label"] for denial in report["denials"]] == ["JOB a"]


def cut_short(night):
    cron = Cron(night, BOTH + "return [verdict, report]")
    cron.report = usage_limit(resets_in=7200)
    first = cron.runs("--until", "1h", status=5)
    cron.report = says("sent")
    return cron, first["run_id"]


def test_after_a_rescue_by_hand_the_next_night_is_a_new_run(world, night):
    cron, run_id = cut_short(night)
    plan = world.json("plan", run_id, "--yes")
    assert not [warning for warning in plan["warnings"] if "edit" in warning]
    night.first_call = uses("Workflow", scriptPath=f"{plan['out_dir']}/narrowed.js")
    night.converse(None, None)
    cron.verdict = "FAIL"

    assert cron.runs("--now")["result"] == ["FAIL", "sent"]


def test_after_the_work_was_launched_anew_the_next_night_is_a_new_run(night):
    cron, _ = cut_short(night)
    night.first_call = uses("Workflow", script=cron.script.read_text())
    night.converse(None, None)
    cron.verdict = "FAIL"

    assert cron.runs("--now")["result"] == ["FAIL", "sent"]


def test_a_run_that_met_no_trouble_is_not_called_rescued(world, night):
    Cron(night, BOTH + "return [verdict, report]").runs()

    assert [run["verdict"] for run in world.json("--since", "1d")["runs"]] == ["finished"]


@pytest.mark.drill
@pytest.mark.parametrize("night", [NEWEST], indirect=True)
def test_a_key_in_the_shell_does_not_pay_for_a_run_that_the_login_began(world, night):
    _, run_id = cut_short(night)
    login = {turn.authorization for turn in night.turns}
    world.env["ANTHROPIC_API_KEY"] = "sk-ant-made-up-000000000000000000000"

    night.rescue("finish", run_id, "--yes", "--now", "--claude", night.program)

    assert {turn.authorization for turn in night.turns} == login
