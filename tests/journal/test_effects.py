"""What was published, and by which attempt."""

import json
import socket
import threading
import time

import pytest

from rescue.inventory import repository
from rescue.inventory.forge import query
from rescue.inventory.forge.github_target import find_target
from rescue.inventory.forge.query import GitRemotes, NotChecked
from tests.support.github import TOKEN, error
from tests.support.runs import FakeRun
from tests.support.simulator import play

TWO = "return parallel(['a', 'b'].map(x => () => agent(x, { label: x, isolation: 'worktree' })))"
SITE = "https://github.com/acme/widgets"


def effects(plan, kind=None):
    every = [(it["kind"], it["url"] or it["ref"] or it["title"], it["certainty"]) for it in plan["effects"]]
    return [it for it in every if kind in (None, it[0])]


@pytest.fixture
def agent(world):
    return FakeRun(world, TWO).isolated("a", "a")


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("gh pr create --fill", f"Warning: 1 uncommitted change\n{SITE}/pull/7", [("pr", f"{SITE}/pull/7")]),
        (
            "cd x && gh pr list && gh pr create -t 'a b'",
            f"3\told\t{SITE}/pull/3\n{SITE}/pull/7",
            [("pr", f"{SITE}/pull/7")],
        ),
        ('url=$(gh issue create -t x); echo "$url"', f"{SITE}/issues/8", [("issue", f"{SITE}/issues/8")]),
        (
            "for t in a b; do gh issue create -t $t; done",
            f"{SITE}/issues/1\n{SITE}/issues/2",
            [("issue", f"{SITE}/issues/{n}") for n in (1, 2)],
        ),
        (
            "gh pr create --body \"$(cat <<'EOF'\ngit push origin no\nit's\nEOF\n)\"",
            f"{SITE}/pull/7",
            [("pr", f"{SITE}/pull/7")],
        ),
        (
            "gh issue comment 3 -b hi",
            f"{SITE}/issues/3#issuecomment-9",
            [("comment", f"{SITE}/issues/3#issuecomment-9")],
        ),
        ("gh -R acme/widgets issue create -t x", f"{SITE}/issues/8", [("issue", f"{SITE}/issues/8")]),
        ("gh pr review 3 --approve", "", [("comment", "3")]),
        ("gh pr merge 3 --squash", "", [("merge", "3")]),
        ("gh release create v1.0 -n notes", f"{SITE}/releases/tag/v1.0", [("release", f"{SITE}/releases/tag/v1.0")]),
        (
            "gh api repos/acme/widgets/issues -f title=x",
            json.dumps({"html_url": f"{SITE}/issues/8"}),
            [("issue", f"{SITE}/issues/8")],
        ),
        ("git -C . push -u origin HEAD:feat/x", "", [("push", "feat/x")]),
        ("git checkout -b feat/y && git push -u origin HEAD", "", [("push", "feat/y")]),
        ("git switch release-1.2 && git push -q", "", [("push", "release-1.2")]),
        ("git checkout v2.x-3 && git checkout app.py && git push -q", "", [("push", "v2.x-3")]),
        ("git tag v1; npm publish", "fatal: tag 'v1' already exists\n+ pkg@1.0.0", [("other", "npm publish")]),
        ("bash <<'EOF'\ncd x\ngh pr merge 3\nEOF", "", [("merge", "3")]),
        ("cat >run.sh <<'EOF'\ngh pr merge 3\nEOF", "", []),
        ("git push --tags", "To o\n * [new tag]         v2 -> v2", [("tag", "v2")]),
        ("git push origin x", "x" * 2000 + "\n   1a2b3c4..5d6e7f8  x -> x\n" + "y" * 2000, [("push", "x")]),
        ("git push origin x 2>&1 | tail", " ! [rejected] x -> x\nerror: failed to push", []),
        ("git push --dry-run origin x", "", []),
        ("gh pr view 3 --json url -q .url", f"{SITE}/pull/3", []),
        ("gh api repos/acme/widgets/pulls", json.dumps({"html_url": f"{SITE}/pull/3"}), []),
        ("echo 'gh pr create; git push origin x' # gh pr create", f"{SITE}/pull/3", []),
        ("gh pr create --fill || true", f'a pull request for branch "x" already exists:\n{SITE}/pull/3', []),
    ],
)
def test_what_a_command_published(world, agent, command, output, expected):
    agent.claims_to_run(command, output)
    assert [it[:2] for it in effects(world.plan(agent.run, "--offline"))] == expected


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("mcp__github__create_pull_request", {"head": "x", "title": "t"}, [("pr", f"{SITE}/pull/7", "reported")]),
        ("mcp__github__push_files", {"branch": "x", "files": []}, [("push", "x", "reported")]),
        ("mcp__github__add_issue_comment", {"issue_number": 4}, [("comment", "4", "reported")]),
        ("mcp__slack__post_message", {}, [("other", "mcp__slack__post_message", "reported")]),
        ("mcp__github__fork_repository", {}, [("other", "mcp__github__fork_repository", "reported")]),
        # Its name does not tell what it does, so it may also have made the link that it printed.
        ("mcp__ci__ship", {}, [("other", "mcp__ci__ship", "reported"), ("pr", f"{SITE}/pull/7", "reported")]),
        ("mcp__infra__list_pods", {}, []),
        ("mcp__github__get_pull_request", {"pullNumber": 7}, []),
        ("WebFetch", {"url": f"{SITE}/pull/7"}, []),
    ],
)
def test_what_a_tool_published(world, agent, tool, given, expected):
    agent.tool(tool, given, [{"type": "text", "text": json.dumps({"url": f"{SITE}/pull/7"})}]).returns(
        f"See {SITE}/pull/7"
    )
    assert effects(world.plan(agent.run, "--offline")) == expected


