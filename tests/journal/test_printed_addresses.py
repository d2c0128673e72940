"""An address that only appears in output is an effect only if it is this project's, or the forge confirms it."""

import pytest

from rescue.journal.effects.project import is_this_projects
from tests.support.runs import FakeRun
from tests.support.world import actions

ONE = "return agent('work', { label: 'work' })"
FOREIGN_ISSUE = "https://github.com/nodejs/node/issues/4712"
NOTICES = [
    pytest.param("npm notice Changelog: https://github.com/npm/cli/releases/tag/v11.2.0", id="update-notice"),
    pytest.param(f"DeprecationWarning: see {FOREIGN_ISSUE}", id="warning"),
    pytest.param(FOREIGN_ISSUE, id="on-its-own-line"),
    pytest.param("https://gitlab.com/other/widgets/-/merge_requests/4", id="same-name-elsewhere"),
]


@pytest.fixture
def agent(world):
    return FakeRun(world, ONE).agent("work", "work")


@pytest.mark.parametrize("offline", [pytest.param(["--offline"], id="offline"), pytest.param([], id="online")])
@pytest.mark.parametrize("output", NOTICES)
def test_a_link_to_another_project_is_no_effect(world, agent, output, offline):
    assert world.github.items == []
    agent.claims_to_run("npm install", output)
    assert world.plan(agent.run, *offline)["effects"] == []


def test_a_warning_that_the_result_passes_on_is_no_effect(world, agent):
    agent.claims_to_run("npm test", f"Warning: see {FOREIGN_ISSUE}").returns(f"It warns of {FOREIGN_ISSUE}")
    assert world.plan(agent.run, "--offline")["effects"] == []


def test_an_issue_that_it_reports_having_filed_elsewhere_is_an_effect(world, agent):
    agent.claims_to_run("./file-upstream", FOREIGN_ISSUE).returns(f"Filed {FOREIGN_ISSUE}")
    assert [effect["url"] for effect in world.plan(agent.run, "--offline")["effects"]] == [FOREIGN_ISSUE]


def test_a_link_to_the_project_that_the_environment_names_is_an_effect(world, agent):
    url = world.github.open("Bug")
    agent.claims_to_run("./file-bug", url)
    assert [effect["url"] for effect in world.plan(agent.run, "--offline")["effects"]] == [url]


def test_a_test_run_that_printed_a_notice_is_still_outdated_by_a_killed_builder(world):
    run = FakeRun(world, "await agent('build', { label: 'build' }); return agent('test', { label: 'test' })")
    run.agent("build", "build").write("src/new.py", "x").hits_limit()
    run.agent("test", "test").claims_to_run("npm test", f"See {FOREIGN_ISSUE}").returns("All pass.")
    assert actions(world.plan(run.ends(), "--offline"))["test"] != "reuse"


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("git@github.com:Acme/Shop.git", True),
        ("git@work-alias:acme/shop", True),
        ("https://user:token@github.com/acme/shop/", True),
        ("https://github.com/not-acme/shop", False),
        ("https://github.com/acme/shop-docs", False),
        ("", False),
    ],
)
def test_a_remote_names_the_project_however_it_is_spelt(remote, expected):
    assert is_this_projects("https://github.com/acme/shop/issues/3", [remote]) == expected
