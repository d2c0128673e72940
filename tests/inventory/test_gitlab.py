"""GitLab is read as GitHub is, over HTTP on loopback."""

import time

import pytest

from rescue.inventory.forge import gitlab_target
from rescue.inventory.forge.query import GitRemotes, NotChecked
from tests.support.github import serve
from tests.support.gitlab import PROJECT, WEB, GitLab
from tests.support.runs import FakeRun


@pytest.fixture
def gitlab(world):
    gitlab = GitLab(world)
    yield gitlab
    gitlab.close()


def worker(world):
    return FakeRun(world, "return agent('work', { label: 'work', isolation: 'worktree' })").isolated("work", "work")


def tickets(plan):
    return [(it["kind"], it["url"], it["state"], it["certainty"]) for it in plan["effects"] if it["kind"] != "push"]


def test_a_merge_request_and_an_issue_with_one_number_are_told_apart(world, gitlab):
    request, issue = gitlab.open("a", "feat/a", state="merged"), gitlab.open("bug")
    agent = worker(world).claims_to_run("glab mr create -s feat/a -t a -d text --yes", f"!1 a (feat/a)\n {request}")
    agent.claims_to_run("glab issue create --title=bug", issue.replace("issues", "work_items"))
    plan = world.plan(agent.run)
    assert tickets(plan) == [("pr", request, "merged", "confirmed"), ("issue", issue, "open", "confirmed")]
    assert not plan["not_checked"] and {method for method, _ in gitlab.requests} == {"GET"}


def test_a_push_option_opens_a_merge_request(world, gitlab):
    url = gitlab.open("Draft: a", "feat/a", draft=True)
    output = f"remote: View merge request for feat/a:\nremote:   {url}\nTo origin\n * [new branch] feat/a -> feat/a"
    agent = worker(world).claims_to_run("git push -o merge_request.create origin feat/a", output)
    assert tickets(world.plan(agent.run)) == [("pr", url, "draft", "confirmed")]
    assert tickets(world.plan(agent.run, "--offline")) == [("pr", url, "", "reported")]


def test_one_whose_command_never_answered_is_found_by_its_branch_among_many(world, gitlab):
    agent = worker(world).pushes("feat/a").claims_to_run("glab mr create --fill", None)
    url = gitlab.open("a", "feat/a")
    for number in range(130):
        gitlab.open(f"other {number}", f"other/{number}")
    plan = world.plan(agent.run)
    assert tickets(plan) == [("pr", url, "open", "confirmed")] and len(plan["unexplained"]) == 130


def test_a_release_is_confirmed_and_a_deleted_issue_is_gone(world, gitlab):
    gitlab.releases.add("v1")
    gitlab.open("old", at=time.time() - 86_400)
    agent = worker(world).claims_to_run("glab release create v1 -N notes", f"Release created:\turl={WEB}/releases/v1")
    agent.claims_to_run("glab issue create -t x", f"{WEB}/issues/9")
    assert tickets(world.plan(agent.run)) == [
        ("release", f"{WEB}/releases/v1", "", "confirmed"),
        ("issue", f"{WEB}/issues/9", "gone", "reported"),
    ]


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        ((401, {}, '{"message": "401 Unauthorized"}'), "refused the token"),
        ((429, {"Retry-After": "3600"}, "Retry later"), "rate limit"),
        ((404, {}, '{"message": "404 Project Not Found"}'), f"has no {PROJECT}"),
        ((502, {}, "<html>"), "answered 502"),
        ((200, {}, "<html>"), "could not be understood"),
    ],
)
def test_a_refusal_is_named_and_the_transcript_is_still_passed_on(world, gitlab, refusal, reason):
    gitlab.refusal = refusal
    plan = world.plan(worker(world).claims_to_run("glab issue create -t x", f"{WEB}/issues/1").run)
    assert reason in plan["not_checked"]["PRs and issues"]
    assert tickets(plan) == [("issue", f"{WEB}/issues/1", "", "reported")]


CONFIG = """
hosts:
  git.example.com:
    token: !!null from-config
    api_protocol: http
    ssh_host: ssh.example.com
"""


@pytest.mark.parametrize(
    ("remote", "environment", "expected"),
    [
        ("git@gitlab.com:a/b/c.git", {"GITLAB_TOKEN": "t"}, ("https://gitlab.com", "a/b/c", "t")),
        ("https://own.test/a/b", {"GITLAB_HOST": "own.test", "GITLAB_TOKEN": "t"}, ("https://own.test", "a/b", "t")),
        (
            "https://own.test/lab/a/b.git",
            {"GITLAB_URI": "https://own.test/lab/", "GITLAB_ACCESS_TOKEN": "t"},
            ("https://own.test/lab", "a/b", "t"),
        ),
        ("ssh://git@ssh.example.com:2222/a/b.git", {}, ("http://git.example.com", "a/b", "from-config")),
        ("git@gitlab.com:a/b.git", {"GITLAB_HOST": "own.test", "GITLAB_TOKEN": "for own.test"}, None),
    ],
)
def test_the_host_and_the_token_are_found_as_glab_finds_them(tmp_path, monkeypatch, remote, environment, expected):
    (tmp_path / "config.yml").write_text(CONFIG)
    for name, value in (environment | {"GLAB_CONFIG_DIR": str(tmp_path), "PATH": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    if expected:
        target = gitlab_target.find_target(GitRemotes({"origin": remote}, {}))
        assert (target.url, target.project, target.token) == expected
    else:
        with pytest.raises(NotChecked, match="no token"):
            gitlab_target.find_target(GitRemotes({"origin": remote}, {}))


def test_with_issues_turned_off_an_older_merge_request_is_still_looked_up(world, gitlab):
    url = gitlab.open("a", "feat/a", state="merged", at=time.time() - 86_400)
    respond = gitlab._respond

    def without_issues(request):
        return (403, {}, '{"message": "403 Forbidden"}') if "/issues" in request.path else respond(request)

    gitlab.close()
    gitlab.server = serve(without_issues)
    world.env["GITLAB_HOST"] = gitlab.server.url
    plan = world.plan(worker(world).claims_to_run("glab mr create -s feat/a -t a", url).run)
    assert tickets(plan) == [("pr", url, "merged", "confirmed")]
    assert plan["not_checked"]


@pytest.mark.parametrize(
    ("settings", "environment", "expected"),
    [
        ({"remote.fork.glab-resolved-base": "base"}, {}, ("https://gitlab.com", "me/app")),
        ({"remote.fork.glab-resolved-base": "base:other/app"}, {}, ("https://gitlab.com", "other/app")),
        ({"remote.origin.glab-resolved": "other/app"}, {}, ("https://gitlab.com", "other/app")),
        ({"remote.fork.glab-resolved": "head"}, {}, ("https://gitlab.com", "team/app")),
        ({}, {"GITLAB_REPO": "x/y"}, ("http://git.example.com", "x/y")),
    ],
)
def test_the_project_is_the_one_that_glab_would_ask(tmp_path, monkeypatch, settings, environment, expected):
    (tmp_path / "config.yml").write_text(f"host: git.example.com{CONFIG}  gitlab.com:\n    token: t\n")
    for name, value in (environment | {"GLAB_CONFIG_DIR": str(tmp_path), "PATH": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    remotes = {"origin": "git@gitlab.com:team/app.git", "fork": "git@gitlab.com:me/app.git"}
    target = gitlab_target.find_target(GitRemotes(remotes, settings))
    assert (target.url, target.project) == expected
