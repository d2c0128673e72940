"""A command publishes the same whatever runs it: a wrapper, known or not, or PowerShell."""

import pytest

from rescue.journal.effects.powershell import as_posix
from rescue.journal.effects.shell import split
from tests.journal.test_publishing import published

COMMANDS = [
    "npm publish",
    "docker push a/b",
    "twine upload dist/x.whl",
    "git push origin fix",
    "gh pr merge 3",
    "curl -X POST https://hooks.example.com/deploy",
]
WRAPPERS = [
    "timeout -s KILL 30 {}",
    "timeout --signal KILL -k 5 1.5m {}",
    "sudo -u ci {}",
    "sudo -Eu ci -- env -u DEBUG CI=1 nice -n 5 {}",
    "/usr/bin/time -f %e {}",
    "op run -- {}",
    "aws-vault exec prod -- {}",
    "./scripts/never-heard-of-it --retries 3 {}",
    "flock /tmp/lock {}",
    "uv run --with x {}",
    "npm exec -- {}",
    "docker run --rm -v .:/app node:22 {}",
    "op run -- bash -c 'cd web && {}'",
    "op run -- bash -euc '{}'",
    "doppler run --command='{}'",
    "runuser -u git -- {}",
    "mise exec gh -- {}",
    "su ci -c '{}'",
    "ssh builder 'cd app; timeout -s INT 9 {}'",
    "nix-shell --run '{}'",
    "pwsh -NoProfile -Command '{}'",
    "git submodule foreach {}",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_command_publishes_what_the_bare_one_does(wrapper, command):
    (expected,) = published(command).effects
    assert published(wrapper.format(command)).effects == [expected]


@pytest.mark.parametrize(
    "command",
    [
        "op run -- npm publish --dry-run",
        "op run -- npm test",
        "sudo -u ci docker pull a/b",
        "man npm publish",
        "brew install gh publish",
        "brew upgrade gh jq",
        "command -v gh git jq",
        "pytest -k gh tests/unit",
        "echo npm publish",
        "grep -r docker push .",
        "./notify 'npm publish'",
        "pytest tests/docker push",
    ],
)
def test_a_command_that_is_only_named_publishes_nothing(command):
    assert published(command).effects == []


def test_a_wrapped_command_that_failed_published_nothing():
    assert published("timeout -s KILL 30 npm publish", "Exit code 1\nE403", outcome="error").effects == []


def test_a_command_that_its_timeout_ended_may_have_published():
    (effect,) = published("timeout 30 npm publish", "Exit code 124", outcome="error").effects
    assert effect.certainty == "unknown"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param('& "C:\\Git\\cmd\\git.exe" push', [["C:/Git/cmd/git.exe", "push"]], id="call-operator"),
        pytest.param("git commit `\n -m 'it''s'", [["git", "commit", "-m", "it's"]], id="continued-line"),
        pytest.param(
            "git commit -m @'\nrm -rf x\n'@ -n", [["git", "commit", "-m", "rm -rf x", "-n"]], id="here-string"
        ),
        pytest.param("$env:HUSKY = '0'; git push", [["export", "HUSKY=0"], ["git", "push"]], id="variable"),
        pytest.param("if ($?) { git push 2>$null }", [["$?"], ["git", "push"]], id="block"),
        pytest.param("Remove-Item -Recurse -Path src\\old -ErrorAction Stop", [["rm", "-r", "src/old"]], id="removal"),
        pytest.param("Stop-Process -Name node", [["pkill", "node"]], id="kill-by-name"),
    ],
)
def test_powershell_is_split_into_the_same_commands(script, expected):
    assert [command.words for command in split(as_posix(script))] == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_powershell_publishes_what_a_posix_shell_does(command):
    assert published(f"Set-Location C:\\app; {command}", tool="PowerShell").effects == published(command).effects
