"""`rescue status`, and the checklist that ticks what it can prove."""

import json
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from rescue.generator.checklist import playbooks
from rescue.journal.model import CAUSE_WORDS
from tests.support.simulator import echo, failing, play

SCRIPT = "return parallel(['a', 'b'].map(x => () => agent(x, { label: 'build-' + x, isolation: 'worktree' })))"
SHIP = "git add -A && git commit -qm b && git push -q origin feat/b"


@pytest.fixture
def plan(world):
    def act(agent):
        if agent.prompt == "a":
            agent.returns(agent.opens_pr("a").url)
        else:
            agent.bash("git switch -qc feat/b && echo 1 >one && echo 2 >two").hits_limit()

    return world.plan(play(world, SCRIPT, act))


def relaunch(world, plan, *commands, before=(), restore=True):
    def act(agent):
        for command in [*before, *plan["salvage"][0]["restore"].split("\n")[: None if restore else 1], *commands]:
            agent.bash(command)
        echo(agent)

    world.follow_steps(plan, destructive=False)
    return play(world, plan, act)


def test_each_stage_of_a_rescue_shows(world, plan):
    status = world.json("status")
    assert (status["done"], status["relaunches"], status["missing"]) == (False, [], ["build-b"])
    assert not any(step["done"] for step in status["steps"]) and status["salvage"][0]["state"] == "waiting"

    world.follow_steps(plan, destructive=False)
    assert [step["done"] for step in world.json("status")["steps"]] == [True, True, True, False, False]
    assert plan["launch"]["scriptPath"] in world.rescue("status").stdout

    second = relaunch(world, plan, SHIP)
    status = world.json("status", second.id)
    assert status["done"] and status["relaunches"] == [{"run_id": second.id, "state": "finished"}]
    assert (status["missing"], status["salvage"][0]["state"]) == ([], "pushed")

    world.follow_steps(plan)
    assert world.rescue("status").stdout.endswith("Nothing is left to do.\n")


def test_a_rescue_that_died(world, plan):
    second = play(world, plan, failing("b"))
    status = world.json("status")
    assert (status["relaunches"][0]["state"], status["missing"]) == ("interrupted", ["build-b"])
    assert status["next"].endswith(f"rescue finish {second.id}")


@pytest.mark.parametrize(
    ("commands", "restore", "state", "absent"),
    [
        (["git add -A && git commit -qm b"], True, "committed", []),
        (["echo edited >>one", SHIP], True, "pushed", []),
        (["rm two", SHIP], True, "restored", ["two"]),
        (["echo other >one && echo other >two", SHIP], False, "waiting", []),
    ],
)
def test_whether_the_salvage_arrived(world, plan, commands, restore, state, absent):
    relaunch(world, plan, *commands, restore=restore)
    (arrival,) = (status := world.json("status"))["salvage"]
    assert (arrival["state"], arrival["absent"]) == (state, absent)
    assert status["done"] == (state in ("committed", "pushed"))


def test_a_duplicate_is_noticed(world, plan):
    relaunch(world, plan, SHIP, "gh pr create --title a")
    status = world.json("status")
    assert len(status["duplicates"][0]) == 2 and not status["done"]


@pytest.mark.parametrize(
    ("before", "after", "detail"),
    [
        ([], ["test -f one"], "exited 0"),
        ([], ["cd . && test -f one 2>&1 && true"], "exited 0"),
        (["test -f one || true", "touch x; test -f one; true"], [], "not seen to run after the salvage arrived"),
        ([], ["echo test -f one"], "not seen to run after the salvage arrived"),
        ([], ["test -f one | cat"], "ran, but a pipe or another command hid its exit status"),
        ([], ["test -f one || true"], "ran, but a pipe or another command hid its exit status"),
        ([], ["test -f one", "mv one uno", "test -f one"], "failed"),
    ],
)
def test_a_gate_counts_only_if_it_was_seen_to_exit_0_after_the_restore(world, plan, before, after, detail):
    relaunch(world, plan, *after, before=before)
    (world.repo / ".claude/rescue.toml").write_text('gates = ["test -f one"]')
    (gate,) = world.json("status")["gates"]
    assert (gate["detail"], gate["passed"]) == (detail, detail == "exited 0")
    assert [gate["command"] for gate in world.json("status", "--gate", "make")["gates"]] == ["make"]


