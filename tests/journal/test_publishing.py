"""A command is harmless only if it is known to be."""

import re
from pathlib import Path

import pytest

from rescue.inventory.forge.github_target import find_target
from rescue.inventory.forge.query import GitRemotes
from rescue.journal.effects.published import published_by
from rescue.journal.model import Attempt, Ending, ToolCall
from tests.support.runs import FakeRun

ISSUE = "https://github.com/acme/widgets/issues/7"
ONE = "return agent('work', { label: 'work' })"


def published(command, output="", tool="Bash", outcome="ok"):
    return published_by(Attempt("a", "run", Ending(), tools=(ToolCall(tool, command, "", 1, outcome, output),)), "mine")


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("echo a | xargs -I {} gh issue create --title {}", "issue"),
        ("find . -name '*.md' -exec gh issue create -F {} ';'", "issue"),
        ("op run -- gh pr create --fill", "pr"),
        ("cat body.md && gh api -XPUT repos/a/b/pulls/3/merge", "merge"),
        ("gh api --field=title=x repos/a/b/issues", "issue"),
        ("gh api -H 'Accept: x' --jq .url -ftitle=x repos/a/b/pulls", "pr"),
        ("gh api repos/a/b/issues/3 --method=PATCH -f state=closed", "other"),
        ("gh api graphql -F query=@change.graphql", "other"),
        ("curl -sSX POST https://api.github.com/repos/a/b/issues -d @body.json", "issue"),
        ("curl --json '{}' https://hooks.example.com/deploy", "other"),
        ("glab api projects/1/merge_requests -f source_branch=x", "pr"),
        ("glab mr note 3 -m hello", "comment"),
        ("glab mr merge -d 3", "merge"),
        ("gh release upload v1 app.zip", "other"),
        ("gh workflow run deploy.yml", "other"),
        ("gh discussion create --title x", "other"),
        ("gh some-new-noun frobnicate", "other"),
        ("""URL="$(gh pr create --title 'fix(api): x')" """, "pr"),
        ("""# don't\nURL="$(gh pr create --title "fix(api): x" --body "$(cat "a b")")" """, "pr"),
        ('echo "made `gh issue create -t x`"', "issue"),
        ("bash -euo pipefail -c 'gh pr create -f'", "pr"),
        ('eval "gh pr create -f"', "pr"),
        ("retry 3 /usr/local/bin/gh pr create", "pr"),
        ("gh ship", "other"),
        ("gh label create list", "other"),
        ('gh api graphql -f query="$(cat change.graphql)"', "other"),
        ("curl --form-string a=b https://example.com/x", "other"),
        ("pnpm --filter web publish", "other"),
        ("yarn npm publish", "other"),
        ("python -m twine upload dist/*", "other"),
        ("docker buildx build --push .", "other"),
        ("git subtree push --prefix site origin gh-pages", "push"),
    ],
)
def test_it_publishes(command, kind):
    assert [effect.kind for effect in published(command).effects] == [kind]


@pytest.mark.parametrize(
    "command",
    [
        "gh api -XGET repos/a/b/issues -f state=all",
        "gh api repos/a/b/issues -f state=all --method GET | jq . | head",
        "gh api graphql -f query='{ viewer { login } }'",
        "gh issue list && gh run view 3 && glab mr view 3 && gh search issues x",
        "curl -sG https://api.github.com/search/issues -d q=x",
        "cd docs && grep -r issues . | sort",
        "echo 'gh issue create'",
        "git commit --message='run `gh issue create` or $(gh pr create)'",
        'git commit -m "run \\`gh issue create\\` or \\$(gh pr create)"',
        "gh pr && gh repo deploy-key list",
    ],
)
def test_it_only_reads(command):
    seen = published(command, ISSUE)
    assert not seen.effects and not seen.links


def test_trying_the_projects_own_server_publishes_nothing():
    assert not published("curl -X POST localhost:3000/users -d name=x").effects


@pytest.mark.parametrize(
    "tool", ["fork_repository", "run_workflow", "assign_copilot_to_issue", "sub_issue_write", "update_project_view"]
)
def test_a_forges_mcp_tool_writes_unless_it_is_known_to_read(tool):
    assert [effect.kind for effect in published("{}", tool=f"mcp__github__{tool}").effects] == ["other"]


@pytest.mark.parametrize("pushed", ["", "\nTo ../origin\n   1a2b3c4..5d6e7f8  mine -> mine"])
def test_what_a_fetch_lists_was_not_pushed(pushed):
    fetched = "From ../origin\n * [new branch]      theirs     -> origin/theirs\n * [new tag]  v2 -> v2"
    assert [effect.ref for effect in published("git fetch && git push", fetched + pushed).effects] == ["mine"]