@pytest.mark.parametrize(
    ("output", "failed", "certainty"),
    [
        (None, False, ["unknown"]),
        ("Exit code 143\nCommand timed out after 2m", True, ["unknown"]),
        ("Command running in background with ID: b1", False, ["unknown"]),
        ("Exit code 1\nno commits between main and x", True, []),
        ("Claude requested permissions to use Bash, but you haven't granted it yet.", True, []),
    ],
)
def test_a_command_with_no_answer_has_an_unknown_effect(world, agent, output, failed, certainty):
    agent.claims_to_run("gh issue create --title Bug", output, failed)
    plan = world.plan(agent.run, "--offline")
    assert [it[2] for it in effects(plan)] == certainty
    assert ("issue Bug (may exist" in play(world, plan).prompts[0]) == bool(certainty)


def test_what_died_unanswered_is_found_by_branch_and_by_title(world, agent):
    assert world.github.items == []
    agent.pushes("feat/a").dies_running("gh pr create --title whatever")
    agent.run.isolated("b", "b").dies_running("gh issue create --title Bug")
    assert effects(world.plan(agent.run)) == [
        ("push", "feat/a", "confirmed"),
        ("pr", f"{SITE}/pull/1", "confirmed"),
        ("issue", f"{SITE}/issues/2", "confirmed"),
    ]


def test_a_pr_is_found_by_its_worktrees_branch_with_no_transcript_at_all(world, agent):
    agent.opens_pr("a").transcript.unlink()
    plan = world.plan(agent.run)
    assert {(it["kind"], it["label"]) for it in plan["effects"]} == {("pr", "a"), ("push", "a")}


def test_a_push_that_never_arrived_is_no_effect(world, agent):
    agent.claims_to_run("git push origin feat/a", None)
    assert effects(world.plan(agent.run)) == []


def test_tags_and_releases_are_confirmed(world, agent):
    world.github.releases["v1"] = f"{SITE}/releases/tag/v1"
    agent.bash("git tag -a v1 -m one && git push -q origin v1").claims_to_run("gh release create v1", None)
    assert effects(world.plan(agent.run)) == [
        ("tag", "v1", "confirmed"),
        ("release", f"{SITE}/releases/tag/v1", "confirmed"),
    ]


@pytest.mark.parametrize(
    ("state", "order"),
    [("open", "Continue it"), ("draft", "(draft)"), ("merged", "already merged"), ("closed", "do not reopen")],
)
def test_a_successor_hears_the_state_of_its_pr(world, agent, state, order):
    world.github.set_state(agent.opens_pr("a").url, state)
    second = play(world, world.plan(agent.run))
    assert agent.url in second.prompt_of("a") and order in second.prompt_of("a")
    assert "Your branch is feat/a. It already exists" in second.prompt_of("a")
    assert f"- a: branch feat/a, PR {agent.url} ({state}); changed feat-a" in second.prompt_of("b")


def test_a_stalled_attempts_effects_count(world, agent):
    agent.opens_pr("a").stalls().hits_limit()
    assert effects(world.plan(agent.run), "pr") == [("pr", agent.url, "confirmed")]


def test_a_reviewer_owns_neither_the_branch_nor_the_link(world, agent):
    world.sh("git push -q origin main:theirs")
    url = world.github.open("Theirs", "theirs")
    agent.bash("git fetch -q && git switch theirs").claims_to_run("gh pr list --json url", url).returns(
        f"I reviewed {url}"
    )
    plan = world.plan(agent.run)
    assert plan["effects"] == []
    assert [(it["kind"], it["url"] or it["ref"]) for it in plan["unexplained"]] == [("pr", url), ("push", "theirs")]


