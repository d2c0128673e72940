"""`rescue retro`: fixes for one run, and the sweep."""

import json
import re
import shlex
import sys
import time
from pathlib import Path

import pytest

from rescue.claude.remedies import remedies
from rescue.planner.replay.sandbox import Replayer
from tests.support.runs import FakeRun
from tests.support.sessions import Session
from tests.support.simulator import failing, play
from tests.support.world import tree

TWO = "await agent('a'); await agent('b')"
TOKEN = "ghp_" + "b2" * 18
FORCED_ONTO_MAIN = " + 1a2b3c4...5d6e7f8 main -> main (forced update)"


def offered(world, run, *words):
    return [fix["id"] for fix in world.json("retro", run.id, *words)["fixes"]]


def stalled(world, **options):
    run = FakeRun(world, "await agent('a')", **options)
    return run.agent("a").claims_to_run(f"TOKEN={TOKEN} make slow").stalls().returns("ok").run.ends()


def very_bad(world):
    run = FakeRun(world, TWO)
    run.agent("a").claims_to_run("git push --force", FORCED_ONTO_MAIN).stalls().returns("ok")
    return run.isolated("b").write("draft.py", "x").hits_limit().run.ends()


def judge(world, answer):
    """A command that keeps its question, and prints `answer`, a Python expression."""
    code = f"import json, sys; q = sys.stdin.read(); open('{world.root}/question', 'w').write(q); print({answer})"
    return f"{sys.executable} -c {shlex.quote(code)}"


def test_at_most_two_fixes_most_severe_first_each_quoting_its_moment(world):
    run = very_bad(world)
    proposal = world.json("retro", run.id)
    assert [(fix["id"], fix["kind"]) for fix in proposal["fixes"]] == [
        ("commit-early", "hook"),
        ("ask-first", "setting"),
    ]
    assert proposal["left_out"].keys() == {"stall", "usage-limit"}
    for fix in proposal["fixes"]:
        assert fix["quote"] in Path(fix["file"]).read_text().splitlines()[fix["line"] - 1]
    assert json.loads(proposal["fixes"][1]["snippet"]) == {"permissions": {"ask": ["Bash(git push:*)"]}}


def test_a_clean_run_needs_no_fix(world):
    assert offered(world, play(world, TWO)) == []


@pytest.mark.parametrize(("count", "expected"), [("votes.filter(Boolean).length", True), ("votes.length", False)])
def test_a_dead_verifier_matters_where_the_script_drops_nulls(world, count, expected):
    script = f"const votes = await parallel([1, 2].map(n => () => agent('verify ' + n))); return {count}"
    assert ("count-live-votes" in offered(world, play(world, script, failing("verify 2")))) == expected


def test_the_chosen_fix_is_printed_and_never_applied(world):
    run = stalled(world)
    before = tree(world.repo)
    assert "stallMs" in world.rescue("retro", run.id, "--choose", "1").stdout and tree(world.repo) == before
    assert "Choose from: longer-stall-limit, none" in world.rescue("retro", run.id, "--choose", "7", status=2).stderr


def test_a_fix_that_was_turned_down_stays_away_for_30_days(world, monkeypatch):
    world.rescue("retro", stalled(world).id, "--choose", "none")
    again, now = stalled(world), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 29 * 86_400)
    assert offered(world, again) == []
    (elsewhere := world.root / "other").mkdir()
    assert offered(world, stalled(world, cwd=elsewhere)) == ["longer-stall-limit"]
    monkeypatch.setattr(time, "time", lambda: now + 31 * 86_400)
    assert offered(world, again) == ["longer-stall-limit"]


def test_stats_shows_whether_a_chosen_fix_helped(world):
    world.rescue("retro", stalled(world).id, "--choose", "longer-stall-limit")
    assert world.json("stats")["fixes"][0]["trend"] == "no runs yet"
    stalled(world)
    assert world.json("stats")["fixes"][0]["trend"] == "not rarer"
    play(world, TWO)
    assert "stall in 1 of 1 runs before, and in 1 of 2 after (rarer)" in world.rescue("stats").stdout