@pytest.mark.parametrize(
    "url",
    [
        ISSUE,
        "https://github.com/acme/widgets/releases/tag/v1.2",
        "https://git.example.com/a/b/c/-/merge_requests/4",
        "https://codeberg.org/a/b/pulls/4",
        "https://bitbucket.org/a/b/pull-requests/4",
    ],
)
def test_an_address_that_a_script_prints_first_reaches_the_successor(world, url):
    project = re.split("/-/|/issues|/releases|/pull", url)[0]
    world.sh(f"git remote add upstream {project}.git")
    agent = FakeRun(world, ONE).agent("work", "work")
    agent.claims_to_run("cat notes.md && ./scripts/ship", f"{'step ' * 99}\nDone, see ({url}).\n{'bye ' * 99}")
    plan = world.plan(agent.claims_to_run(f"gh browse {url}").run, "--offline")
    assert [effect["url"] for effect in plan["effects"]] == [url]
    assert "Check before you repeat it" in Path(plan["launch"]["scriptPath"]).read_text()


def test_one_that_it_had_read_before_is_not_its_own(world):
    agent = FakeRun(world, ONE).agent("work", "work").claims_to_run("gh issue list", ISSUE)
    assert not world.plan(agent.claims_to_run("make test", f"skipped: {ISSUE}").run, "--offline")["effects"]


def test_what_appeared_while_it_ran_is_passed_on(world):
    agent = FakeRun(world, ONE).agent("work", "work").claims_to_run("./ship --quiet")
    url = world.github.open("made in silence")
    plan = world.plan(agent.run)
    assert url in Path(plan["launch"]["scriptPath"]).read_text()
    assert "Nothing.\n" not in world.rescue("plan", agent.run.id, "--yes").output


def test_a_renamed_repository_is_followed(world):
    url = world.github.open("a", "feat/a", state="merged")
    world.env["GH_REPO"] = "acme/old-name"
    route = world.github._route

    def moved(path, query):
        if "old-name" not in path:
            return route(path, query)
        rest = "&".join(f"{name}={value}" for name, value in query.items())
        return 301, {"Location": f"{world.github.url}{path.replace('old-name', 'widgets')}?{rest}"}, "{}"

    world.github._route = moved
    plan = world.plan(FakeRun(world, ONE).agent("work", "work").claims_to_run("gh pr create", url).run)
    assert [(effect["url"], effect["state"]) for effect in plan["effects"]] == [(url, "merged")]


@pytest.mark.parametrize(("default", "expected"), [("base", "me/shop"), ("third/shop", "third/shop")])
def test_the_default_that_gh_was_given_is_asked(monkeypatch, default, expected):
    monkeypatch.setenv("GH_TOKEN", "t")
    urls = {"upstream": "git@acme.ghe.com:acme/shop", "origin": "git@acme.ghe.com:me/shop"}
    target = find_target(GitRemotes(urls, {"remote.origin.gh-resolved": default}))
    assert (target.api, target.repository, target.token) == ("https://api.acme.ghe.com", expected, "t")


def test_quotes_nest_inside_a_substitution():
    (effect,) = published('URL="$(gh pr create --title "fix(api): a b" --body "$(cat b)")"').effects
    assert effect.title == "fix(api): a b"


@pytest.mark.parametrize("command", ["git town propose", "git submodule foreach ./ship"])
def test_git_is_harmless_only_with_a_verb_that_is_known(command):
    assert published(command, ISSUE).links == [ISSUE]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("gh workflow run deploy.yml && make test", "FAILED"),
        ("gh issue create -t x >/dev/null && make test", "FAILED"),
        ("gh pr merge 3 -sd", "failed to run git: fatal: 'main' is already used by worktree at '/repo'"),
        ("git push -q origin mine && git switch nope", "fatal: invalid reference: nope"),
    ],
)
def test_a_later_failure_does_not_take_back_what_was_published(command, output):
    assert [effect.certainty for effect in published(command, output, outcome="error").effects] == ["unknown"]


def test_gitlabs_short_push_option_opens_a_merge_request():
    assert [effect.kind for effect in published("git push -o mr.create").effects] == ["push", "pr"]


MCP_WRITES = (
    "resolve_issue write_query post_status update_issue_status add_list_item restore_snapshot move_card_to_list"
)
MCP_READS = (
    "get_post jira_search slack_list_channels issue_read browser_snapshot query resolve-library-id getIssueStatus"
)


@pytest.mark.parametrize("tool", [*MCP_WRITES.split(), *MCP_READS.split()])
def test_a_reading_word_counts_only_as_the_verb_of_an_mcp_tool(tool):
    assert bool(published("{}", tool=f"mcp__any__{tool}").effects) == (tool in MCP_WRITES.split())