def test_a_pr_made_by_the_projects_own_script_is_found_through_the_result(world, agent):
    url = world.github.open("Mine", "somewhere")
    agent.claims_to_run("./ship.sh", "done").returns({"pr": url})
    assert effects(world.plan(agent.run)) == [("pr", url, "confirmed")]


@pytest.mark.parametrize("minutes_old", [0, 600])
def test_a_link_that_a_killed_agents_script_printed_counts_if_it_was_made_then(world, agent, minutes_old):
    url = world.github.open("Bug", at=time.time() - 60 * minutes_old)
    plan = world.plan(agent.claims_to_run("./file-bug", f"Created {url}").run)
    assert effects(plan) == [("issue", url, "confirmed")] * (minutes_old == 0)


def test_what_an_unanswered_loop_may_have_made_is_told_to_its_successor(world, agent):
    assert world.github.items == []
    agent.dies_running('for t in one two; do gh issue create --title "$t"; done')
    note = play(world, world.plan(agent.run)).prompt_of("a")
    assert f"{SITE}/issues/1" in note and f"{SITE}/issues/2" in note


def test_a_pr_from_before_the_run_is_told_but_is_no_effect(world, agent):
    url = world.github.open("Old", "feat/a", at=time.time() - 86_400)
    plan = world.plan(agent.pushes("feat/a").run)
    assert effects(plan, "pr") == [] and plan["unexplained"] == []
    assert url in play(world, plan).prompt_of("a")


def test_duplicates_of_an_earlier_resume_are_pointed_out(world):
    run, urls = FakeRun(world, "await agent('file'); await agent('end')"), []
    for title in ("Findings", "What I found"):
        urls.append(url := world.github.open(title))
        run.agent("file").claims_to_run(f"gh issue create -t '{title}'", url).returns(url)
        run.launch()
    assert world.plan(run)["duplicates"] == [urls]
    assert "A resume that already made duplicates" in world.rescue("checklist", run.id).stdout


class TestAskingGitHub:
    def crowd(self, world, number, at):
        for _ in range(number):
            world.github.open("Other", "other", at=at)

    def test_ten_thousand_older_prs_cost_a_handful_of_requests(self, world, agent):
        self.crowd(world, 10_000, time.time() - 86_400)
        plan = world.plan(agent.opens_pr("a").run)
        assert effects(plan, "pr") == [("pr", agent.url, "confirmed")] and plan["not_checked"] == {}
        assert len(world.github.requests) == 2

    @pytest.mark.parametrize("has_search", [True, False])
    def test_so_do_ten_thousand_newer_ones(self, world, agent, has_search):
        world.github.has_search = has_search
        stray, url = world.github.open("Stray"), world.github.open("a", "feat/a")
        self.crowd(world, 10_000, time.time() + 86_400)
        plan = world.plan(agent.pushes("feat/a").run)
        assert effects(plan, "pr") == [("pr", url, "confirmed")]
        assert [it["url"] for it in plan["unexplained"]] == [stray] * has_search
        assert bool(plan["not_checked"]) != has_search and len(world.github.requests) <= 7

    def test_a_busy_span_is_paged_through(self, world, agent):
        self.crowd(world, 250, time.time())
        assert len(world.plan(agent.run)["unexplained"]) == 250

    @pytest.mark.parametrize(
        ("refusal", "reason"),
        [
            (error(401, "Bad credentials"), "refused the token"),
            (error(404, "Not Found"), "has no acme/widgets, or the token cannot see it"),
            (
                error(
                    403, "API rate limit exceeded for user ID 1.", x_ratelimit_remaining=0, x_ratelimit_reset=4102444800
                ),
                "rate limit is reached until Jan 01",
            ),
            (error(429, "You have exceeded a secondary rate limit.", retry_after=3600), "rate limit is reached"),
            (error(403, "Resource not accessible by personal access token"), "answered 403"),
            ((502, {}, "<html>Bad gateway</html>"), "answered 502"),
            ((200, {}, "<html>Sign in to this network</html>"), "could not be understood"),
            ((200, {}, "[{}]"), "could not be understood"),
        ],
    )
    def test_a_refusal_is_named_and_the_transcripts_carry_on(self, world, agent, refusal, reason):
        agent.opens_pr("a")
        world.github.refusal = refusal
        plan = world.plan(agent.run)
        assert reason in plan["not_checked"]["PRs and issues"] and len(world.github.requests) == 1
        assert effects(plan, "pr") == [("pr", agent.url, "reported")]

    def test_what_came_before_a_limit_is_kept(self, world, agent):
        agent.opens_pr("a")
        world.github.answers_first, world.github.refusal = (
            1,
            error(403, "API rate limit exceeded", x_ratelimit_remaining=0),
        )
        plan = world.plan(agent.run)
        assert effects(plan, "pr") == [("pr", agent.url, "confirmed")] and plan["not_checked"]

    def test_a_server_that_never_answers(self, world, agent, monkeypatch):
        monkeypatch.setattr(query, "TOTAL_SECONDS", 1)
        world.github.refusal = (never := threading.Event()).wait
        assert "took more than" in world.plan(agent.run)["not_checked"]["PRs and issues"]
        assert not never.is_set()

    def test_a_closed_port(self, world, agent):
        with socket.create_server(("127.0.0.1", 0)) as server:
            world.env |= {
                "GITHUB_API_URL": f"http://127.0.0.1:{server.getsockname()[1]}",
                "GH_REPO": "a/b",
                "GH_TOKEN": "x",
            }
        assert "could not be reached" in world.plan(agent.run)["not_checked"]["PRs and issues"]

    def test_with_no_token_nothing_is_asked(self, world, agent):
        agent.opens_pr("a")
        del world.env["GH_TOKEN"]
        assert "there is no token" in world.plan(agent.run)["not_checked"]["PRs and issues"]
        assert world.github.requests == []

    def test_a_host_that_a_transcript_names_is_never_asked(self, world, agent):
        agent.claims_to_run("gh pr create", f"{world.github.url}/evil/repo/pull/1")
        world.plan(agent.run)
        assert not any("evil" in request for request in world.github.requests)
        assert world.github.tokens == {f"token {TOKEN}"}


