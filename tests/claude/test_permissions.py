"""Rules are matched as Claude Code matches them, and the rule that is proposed for a step is a narrow one."""

from pathlib import Path

import pytest

from rescue.claude.needs import installed_programs_in, needs_of, unmet_needs
from rescue.claude.permissions import covers, rules_in, spelt_out

PROJECT = Path("/repo")
# The drills put these to the real runtime too.
COMMANDS = [
    pytest.param("Bash", "make all", True, id="the whole tool"),
    pytest.param("Bash(*)", "make all", True, id="a lone wildcard"),
    pytest.param("Bash(make:*)", "make", True, id="a prefix and no arguments"),
    pytest.param("Bash(make *)", "make all", True, id="a prefix with a space"),
    pytest.param("Bash(make:*)", "makeinfo", False, id="a prefix ends with its word"),
    pytest.param("Bash(make*)", "makeinfo", True, id="a wildcard inside a word"),
    pytest.param("Bash(make)", "make", True, id="an exact command"),
    pytest.param("Bash(make)", "make all", False, id="an exact command and more"),
    pytest.param("Bash(make * all)", "make -k all", True, id="a wildcard in the middle"),
    pytest.param("Bash(git commit:*)", "git -C sub commit", False, id="an option before the verb"),
    pytest.param("Bash(git -C sub commit:*)", "git -C sub commit -m x", True, id="the rule for that"),
    pytest.param("Bash(make:*)", "make && npm test", False, id="only one of two commands"),
]


@pytest.mark.parametrize(("rule", "command", "is_allowed"), COMMANDS)
def test_a_rule_allows_a_command(rule, command, is_allowed):
    assert (unmet_needs("Bash", command, PROJECT, [rule]) == []) == is_allowed


@pytest.mark.parametrize(
    ("rule", "wanted", "is_covered"),
    [
        pytest.param("Bash(*)", "Bash(make:*)", True, id="everything covers a prefix"),
        pytest.param("Bash(*)", "Bash", True, id="everything is the whole tool"),
        pytest.param("Bash(make)", "Bash(make:*)", False, id="an exact command covers no prefix"),
        pytest.param("Bash(git:*)", "Bash(git push:*)", True, id="a shorter prefix"),
        pytest.param("Bash(git push:*)", "Bash(git:*)", False, id="a longer prefix"),
        pytest.param("Bash(git:*)", "Bash", False, id="a prefix is not the tool"),
        pytest.param("mcp__git", "mcp__git__log", True, id="a server"),
        pytest.param("mcp__git__*", "mcp__git__log", True, id="a server with a wildcard"),
        pytest.param("mcp__git", "mcp__github__log", False, id="a server with a longer name"),
        pytest.param("mcp__git__log", "mcp__git__log__all", False, id="another tool of a server"),
        pytest.param("Edit(./src/**)", "Edit(//repo/src/a/b.py)", True, id="a relative path"),
        pytest.param("Edit(src/*.py)", "Edit(//repo/src/a/b.py)", False, id="one star stays in its folder"),
        pytest.param("Edit(*.md)", "Edit(//repo/docs/a.md)", True, id="a bare name at any depth"),
        pytest.param("Edit(//repo/src/**)", "Edit(//repo/**)", False, id="a part is not the whole"),
        pytest.param("Edit(//repo/**)", "Edit(//repository/a)", False, id="a folder with a longer name"),
        pytest.param("WebFetch(domain:*.a.test)", "WebFetch(domain:b.a.test)", True, id="a subdomain"),
    ],
)
def test_one_rule_covers_another(rule, wanted, is_covered):
    assert covers([spelt_out(rule, PROJECT)], wanted) == is_covered


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        pytest.param("git -C sub commit -m x", ["Bash(git -C sub commit:*)"], id="git with a folder"),
        pytest.param("git --no-pager push", ["Bash(git --no-pager push:*)"], id="git with a switch"),
        pytest.param("npm --prefix web test -- a", ["Bash(npm --prefix web test:*)"], id="npm with an option"),
        pytest.param("gh -R a/b pr create -t x", ["Bash(gh -R a/b pr create:*)"], id="two verbs"),
        pytest.param("gh api repos/a/b", ["Bash(gh api repos/a/b:*)"], id="an operand for a verb"),
        pytest.param("git status && ls | wc -l", [], id="only reading"),
        pytest.param("echo a > b.txt", ["Edit(//repo/**)"], id="a redirection"),
        pytest.param("cat /etc/ssl/a.cnf", ["Read(//etc/ssl/**)"], id="a file outside"),
        pytest.param("ls /etc", ["Read(//etc)"], id="never the whole disk"),
    ],
)
def test_the_rule_for_a_command_is_narrow(command, rules):
    assert [need.narrow for need in needs_of("Bash", command, PROJECT)] == rules


def test_a_list_of_rules_is_split_outside_brackets():
    given = ["Bash(git log:*),Edit  Bash(echo (a, b))", "Read"]
    assert rules_in(given) == ["Bash(git log:*)", "Edit", "Bash(echo (a, b))", "Read"]


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        pytest.param("pytest -q | /opt/bin/report", {"pytest", "/opt/bin/report"}, id="of this machine"),
        pytest.param(".venv/bin/pytest", set(), id="a relative path"),
        pytest.param("/repo/.venv/bin/pytest", set(), id="in the project"),
        pytest.param(". .venv/bin/activate && pytest", set(), id="after activating"),
        pytest.param("PATH=bin:$PATH pytest", set(), id="on a path of its own"),
    ],
)
def test_a_program_that_agents_make_is_not_this_machines(command, programs):
    assert installed_programs_in("Bash", command, PROJECT) == programs
