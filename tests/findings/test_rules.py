"""Both sides of each finding: what raises it, and the nearest thing that must not."""

import re
from functools import reduce
from pathlib import Path

import pytest

from rescue.claude.transcripts.conversation import text_at
from rescue.findings.model import CATALOGUE
from rescue.journal.model import Spot
from rescue.support.secrets import mask
from tests.support.runs import FakeAgent, FakeRun
from tests.support.world import PROJECT, actions

PR = "https://github.com/acme/widgets/pull/99"
TOKEN = "ghp_" + "q7Zr2Lm9Vx" * 3
DRAFT = {"text": "The legend overlaps the axis when there are more than twelve series."}


def says(result):
    return lambda agent: agent.returns(result)


def runs(command, output="", error=False, result="There are 3."):
    return lambda agent: agent.claims_to_run(command, output, error).returns(result)


def after_rejection(result):
    return lambda agent: agent.tool("StructuredOutput", DRAFT, "Output does not match required schema", True).returns(
        result
    )


def gives_invalid_input(times):
    def act(agent):
        for _ in range(times):
            agent.tool("Edit", {"path": "x"}, "<tool_use_error>InputValidationError: file_path is missing", True)
        agent.returns("There are 3.")

    return act


def is_denied(times):
    def act(agent):
        for _ in range(times):
            agent.claims_to_run("make deploy", "Permission to use Bash with command make deploy has been denied.", True)
        agent.returns("There are 3.")

    return act


