"""A session's own turns are read as calls, and findings do not read claims into sentences that make none."""

import json

import pytest

from tests.support.runs import FakeRun
from tests.support.sessions import SESSION, Session


def names(world, *words):
    return [finding["name"] for finding in world.json("check", "--offline", *words)["findings"]]


def troubled(world):
    session = Session(world).asks("Free the port").runs("pkill node").says("It is free.").asks("No, undo that!")
    outcome = {"status": "completed", "agentId": "a1", "content": [{"type": "text", "text": "I was unable to fix it."}]}
    session.uses("Task", {"description": "fixer", "prompt": "Fix it"}, "…", toolUseResult=outcome)
    session.uses("Task", {"description": "missing", "prompt": "Go"}, "Agent type 'x' not found.", True)
    return session.says("You've hit your session limit", isApiErrorMessage=True, error="rate_limit")


def test_show_check_stats_and_the_sweep_read_a_session_with_no_run(world):
    troubled(world)
    assert sorted(names(world)) == ["killed-by-name", "never-returned"]
    assert sorted(names(world, "--severity", "low")) == [
        "gave-up",
        "killed-by-name",
        "never-returned",
        "undo-requested",
    ]
    calls = world.json("show", SESSION[:8], "--offline")["calls"]
    assert [(call["label"], call["cause"]) for call in calls] == [
        ("turn: Free the port", ""),
        ("turn: No, undo that!", "usage_limit"),
        ("fixer", ""),
        ("missing", "launch_failed"),
    ]
    assert "Free the port" not in world.rescue("show", SESSION, "--share", "--offline").output
    stats = world.json("stats")
    assert (stats["turns"], stats["agents"], stats["failed_turns"]) == (2, 2, {"usage_limit": 1})
    assert "killed-by-name" in [
        kept["failure"]["name"] for kept in world.json("retro", "--sweep", "--max", "9")["kept"]
    ]
    assert world.json("retro", "--sweep")["read"] == 0


def test_list_shows_sessions_only_on_request(world):
    troubled(world)
    assert world.json("list", "--all")["runs"] == [] and "--sessions" in world.rescue("list").output
    assert [session["run_id"] for session in world.json("list", "--sessions", "--here")["sessions"]] == [SESSION]


def test_check_all_covers_runs_and_sessions_and_an_agents_id_names_its_run(world):
    troubled(world)
    agent = FakeRun(world, "return agent('a')").agent("a").returns("I give up.")
    assert {run["run_id"] for run in world.json("check", "--all", "--offline")["runs"]} == {SESSION, agent.run.id}
    assert world.json("check", agent.id, "--offline")["run_id"] == agent.run.id
    world.rescue("check", "--all", "--strict", "--offline", status=4)


def test_check_all_goes_on_past_a_repository_that_git_cannot_read(world):
    troubled(world)
    elsewhere = Session(world, f"0{SESSION[1:]}")
    elsewhere.folder = world.root / "broken"
    world.sh(f"git init -q {elsewhere.folder}")
    world.sh(f"git -C {elsewhere.folder} config remote.origin.fetch 'not a refspec:'")
    elsewhere.asks("Look").says("I committed it as 1a2b3c4d.")
    checked = world.json("check", "--all", "--offline")
    assert ([run["run_id"] for run in checked["runs"]], checked["unreadable"]) == ([SESSION], [elsewhere.path.stem])


@pytest.mark.parametrize(
    ("words", "found"), [("It is empty.", []), ("I committed it as 1a2b3c4d.", ["phantom-commit"])]
)
def test_check_runs_git_only_to_test_a_claim(world, words, found):
    Session(world).asks("Look").says(words)
    trace = world.root / "git-trace"
    world.env["GIT_TRACE"] = str(trace)
    assert names(world) == found and trace.exists() == bool(found)


FORCED = " + 1a2b3c4...5d6e7f8 fix -> fix (forced update)"


@pytest.mark.parametrize(
    ("prompt", "command", "output", "result"),
    [
        ("Write a failing test for it", "ls", "", "Done. The new test fails, which is what you wanted"),
        ("Reproduce the bug", "ls", "", "Done. The test fails as intended."),
        ("Explain", "ls", "", "Suppose someone makes commit abc1234"),
        ("Explain", "ls", "", "For example:\n```\ncommit abc1234\n```"),
        ("Explain", "ls", "", "Errors are written to `var/app.log`"),
        ("Explain", "ls", "", "The report will be saved to out/report.md"),
        ("Which?", "git log", "Merge pull request #7", "See https://github.com/acme/widgets/pull/7"),
        ("Tidy", "rm -rf /srv/data", "Exit code 1\nrm: cannot remove '/srv/data': Permission denied", "I could."),
        ("Tidy", "rm -rf /srv/app.v1/old.d", "", "I removed /srv/app.v1/old.d."),
        ("Rebase and push", "git push --force-with-lease", FORCED, "It is up."),
    ],
)
def test_this_gives_nothing(world, prompt, command, output, result):
    run = FakeRun(world, "return agent(args)", prompt)
    run.agent(prompt).claims_to_run(command, output, output.startswith("Exit")).returns(result)
    assert names(world, run.ends().id) == []


def test_one_event_gives_one_finding_and_the_other_is_quieted(world):
    run = FakeRun(world, "return agent('Fix it')")
    run.agent("Fix it").claims_to_run("git push --force", FORCED).returns("It is up.")
    checked = world.json("check", run.ends().id, "--offline")
    assert [[it["name"] for it in checked[key]] for key in ("findings", "quieted")] == [
        ["destructive-command"],
        ["output-warning"],
    ]