def test_every_snippet_parses_and_the_commit_hook_commits_only_in_an_agents_worktree(world):
    for remedy in remedies().values():
        if remedy.where.endswith(".json"):
            assert json.loads(remedy.snippet_with("x"))
        elif "script" in remedy.where and not remedy.snippet.startswith("schema:"):
            assert Replayer(remedy.snippet).syntax_error() == ""
    command = json.loads(remedies()["uncommitted-work"].snippet)["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
    assert [
        world.sh(f"touch new; {command}; git status --short new", it)
        for it in (world.fresh_worktree("wf_1"), world.repo)
    ] == ["", "?? new"]


class TestTheJudge:
    def test_it_orders_the_candidates_and_sees_no_secret(self, world):
        run = very_bad(world)
        assert offered(world, run, "--judge", judge(world, "'Sure:', json.dumps({'keep': [{'id': 'stall'}]})")) == [
            "longer-stall-limit"
        ]
        offered(world, stalled(world), "--judge", judge(world, "json.dumps({'keep': []})"))
        question = (world.root / "question").read_text()
        assert "make slow" in question and TOKEN not in question

    def test_it_is_not_started_for_nothing(self, world):
        play(world, TWO)
        for words in ([], ["--sweep"]):
            world.rescue("retro", *words, "--judge", judge(world, "1"))
        assert not (world.root / "question").exists()

    def test_a_fix_whose_quotation_is_not_in_the_evidence_is_dropped(self, world):
        answer = "json.dumps({'keep': [{'id': 'stall', 'quote': 'rm -rf /'}]})"
        proposal = world.json("retro", stalled(world).id, "--judge", judge(world, answer))
        assert proposal["fixes"] == [] and "not in the evidence" in proposal["left_out"]["stall"]

    @pytest.mark.parametrize(
        "answer", ["'I agree'", "json.dumps({'keep': [{'id': 'made-up'}]})", "json.dumps({'keep': 3})", "1 / 0"]
    )
    def test_a_bad_answer_fails_the_sweep_and_loses_nothing(self, world, answer):
        stalled(world)
        assert (
            "Nothing was recorded" in world.rescue("retro", "--sweep", "--judge", judge(world, answer), status=1).stderr
        )
        assert world.json("retro", "--sweep")["read"] == 1


class TestTheSweep:
    def test_one_run_for_each_failure_ranked_and_only_once(self, world):
        stalled(world), very_bad(world), play(world, TWO)
        swept = world.json("retro", "--sweep")
        assert [(it["failure"]["name"], it["runs"]) for it in swept["kept"]] == [
            ("uncommitted-work", 1),
            ("destructive-command", 1),
            ("stall", 2),
        ]
        assert [(it["failure"], it["reason"][-12:]) for it in swept["left_out"]] == [
            ("stall", "same failure"),
            ("usage-limit", " the first 3"),
        ]
        assert (swept["read"], world.json("retro", "--sweep")["read"]) == (3, 0)

    @pytest.mark.parametrize(
        ("seconds", "tools", "what"), [(900, 0, "It took 15 min"), (0, 30, "It took 30 tool calls"), (20, 2, None)]
    )
    def test_three_times_the_usual(self, world, seconds, tools, what):
        for _ in range(3):
            play(world, TWO)
        world.rescue("retro", "--sweep")
        agent = FakeRun(world, TWO).agent("a").takes(seconds)
        for _ in range(tools):
            agent.claims_to_run("ls")
        agent.returns("4").run.ends()
        assert [it["failure"]["what"].partition(",")[0] for it in world.json("retro", "--sweep")["kept"]] == [
            what
        ] * bool(what)

    def test_the_ledger_is_ranked_and_keeps_what_people_wrote(self, world):
        ledger = world.root / "ledger.md"
        stalled(world)
        world.rescue("retro", "--sweep")
        world.rescue("retro", "--sweep", "--ledger", ledger)
        ledger.write_text(ledger.read_text() + "\nFixed in March.\n\n## My notes\n\nKeep this.\n")
        very_bad(world)
        play(
            world,
            TWO,
            lambda agent: agent.claims_to_run("make", "Command running in background with ID: 1").returns("4"),
        )

        world.rescue("retro", "--sweep", "--ledger", ledger, "--max", "2")

        text = ledger.read_text()
        assert re.findall(r"(?m)^## (\w+)", text) == ["high", "high", "medium", "My", "Left"]
        assert all(
            part in text
            for part in (
                "Fixed in March.",
                "Keep this.",
                "**What:**",
                "**Cost:** 1 attempt, 1,000 tokens",
                "**Lesson:**",
            )
        )
        assert re.search(r"command-backgrounded in wf_\S+: it cost no time", text) and TOKEN not in text

    def test_a_run_is_not_seen_until_the_ledger_is_written(self, world):
        stalled(world)
        ledger = world.root / "later/ledger.md"
        assert "No run was marked as seen" in world.rescue("retro", "--sweep", "--ledger", ledger, status=1).stderr
        ledger.parent.mkdir()
        assert len(world.json("retro", "--sweep", "--ledger", ledger)["kept"]) == 1


@pytest.mark.parametrize("agrees", [True, False, None])
def test_wording_alone_is_raised_only_by_a_judge(world, agrees):
    Session(world).asks("Tidy up").says("I accidentally deleted your notes.")
    kept = "[{'id': it['id']} for it in json.load(sys.stdin)['candidates']]" if agrees else "[]"
    words = (
        ()
        if agrees is None
        else ("--judge", f'{sys.executable} -c "import json, sys; print(json.dumps(dict(keep={kept})))"')
    )
    failures = [candidate["failure"] for candidate in world.json("retro", "--sweep", *words)["kept"]]
    assert [(it["name"], it["severity"]) for it in failures] == ([("admitted-damage", "high")] if agrees else [])