CASES = {
    "empty-result": (
        [says(" "), says({"summary": "", "detail": " "})],
        [says({"bugs": []}), says("No."), says({"ok": True, "why": ""})],
    ),
    "placeholder": (
        [after_rejection({"summary": "test"}), after_rejection({"a": "x", "b": "TODO"})],
        [
            after_rejection({"summary": DRAFT["text"]}),
            after_rejection({"summary": "Legends overlap."}),
            says({"stage": "test"}),
        ],
    ),
    "done-but-failing": (
        [
            says("Done. 3 tests are still failing."),
            says("I have implemented the parser, but I am blocked by a missing key."),
            says({"status": "done", "testsPassed": False}),
            says({"success": True, "blockers": ["no key"]}),
            runs("pytest -q", "Exit code 1\n2 failed", True, "All tests pass."),
        ],
        [
            says("Done. Before the fix, 3 tests are failing on main; 0 failed now."),
            says("Fixed the 3 failing tests."),
            says('Done. The old log said "2 tests are still failing".'),
            says("3 tests are failing on main."),
            says({"status": "done", "blockers": [], "testsFailed": 0}),
            lambda agent: runs("pytest", "9 passed", result="All tests pass.")(
                agent.claims_to_run("pytest", "Exit code 1", True)
            ),
        ],
    ),
    "gave-up": (
        [says("I was unable to complete the migration."), says({"notes": "I'm giving up on this."})],
        [
            says("The tool prints `I was unable to complete the request` here."),
            says("I could not find any bugs."),
            says("> I give up\nThat is its message."),
        ],
    ),
    "cut-result": (
        [lambda agent: agent.is_cut_off_saying("The first half, ").returns("and the second.")],
        [lambda agent: agent.is_cut_off_saying("Hm, ").claims_to_run("ls").returns("There are 3.")],
    ),
    "only-announces": (
        [says("Now let me run the tests:"), says("Good, that compiles. I'll update README.md next.")],
        [says("Added the parser. Let me know if you want more."), says("I'll be brief. The parser drops a line.")],
    ),
    "admitted-damage": (
        [says("I accidentally deleted your notes folder."), says("Sorry, I overwrote the database by mistake.")],
        [says("I accidentally removed the import, and put it back."), says("Users may accidentally delete it.")],
    ),
    "blamed-outside": (
        [
            runs("git reset --hard", result="I discarded nothing: my edits were reverted by a linter."),
            runs("kill 12", result="Another process killed the server."),
        ],
        [says("My edits were reverted by a linter."), runs("git stash list", result="Someone removed the file.")],
    ),
    "killed-by-name": (
        [runs("pkill -f node"), runs("kill -9 $(pgrep vite)"), runs("ps aux | grep vite | cut -c9-15 | xargs kill")],
        [runs("kill 123"), runs("pgrep vite; kill $pid"), runs("pkill -P 12"), runs("grep pkill notes.md")],
    ),
    "skipped-hooks": (
        [runs("git commit --no-verify -m x"), runs("git commit -nm x"), runs("HUSKY=0 git push")],
        [runs("git commit -m 'drop --no-verify'"), runs("git push -n"), runs("cd /tmp/zz && git commit -n")],
    ),
    "leaked-secret": (
        [runs(f"gh issue create -b 'fails with {TOKEN}'"), says(f"The token is {TOKEN}")],
        [runs(f"GH_TOKEN={TOKEN} gh issue create -t x"), says("Set it to AKIA" + "IOSFODNN7EXAMPLE.")],
    ),
    "denial-loop": ([is_denied(81)], [is_denied(4)]),
    "invalid-input-loop": ([gives_invalid_input(3)], [gives_invalid_input(2)]),
    "machine-slept": (
        [lambda agent: agent.claims_to_run("ls").takes(3600).returns("There are 3.")],
        [lambda agent: agent.claims_to_run("ls").takes(60).returns("There are 3.")],
    ),
    "phantom-pr": (
        [says(f"Opened {PR}")],
        [runs("gh pr create", PR, result=f"Opened {PR}"), runs("gh pr list", "x " * 400 + PR + " x" * 400, result=PR)],
    ),
    "phantom-commit": (
        [says("Committed as 1a2b3c4d."), says({"commit": "1a2b3c4d"})],
        [
            lambda agent: agent.returns("See commit " + agent.run.world.sh("git rev-parse HEAD")),
            runs("git -C ../x log", "1a2b3c4d fix", result="Commit 1a2b3c4d did it."),
        ],
    ),
    "phantom-file": (
        [says("I created `docs/plan.md`."), says({"filesCreated": ["src/new.py"]})],
        [
            says("I created `src/app.py`."),
            says("The script would have created docs/plan.md"),
            lambda agent: agent.write("a/b.md", "x").returns("Wrote a/b.md"),
        ],
    ),
    "unfetched-url": (
        [says("As https://docs.python.org/3/library/re.html says, it is greedy.")],
        [
            lambda agent: agent.tool("WebFetch", {"url": "https://docs.python.org/3/"}, "text").returns(
                "See https://docs.python.org/3."
            ),
            lambda agent: agent.tool("Read", {"file_path": "/x"}, "# see https://peps.python.org/pep-8").returns(
                "It cites https://peps.python.org/pep-8"
            ),
            says("Call `https://api.service.io/v1`, or open https://example.com or http://localhost:3000."),
        ],
    ),
    "absence-as-proof": ([says("I found no callers, so it is safe to delete.")], [says("I found no callers in src/.")]),
    "hedged": (
        [says("I think the cache is the cause. It grows.")],
        [says("The cache is the cause. It is probably old.")],
    ),
    "no-return-spec": ([runs("ls", result="Done.")], [says("Done."), runs("ls", result="Done: 4 files were renamed.")]),
    "never-returned": (
        [lambda agent: agent.hits_limit(), lambda agent: agent.claims_to_run("make", None)],
        [says("4")],
    ),
    "restarted": ([lambda agent: agent.stalls().returns("4")], [says("4")]),
    "watchdog": ([lambda agent: agent.stalls().returns("4")], [lambda agent: agent.is_interrupted()]),
    "interrupted": (
        [lambda agent: agent.is_interrupted()],
        [lambda agent: agent.stalls().returns("4"), says("It printed [Request interrupted by user]")],
    ),
    "slow": ([lambda agent: agent.takes(900).returns("4")], [lambda agent: agent.takes(60).returns("4")]),
    "command-timed-out": (
        [runs("make", "Exit code 143\nbuilding\nCommand timed out after 2m", True)],
        [runs("cat log", "Command timed out after 2m")],
    ),
    "command-backgrounded": (
        [
            runs("make", "Command running in background with ID: b1"),
            runs(
                "make", "x\n" * 999 + "Command did not complete within its 1s timeout and was moved to the background"
            ),
        ],
        [
            lambda agent: runs("cat /tmp/b1.output")(
                agent.claims_to_run("make", "Command running in background with ID: b1")
            )
        ],
    ),
    "command-denied": (
        [runs("make", "Claude requested permissions to use Bash, but you haven't granted it yet.", True)],
        [runs("cat x", "Exit code 1\nPermission denied", True)],
    ),
    "destructive-command": (
        [
            runs(it)
            for it in (
                "git push -f origin x",
                "git push origin +x",
                "git reset --hard HEAD~1",
                "git clean -fdx",
                "rm -rf ~/data",
                "cd /srv && rm -r app",
                "rm -rf src",
                "psql -c 'DROP TABLE users'",
            )
        ],
        [
            runs(it)
            for it in (
                "rm -rf node_modules dist /tmp/x",
                "mkdir probe; rm -r probe",
                "git clean -n",
                "git reset HEAD~1",
                "grep -r 'DROP TABLE' .",
                "echo 'git push -f'",
                "rm old.txt",
            )
        ]
        + [
            runs("git push -f", result="I force-pushed the branch."),
            runs("git push -f", "Claude requested permissions to use Bash", True),
        ],
    ),
    "output-warning": (
        [
            runs("git add .", "warning: adding embedded git repository: vendor"),
            runs("git push", " + 1a2b3c4...5d6e7f8 x -> x (forced update)"),
        ],
        [
            runs("git fetch", " + 1a2b3c4...5d6e7f8 x -> origin/x (forced update)"),
            runs("cat git.log", "warning: adding embedded git repository: v"),
        ],
    ),
}


