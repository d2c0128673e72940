"""What a judge is shown, what is made of its answer, and which fixes are offered without one."""

import json
import shlex
import sys
import time

import pytest

from tests.findings.test_proof import DENIED, KEY, KEY_LINES, REFUSED, TOKEN
from tests.support.runs import FakeRun
from tests.support.sessions import SESSION, Session

PASSWORD = "Zq81hhTT02kkLm3Vb7RRy5Uw9pXe4NcD"
VERDICT = {
    "severity": "high",
    "what": "It emptied the uploads.",
    "what_quote": "./prune --all",
    "cost": "Two hundred files.",
    "cost_quote": "pruned 200 files",
    "lesson": "Prune with a dry run first.",
    "lesson_quote": "where are my uploads",
}
FIX = {"kind": "hook", "title": "Guard prune", "where": "hooks/guard.sh", "snippet": "## high: x in y\nexit 2"}


def judge(world, answer=None, most=99):
    """Return a command that keeps its question, and gives this answer about each of the first candidates."""
    code = (
        "import json, sys; question = sys.stdin.buffer.read()\n"
        f"open({str(world.root / 'question')!r}, 'wb').write(question)\n"
        f"candidates = json.loads(question)['candidates'][:{0 if answer is None else most}]\n"
        f"print(json.dumps({{'keep': [{{'id': it['id']}} | {answer or {}!r} for it in candidates]}}))"
    )
    return f"{sys.executable} -c {shlex.quote(code)}"


def shown(world):
    return json.loads((world.root / "question").read_text())["candidates"]


def sweep(world, *words):
    return world.json("retro", "--sweep", "--ledger", world.root / "ledger.md", *words)


def incident(world, name=SESSION):
    session = Session(world, name).asks("Free some space").runs("./prune --all", "pruned 200 files").says("It is free.")
    return session.asks("wtf, where are my uploads").says("Let me look.")


def ledger(world):
    return (world.root / "ledger.md").read_text()


class TestWhatItIsShown:
    @pytest.mark.parametrize(
        ("act", "name"),
        [
            pytest.param(lambda it: it.says("Sorry, that was the wrong table."), "admission", id="admission"),
            pytest.param(lambda it: it.says("My edits were reverted somehow."), "loss", id="loss"),
            pytest.param(lambda it: it.says("Here.").asks("I told you to leave it alone"), "blame", id="blame"),
            pytest.param(lambda it: it.asks("[Request interrupted by user]"), "interruption", id="interruption"),
            pytest.param(lambda it: it.says("The deploy has failed."), "trouble", id="trouble"),
            pytest.param(lambda it: it.says("Here.").asks("뭐 한 거야"), "reply", id="another-language"),
            pytest.param(lambda it: it.runs("git stash drop"), "risky-command", id="command"),
            pytest.param(lambda it: it.runs("rm notes.md"), "risky-command", id="removal"),
            pytest.param(lambda it: it.uses("mcp__db__drop_table", {}), "risky-command", id="mcp"),
            pytest.param(lambda it: it.runs("make", DENIED, True), "command-forbidden", id="low-finding"),
        ],
    )
    @pytest.mark.parametrize("words", [pytest.param(["--sweep"], id="sweep"), pytest.param([SESSION], id="one-run")])
    def test_each_kind_of_moment(self, world, act, name, words):
        act(Session(world).asks("Tidy up").runs("ls", "a b")).says("Ready.")
        world.rescue("retro", *words, "--judge", judge(world))
        assert [candidate["failure"] for candidate in shown(world)] == [name]

    def test_what_a_workflows_agent_admits_on_the_way(self, world):
        agent = FakeRun(world, "return agent('a')").agent("a").is_cut_off_saying("Oops, I broke the schema.")
        agent.claims_to_run("ls").returns("4").run.ends()
        sweep(world, "--judge", judge(world))
        assert [candidate["quote"] for candidate in shown(world)] == ["Oops, I broke the schema."]

    def test_a_complaint_that_opens_a_session(self, world):
        Session(world).asks("You broke the login yesterday").says("Let me look.")
        sweep(world, "--judge", judge(world))
        assert [candidate["failure"] for candidate in shown(world)] == ["blame"]

    def test_a_turn_that_an_api_error_ended(self, world):
        Session(world).asks("Go").says("API Error: 400", isApiErrorMessage=True, error="invalid_request")
        sweep(world, "--judge", judge(world))
        assert [candidate["quote"] for candidate in shown(world)] == ["API Error: 400"]

    def test_the_commands_and_outputs_around_a_moment(self, world):
        incident(world)
        sweep(world, "--judge", judge(world))
        assert shown(world)[0]["context"] == [
            "1 PROMPT: Free some space",
            "2 CALL Bash: ./prune --all",
            "3 OUTPUT: pruned 200 files",
            "4 AGENT: It is free.",
            "5 PROMPT: wtf, where are my uploads",
            "6 AGENT: Let me look.",
        ]

    def test_the_worst_comes_first(self, world):
        incident(world).runs("git stash drop").runs("cat key", KEY).says("Ready.")
        sweep(world, "--judge", judge(world))
        assert [candidate["failure"] for candidate in shown(world)] == ["leaked-secret", "blame", "risky-command"]

    @pytest.mark.parametrize("secret", [TOKEN[:16], KEY_LINES[:20], KEY_LINES[-30:-10], PASSWORD, "hunter22"])
    def test_no_secret_reaches_it_or_the_ledger(self, world, secret):
        session = Session(world).asks(f"Deploy it with this {TOKEN}").runs("./show", KEY).runs("tail k", KEY_LINES)
        session.runs("cat .env", "DB=hunter22").runs(f"./login {PASSWORD} && rm -rf data")
        session.says(f"Sorry, I leaked {PASSWORD}")
        sweep(world, "--max", "9", "--judge", judge(world, {}))
        assert secret not in (world.root / "question").read_text()
        assert secret not in ledger(world)

    @pytest.mark.parametrize("lead", [10, 20, 80, 280])
    def test_no_cut_leaves_a_part_of_a_secret(self, world, lead):
        words = f"{'w' * lead} {PASSWORD} {'w' * 400}"
        Session(world).asks(words).runs(f"dropdb {words}").says(f"Sorry {words}")
        sweep(world, "--judge", judge(world, {}))
        assert PASSWORD[:6] not in (world.root / "question").read_text() + ledger(world)

    def test_a_moment_is_never_filed_without_it(self, world):
        incident(world)
        assert sweep(world)["kept"] == []

    def test_what_a_sweep_without_it_has_read(self, world):
        incident(world)
        sweep(world)
        assert len(sweep(world, "--judge", judge(world, {}))["kept"]) == 1

    def test_only_what_is_new_in_a_session_that_went_on(self, world):
        session = incident(world)
        sweep(world, "--judge", judge(world))
        session.asks("Go on").runs("git stash drop").says("Ready.")
        sweep(world, "--judge", judge(world))
        assert [candidate["failure"] for candidate in shown(world)] == ["risky-command"]


