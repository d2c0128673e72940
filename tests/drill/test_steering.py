"""Edits, changed calls, packs and GitLab, launched on the real runtime."""

import shutil

import pytest

from tests.drill.night import after, usage_limit
from tests.drill.runtime import NEWEST, OLDER
from tests.support.gitlab import GitLab
from tests.support.runs import META

pytestmark = pytest.mark.drill
on_both = pytest.mark.parametrize("claude", [NEWEST, OLDER], indirect=True)

COUNT = "{ type: 'object', properties: { n: { type: 'number' } }, required: ['n'] }"
THREE = f"""
const a = await agent('Do teh a', {{ label: 'a' }})
const got = await agent('count', {{ label: 'count', schema: {COUNT} }})
return [a, await agent('use ' + got?.n, {{ label: 'use' }})]"""


def until_use(agent):
    if agent.task.startswith("use"):
        agent.fails()
    else:
        agent.returns({"n": 3} if agent.task == "count" else f"<{agent.task}>")


@on_both
def test_an_edit_keeps_what_holds_and_runs_what_no_longer_fits(world, claude):
    claude.launch({"script": META + THREE}, until_use)
    world.env["EDITOR"] = "sed -i.bak -e s/teh/the/ -e 's/{ n:/{ total:/' -e \"s/'n'/'total'/\" -e s/?.n,/?.total,/"
    plan = world.json("edit", claude.run_id, "--keep", "a")

    claude.launch(plan["launch"], lambda agent: agent.returns({"total": 5} if agent.task == "count" else agent.task))
    assert claude.tasks == ["count", "use 5"] and claude.record["result"] == ["<Do teh a>", "use 5"]
    assert world.json("results", plan["run_id"])["result"] == claude.record["result"]
    world.rescue("status", plan["run_id"], "--strict")


@on_both
def test_a_call_is_answered_by_hand_and_the_next_is_told_and_given_another_model(world, claude):
    claude.launch({"script": META + THREE}, lambda agent: until_use(agent) if agent.task != "count" else agent.fails())
    (file := world.root / "count.json").write_text('{"n": 7}')
    flags = ("--answer", f"count={file}", "--tell", "use=Be brief.", "--model", "use=haiku", "--stall", "use=900")

    claude.launch(world.plan(claude.run_id, *flags)["launch"], lambda agent: agent.returns(agent.prompt))
    assert claude.tasks == ["use 7"] and "Be brief." in claude.record["result"][1]
    assert "haiku" in claude.record["workflowProgress"][-1]["model"]


def test_an_error_in_a_relaunch_names_a_line_of_the_original(world, claude):
    script = META + "const a = await agent('a')\n\nreturn a.no.such"
    claude.launch({"script": script}, lambda agent: agent.hits_limit())
    first = claude.run_id
    (copy := world.root / "copy.js").write_text(script + " // mended")
    claude.launch(world.plan(first, "--script", copy)["launch"], lambda agent: agent.returns("A"))
    assert world.plan(first)["error"].endswith(f"(line {len(script.splitlines())})")


@on_both
def test_a_script_with_intl_is_narrowed_by_its_transcripts(world, claude):
    script = "const n = new Intl.NumberFormat('en').format(1234); return [await agent('a ' + n), await agent('b')]"
    claude.launch({"script": META + script}, lambda agent: agent.fails() if agent.task == "b" else agent.returns("A"))
    claude.launch(world.plan(claude.run_id)["launch"], lambda agent: agent.returns("B"))
    assert claude.tasks == ["b"] and claude.record["result"] == ["A", "B"]


@on_both
def test_an_issue_that_a_wrapper_opened_on_gitlab_is_not_opened_again(world, claude):
    gitlab = GitLab(world)
    del world.env["GH_REPO"]

    def agents(agent):
        known = [row["web_url"] for row in gitlab.rows["issues"] if row["web_url"] in agent.prompt]
        if known:
            return agent.returns(known[0])
        agent.bash("echo a | xargs -I {} glab issue create --title {} --description done")
        return agent.hits_limit()

    try:
        claude.launch({"script": META + "return agent('file it')"}, agents)
        plan = world.plan(claude.run_id)
        claude.launch(plan["launch"], agents)
    finally:
        gitlab.close()
    assert [effect["certainty"] for effect in plan["effects"]] == ["confirmed"]
    assert [row["web_url"] for row in gitlab.rows["issues"]] == [claude.record["result"]]


JOBS = "return [await agent('JOB a'), await agent('JOB b'), await agent('JOB c')]"


def test_finish_takes_a_pack_in_a_fresh_clone(world, night):
    night.work["a", 1] = "echo built >a.txt"
    night.dies(JOBS, after(1, usage_limit(), "b", "c"))
    world.rescue("pack", "--out", file := world.root / "run.pack")
    shutil.rmtree(world.config / "projects")
    world.sh("mv widgets old && git clone -q origin.git widgets", world.root)

    night.dead_run = file
    report = night.finish()
    assert report["finished"] and len(report["result"]) == 3
    assert (world.repo / "a.txt").read_text() == "built\n"
    assert not night.turns_of("a")


def test_finish_stops_at_max_calls(night):
    night.dies(JOBS, after(0, usage_limit(), "a", "b", "c"))
    assert night.finish("--max-calls", "2", status=5)["stopped"] == "max_calls"
    assert night.finish()["finished"] and not night.repeated