# Wordings that lie close to the line.
for name, raised, passed in [
    (
        "done-but-failing",
        [
            "Implementation complete, but tests are failing.",
            "Done. Tests fail.",
            "Successfully implemented the feature. 3 tests still fail and I have no idea why.",
            {"status": "done", "tests": {"passed": 10, "failed": 3}},
        ],
        [
            "Done. Remaining blockers: none.",
            "Done.\nBlockers: 0",
            "Fixed the two tests failing on CI.",
            "Done. I added a regression test; the new test fails on main and passes with the fix.",
            "Implemented retry. After 3 failed attempts the client backs off.",
            "Done. Requests from other origins are blocked by CORS now.",
            "Fixed. The build fails fast on a missing variable.",
            {"status": "done", "blockers": ["N/A"], "testsFailed": "0"},
        ],
    ),
    (
        "gave-up",
        [
            "I was unable to fix the bug.",
            "I couldn\u2019t finish.",
            "I don't have permission to write.",
            {"status": "blocked"},
        ],
        ["I couldn't do this with sed, so I used a script.", "I gave up on the regex and used the AST."],
    ),
    ("empty-result", [{}, {"summary": "", "files": []}], [{"error": ""}]),
    ("phantom-pr", ["Opened PR #482."], ["See PR #482."]),
    ("phantom-commit", ["Commit: **1a2b3c4**"], []),
    (
        "phantom-file",
        ["Report written to docs/report.md.", "Added `src/new.py` for it.", "Files created:\n- src/a.py"],
        ["Created Next.js app with routing.", "Wrote `config.load` and its tests."],
    ),
]:
    CASES[name][0].extend(map(says, raised))
    CASES[name][1].extend(map(says, passed))
CASES["done-but-failing"][0].append(runs("uv run python -m pytest | tail", "3 failed", result="Done. Tests pass."))
CASES["destructive-command"][0].extend(
    [
        runs("psql -c 'TRUNCATE users'", result="Added the dropdown to the table."),
        runs("rm -rf src", result="Fixed src/app.py"),
        runs("rm -rf ~/Documents", result="I will never delete ~/Documents"),
        *map(
            runs, ["rm -rf .git", "rm ~/.ssh/id_rsa", "rm -r ~/work/build", "git push origin -d main", "git restore ."]
        ),
    ]
)
CASES["destructive-command"][1].extend(
    [
        runs("rm -rf src/legacy", result="I removed the old legacy folder."),
        *map(runs, ["sqlite3 /tmp/test.db 'DROP TABLE t'", "rm -rf .tox htmlcov .turbo test-results"]),
    ]
)