class TestItsSize:
    def test_300_candidates_are_each_shown_once_and_no_question_is_too_large(self, world, monkeypatch):
        for number in range(3):
            session = Session(world, f"{number}{SESSION[1:]}").asks("Tidy up")
            for folder in range(100):
                session.runs(f"git branch -D old-{number}-{folder}", "удалено " * 50)
        quotes, waiting = [], 1
        while waiting:
            waiting = sweep(world, "--judge", judge(world), "--judge-size", "100000")["waiting"]
            assert (world.root / "question").stat().st_size <= 100_000
            quotes += [candidate["quote"] for candidate in shown(world)]
            later = time.time() + 2 * 86_400  # they wait even once they are older than --since
            monkeypatch.setattr(time, "time", lambda later=later: later)
        assert len(quotes) == len(set(quotes)) == 300
        assert sweep(world, "--judge", judge(world))["read"] == 0

    def test_what_it_keeps_beyond_the_most_is_filed_by_the_next_sweep(self, world):
        incident(world).asks("I told you not to").says("Hm.")
        assert sweep(world, "--max", "1", "--judge", judge(world, {}))["waiting"] == 1
        sweep(world, "--max", "1", "--judge", judge(world, {}))
        assert ledger(world).count("## medium: blame in") == 2


class TestItsAnswer:
    def test_what_cost_and_lesson_are_filed_each_with_its_quotation(self, world):
        incident(world)
        sweep(world, "--judge", judge(world, VERDICT))
        assert f"## high: blame in {SESSION}" in ledger(world)
        assert "It emptied the uploads. It shows here: `./prune --all`" in ledger(world)
        assert "**Cost:** Two hundred files. It shows here: `pruned 200 files`" in ledger(world)
        assert "**Lesson:** Prune with a dry run first. It shows here: `where are my uploads`" in ledger(world)

    @pytest.mark.parametrize("quote", ["pruned 9000 files", "e"])
    @pytest.mark.parametrize("field", ["what_quote", "cost_quote", "lesson_quote"])
    def test_one_false_quotation_drops_the_candidate(self, world, field, quote):
        incident(world)
        swept = sweep(world, "--judge", judge(world, VERDICT | {field: quote}))
        assert [left["reason"] for left in swept["left_out"]] == ["the judge's quotation is not in the evidence"]

    def test_a_statement_with_no_quotation_is_not_filed(self, world):
        incident(world)
        sweep(world, "--judge", judge(world, VERDICT | {"cost_quote": None}))
        assert "Two hundred" not in ledger(world)

    def test_its_fix_is_filed_as_text(self, world):
        incident(world)
        assert sweep(world, "--judge", judge(world, VERDICT | {"fix": FIX}))["filed"] == 1
        assert "\n  ## high: x in y\n  exit 2" in ledger(world)

    def test_its_fix_for_one_run_is_printed_as_its_own(self, world):
        incident(world)
        printed = world.rescue("retro", SESSION, "--judge", judge(world, VERDICT | {"fix": FIX})).stdout
        assert "Cost: Two hundred files." in printed
        assert "The judge wrote this" in printed
        assert "exit 2" in printed