def test_status_needs_a_plan_but_the_checklist_does_not(world):
    run = play(world, SCRIPT, failing("b"))
    assert f"rescue plan {run.id}" in world.rescue("status", status=1).stderr
    assert "- [ ] Written: reuse 1, run 1" in world.rescue("checklist").stdout


def test_the_checklist_has_the_runs_names_and_ticks_what_is_proven(world, plan):
    before = world.rescue("checklist", "--gate", "true").stdout
    assert re.findall(r"(?m)^## (.*)", before)[:7] == [
        "Journal read",
        "Effects that exist",
        "Salvage",
        "Narrowed script",
        "Branches freed",
        "Agents briefed",
        "Gates re-run",
    ]
    assert f"- [x] PR <{world.github.url_of('a')}>" in before and "- [ ] Free `feat/b`" in before
    assert f"sh {plan['out_dir']}/free-branches.sh" in before
    assert f"sh {plan['out_dir']}/clean-up.sh" in before
    assert not any(step["command"] in before for step in plan["steps"])
    assert playbooks.read_playbook("usage-limit").before_relaunch[0] in before

    relaunch(world, plan, "true", SHIP)
    world.follow_steps(plan)
    world.rescue("checklist", "--gate", "true", "-o", "list.json")
    items = [
        item for section in json.loads((world.repo / "list.json").read_text())["sections"] for item in section["items"]
    ]
    assert {item["done"] for item in items} == {True, None}
    assert {step["command"] for step in plan["steps"]} <= {item["command"] for item in items}


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("form", ["md", "html"])
def test_agent_text_stays_text(world, form):
    label = '`` <img src=x onerror=a()> [l](http://e) **b**\n# "h" ```'
    run = play(
        world,
        f"await agent('a', {{ label: {json.dumps(label)} }})",
        lambda it: it.bash("git switch -qc '<u>`x`' && echo >x").hits_limit(),
    )
    world.plan(run)
    text = world.rescue("checklist", "--format", form).stdout
    page = Tags(MarkdownIt().render(text) if form == "md" else text)
    assert not page.tags & {"img", "script", "strong", "u"} and page.links == []
    assert " ".join(label.split())[:35] in page.text


def test_the_timeline_shows_each_attempt_and_the_kill(world, plan):
    page = world.rescue("checklist", "--format", "html").stdout
    assert re.findall(r'<i class="(\w+)" style', page) == ["completed", "killed"]
    assert "first kill" in page and Tags(page).links == [world.github.url_of("a")]


@pytest.mark.parametrize(
    "words",
    [
        ["show"],
        ["show", "--json"],
        *(["checklist", "--gate=secretgate", f"--format={it}"] for it in ("md", "json", "html")),
    ],
)
def test_a_shared_report_holds_nothing_of_the_run_but_its_shape(world, words):
    def act(agent):
        if agent.prompt == "secretprompt":
            agent.opens_pr("secretbranch").returns("I was unable to complete secretresult")
        else:
            agent.write("secretfile", "x").claims_to_run("git reset --hard secretcommand").fails(
                "API Error: secreterror"
            )

    script = """export const meta = { name: 'secretname', description: 'd' }
    await agent('secretprompt', { isolation: 'worktree', phase: 'secretphase' })
    await agent('b', { isolation: 'worktree', label: 'secretlabel' })"""
    first = play(world, script, act)
    second = play(world, world.plan(first, "--note", "secretnote"), act)

    private, public = (world.rescue(*words, *share).stdout for share in ([], ["--share"]))

    ids = [first.id, second.id, first.run.session, *(agent.id for run in (first, second) for agent in run.run.agents)]
    assert "secret" in private and "call 2" in public
    assert not [text for text in ("secret", "acme", "github", str(world.root), "wf_", *ids) if text in public]


def test_every_cause_has_a_whole_playbook():
    names = {path.stem for path in playbooks.folder().glob("*.md")}
    assert names == {*playbooks._PAGES.values(), "duplicates"} and len(names) == 7
    assert playbooks._PAGES.keys() == CAUSE_WORDS.keys() - {""}
    for page in map(playbooks.read_playbook, names):
        assert page.title and page.recognise and page.safe and page.before_relaunch