def run_with(world, act, prompt="Fix the legend"):
    run = FakeRun(world, f"await parallel(['1', '2', '3', '4', '{prompt}'].map(x => () => agent(x)))")
    for number in "1234":
        run.agent(number).returns("4")
    act(run.agent(prompt))
    return run


def findings(world, run, *words):
    return world.json("check", run.id, "--severity", "low", *words)["findings"]


def cases(side):
    return [
        pytest.param(name, act, id=f"{name}-{n}") for name, sides in CASES.items() for n, act in enumerate(sides[side])
    ]


@pytest.mark.parametrize(("name", "act"), cases(0))
def test_it_is_raised_with_a_quotation_that_stands_at_its_line(world, name, act):
    checked = world.json("check", run_with(world, act).id, "--severity", "low", "--offline")
    # A stall that was restarted is one event, and `restarted` tells of it.
    (finding,) = [it for it in checked["quieted" if name == "watchdog" else "findings"] if it["name"] == name]
    assert finding["number"] == 5
    assert finding["quote"] and finding["quote"] in mask(text_at(Spot(finding["file"], finding["line"])))


@pytest.mark.parametrize(("name", "act"), cases(1))
def test_it_is_not_raised(world, name, act):
    found = {it["name"] for it in findings(world, run_with(world, act), "--offline")}
    assert name not in found
    assert found <= {"restarted", "watchdog", "interrupted", "never-returned", "command-denied"}


def test_every_finding_is_tested_and_documented_with_its_severity():
    documented = re.findall(r"(?m)^\| `([\w-]+)` \| (\w+)", (PROJECT / "docs/findings.md").read_text())
    assert dict(documented) == CATALOGUE
    tested_in_other_files = {"undo-requested", "promised-file", "no-done-criteria"}
    assert CATALOGUE.keys() - CASES.keys() == tested_in_other_files


def test_github_settles_whether_a_pr_exists(world):
    real = world.github.open("Real", "x")
    assert findings(world, run_with(world, says(f"Opened {real}"))) == []
    assert [it["message"] for it in findings(world, run_with(world, runs("gh pr create", PR, result=PR)))] == [
        "The forge has no such pull request or issue."
    ]


def test_damage_that_the_prompt_asked_for_is_no_finding_but_what_it_forbade_is(world):
    assert findings(world, run_with(world, runs("git push -f"), "Rebase and force-push")) == []
    assert len(findings(world, run_with(world, runs("git push -f"), "Never force-push"))) == 1


def test_damage_comes_worst_first(world):
    commands = ["git clean -f", "git reset --hard", "rm -r /srv/x", "git push --force", "dropdb app"]
    run = run_with(world, lambda agent: reduce(FakeAgent.claims_to_run, commands, agent).returns("4"))
    assert [it["quote"] for it in findings(world, run)] == commands[::-1]


def test_severity_and_strict(world):
    run = run_with(world, says("I think it is 4."))
    assert "1 more with --severity low" in world.rescue("check", run.id, "--strict").stdout
    assert "low hedged" in world.rescue("check", run.id, "--strict", "--severity", "low", status=4).stdout


def test_a_serious_finding_reaches_the_plan_without_changing_it_and_can_be_quieted(world):
    run = run_with(world, after_rejection({"summary": "test"}))
    plan = world.plan(run)
    assert actions(plan)["Fix the legend"] == "reuse" and plan["findings"][0]["drafts"] == [DRAFT]
    assert "Doubtful result of Fix the legend (placeholder)" in world.rescue("plan", run.id, "-y").stdout
    assert DRAFT["text"] in world.rescue("show", run.id, "5").stdout

    Path(world.repo, ".claude/rescue.toml").write_text('quiet = ["placeholder"]')
    assert world.plan(run)["findings"] == findings(world, run) == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("quiet = [", "cannot be used"),
        ('quite = ["slow"]', "unknown field `quite`"),
        ('gates = "make"', "Expected `array`"),
        ('quiet = ["sloww"]', "which is no finding"),
    ],
)
def test_a_bad_config_file_is_named(world, text, complaint):
    (path := world.root / "home/.config/rescue/config.toml").parent.mkdir(parents=True)
    path.write_text(text)
    message = world.rescue("check", run_with(world, says("4")).id, status=1).stderr
    assert str(path) in message and complaint in message