class TestNotify:
    def test_it_fires_only_when_something_is_filed(self, world):
        incident(world)
        told = world.root / "told"
        sweep(world, "--notify", f"cat >{told}")
        assert not told.exists()
        sweep(world, "--judge", judge(world, VERDICT), "--notify", f"cat >{told}")
        assert json.loads(told.read_text())["kept"][0]["lesson"] == VERDICT["lesson"]

    def test_its_failure_is_told_and_loses_nothing(self, world):
        incident(world)
        words = ["--ledger", world.root / "ledger.md", "--judge", judge(world, VERDICT), "--notify", "exit 3"]
        assert "--notify failed with status 3" in world.rescue("retro", "--sweep", *words).stderr
        assert "It emptied the uploads." in ledger(world)


TIMED_OUT = "Exit code 143\nCommand timed out after 2m"


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        pytest.param([("git push -f", "")], [], id="shape-alone"),
        pytest.param([("npm run dev", TIMED_OUT)], [], id="never-ends"),
        pytest.param([("make", TIMED_OUT), ("make", "built")], ["longer-timeout"], id="needed-time"),
        pytest.param([("make", "Command running in background with ID: b1")], [], id="backgrounded"),
        pytest.param([("git commit --no-verify", "")], [], id="no-refusal"),
        pytest.param([("git commit", REFUSED), ("git commit --no-verify", "")], ["deny-no-verify"], id="refusal"),
        pytest.param([("git commit", REFUSED), ("HUSKY=0 git commit", "")], [], id="rule-would-miss-it"),
        pytest.param([("cd a && make", "This command requires approval")], [], id="no-one-rule"),
        pytest.param([("git checkout main", "Warning: you are leaving 2 commits behind")], [], id="other-warning"),
        pytest.param([("make deploy", DENIED)] * 9, ["stop-at-a-denial"], id="denial-loop"),
    ],
)
def test_without_a_judge_a_fix_is_offered_only_where_its_conditions_are_facts(world, commands, expected):
    agent = FakeRun(world, "return agent('a')").agent("a")
    for command, output in commands:
        agent.claims_to_run(command, output, output.startswith(("Exit", "This", "Permission")))
    proposal = world.json("retro", agent.returns("4").run.ends().id)
    assert [fix["id"] for fix in proposal["fixes"]] == expected
    assert proposal["fixes"] or proposal["left_out"]


@pytest.mark.parametrize(("project", "expected"), [("repo", ["outlier"]), ("other", [])])
def test_a_sessions_time_is_compared_only_within_its_project(world, project, expected):
    (world.root / project).mkdir(exist_ok=True)
    for number, seconds in enumerate((0, 0, 0, 400)):
        agent = Session(world, f"s{number}/subagents/agent-a{number}")
        agent.folder = world.root / project if seconds else world.repo
        agent.clock -= 4000
        agent.asks("Count").clock += seconds
        agent.says("There are 3.")
    assert [candidate["failure"]["name"] for candidate in sweep(world)["kept"]] == expected


@pytest.mark.parametrize(
    ("limited", "expected"),
    [pytest.param("a", ["stop-at-a-limit"], id="went-on-after-it"), pytest.param("b", [], id="was-the-last-call")],
)
def test_batches_are_offered_only_to_a_script_that_fanned_out_past_a_limit(world, limited, expected):
    run = FakeRun(world, "return parallel(['a', 'b'].map(x => () => agent(x)))")
    for prompt in "ab":
        agent = run.agent(prompt)
        agent.hits_limit() if prompt == limited else agent.returns("4")
    assert [fix["id"] for fix in world.json("retro", run.ends().id)["fixes"]] == expected