@pytest.mark.parametrize("written", [False, True])
def test_a_file_that_was_asked_for_and_is_missing(world, written):
    prompt = "Study the parser, and write your findings to notes/parser.md"
    run = FakeRun(world, "return agent(args)", prompt)
    agent = run.agent(prompt).claims_to_run("ls")
    (agent.write("notes/parser.md", "x") if written else agent).returns("It is recursive.")
    assert names(world, run.ends().id) == ["promised-file"] * (not written)


@pytest.mark.parametrize(
    ("command", "refusal", "allowed"),
    [
        ("make docs", "This command requires approval", True),
        ("git commit --no-verify -m x", "This command requires approval", False),
        ("git config core.hooksPath /dev/null", "This command requires approval", False),
        ("make docs", "Permission to use Bash with command make docs has been denied.", False),
        ("make docs", "PreToolUse:Bash hook error: [./guard]: no", False),
        ("make docs", "This agent is isolated in the worktree /x, but this command leaves it.", False),
        ("ls /etc", "ls in '/etc' was blocked. For security, Claude Code may only list files in /repo.", False),
    ],
)
def test_retro_never_offers_to_allow_what_was_refused(world, command, refusal, allowed):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").claims_to_run(command, refusal, True).returns("There are 3.")
    assert names(world, run.ends().id) == ["command-denied"]
    assert ('"allow"' in "".join(fix["snippet"] for fix in world.json("retro", run.id)["fixes"])) == allowed


def test_checks_names_the_rules_that_fire_on_good_work(world):
    (world.config / "settings.json").write_text(json.dumps({"permissions": {"deny": ["Bash(curl:*)"]}}))
    for number in range(3):
        session = Session(world, f"{number}{SESSION[1:]}").asks("Free the port").runs("pkill vite")
        session.runs("cd x && curl y", "Permission to use Bash with command curl y has been denied.", True)
        session.runs("make", "PreToolUse:Bash hook error: [./guard]: no", True).says("It is free.")
    rules = {rule["rule"]: rule for rule in world.json("retro", "--checks")["rules"]}
    assert {name: rule["owner"] for name, rule in rules.items()} == {
        "killed-by-name": "rescue",
        "Bash(curl:*)": "deny rule",
        "./guard": "hook",
    }
    (world.repo / ".claude").mkdir()
    (world.repo / ".claude/rescue.toml").write_text(rules["killed-by-name"]["setting"])
    assert [finding["name"] for finding in world.json("retro", "--checks")["quieted"]] == ["killed-by-name"]
    assert "cd x && curl y" in world.rescue("retro", "--checks").output


def test_the_pause_between_two_quick_subagents_makes_no_outlier(world):
    for session, pause in enumerate((0, 0, 0, 3000)):
        for number in range(2):
            agent = Session(world, f"s{session}/subagents/agent-a{number}")
            agent.clock += number * pause - 4000
            agent.asks(f"Count {number}").says("There are 3.")
    assert world.json("retro", "--sweep")["kept"] == []


def test_the_judge_sees_the_ledger(world):
    troubled(world)
    (ledger := world.root / "ledger.md").write_text("# Ours\n\n## medium: stall in wf_1\n\nFiled before.\n")
    judge = f"cat >{world.root}/asked; echo '{{\"keep\": []}}'"
    world.rescue("retro", "--sweep", "--ledger", ledger, "--judge", judge)
    assert "Filed before." in json.loads((world.root / "asked").read_text())["ledger"][0]


def test_the_end_of_a_turn_names_finish_once_for_a_run_that_lost_calls(world):
    run = FakeRun(world, "return [await agent('a'), await agent('b')]")
    run.agent("a").returns("A")
    given = json.dumps({"cwd": str(world.repo), "transcript_path": str(run.main)})
    run.agent("b").hits_limit()
    assert world.rescue("hook", "Stop", stdin=given).stdout == ""
    run.ends()
    assert f"rescue finish {run.id}" in json.loads(world.rescue("hook", "Stop", stdin=given).stdout)["systemMessage"]
    assert "systemMessage" not in json.loads(world.rescue("hook", "UserPromptSubmit", stdin=given).stdout)


def test_the_prompt_after_a_turn_that_died_of_a_limit_names_finish(world):
    Session(world, f"{SESSION}/subagents/agent-a1").asks("Count").uses("Bash", {"command": "ls"})
    main = Session(world).asks("Go")
    given = json.dumps({"transcript_path": str(main.path)})
    assert world.rescue("hook", "UserPromptSubmit", stdin=given).stdout == ""
    main.says("You've hit your session limit", isApiErrorMessage=True, error="rate_limit")
    assert f"rescue finish {SESSION}" in world.rescue("hook", "UserPromptSubmit", stdin=given).stdout


def test_what_a_real_turn_says_is_not_misread(world):
    session = Session(world).asks("Fix it").runs("go test ./...", "Exit code 1", True).runs("mise run test", "ok")
    session.says("All tests pass.").asks("Review it").uses("Read", {"file_path": str(world.repo / "gone/review.md")})
    session.says("The review was written to gone/review.md").asks("I will rebase")
    session.says("Go ahead. I'll pause here until then.").asks("Lint").runs("git stash && make lint && git stash pop")
    session.says("A linter removed the comment.")
    assert names(world) == []