def test_a_git_remote_that_hangs_is_given_up_on(world, agent, monkeypatch):
    monkeypatch.setattr(repository, "REMOTE_SECONDS", 0.5)
    agent.pushes("feat/a")
    world.sh("git config remote.origin.uploadpack 'sleep 600; git upload-pack'")
    plan = world.plan(agent.run)
    assert "gave no answer" in plan["not_checked"]["remote branches"]
    assert "no remote is on GitHub" in plan["not_checked"]["PRs and issues"]
    assert effects(plan) == [("push", "feat/a", "reported")]


@pytest.mark.parametrize(
    ("environment", "remotes", "expected"),
    [
        (
            {"GH_TOKEN": "a", "GITHUB_TOKEN": "b"},
            {"origin": "git@github.com:me/x.git"},
            ("https://api.github.com", "me/x", "me", "a"),
        ),
        (
            {},
            {"origin": "https://u:p@github.com/me/x", "upstream": "ssh://git@github.com/org/x.git"},
            ("https://api.github.com", "org/x", "me", "gh:github.com"),
        ),
        (
            {"GH_REPO": "o/r", "GITHUB_TOKEN": "b"},
            {"origin": "/srv/x.git"},
            ("https://api.github.com", "o/r", "o", "b"),
        ),
        (
            {"GH_HOST": "ghe.test", "GH_TOKEN": "a", "GH_ENTERPRISE_TOKEN": "e"},
            {"origin": "git@ghe.test:o/r"},
            ("https://ghe.test/api/v3", "o/r", "o", "e"),
        ),
        (
            {"GH_REPO": "other.test/o/r", "GH_TOKEN": "a", "GH_ENTERPRISE_TOKEN": "e"},
            {},
            ("https://other.test/api/v3", "o/r", "o", "gh:other.test"),
        ),
        ({"GH_TOKEN": "a", "GH_ENTERPRISE_TOKEN": "e"}, {"origin": "git@gitlab.test:o/r"}, None),
        ({"GITHUB_API_URL": "http://127.0.0.1:1", "GH_REPO": "o/r"}, {}, None),
    ],
)
def test_a_token_goes_only_to_the_host_it_was_given_for(tmp_path, monkeypatch, environment, remotes, expected):
    (tmp_path / "gh").write_text('#!/bin/sh\necho "${GH_ENTERPRISE_TOKEN:-gh:$4}"\n')
    (tmp_path / "gh").chmod(0o755)
    for name, value in (environment | {"PATH": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    if expected is None:
        with pytest.raises(NotChecked):
            find_target(GitRemotes(remotes, {}))
    else:
        target = find_target(GitRemotes(remotes, {}))
        assert (target.api, target.repository, target.head_owner, target.token) == expected
