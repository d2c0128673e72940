"""How the tests went the last time that an attempt ran them."""

from rescue.effects.shell import Command, split
from rescue.journal.model import Attempt, ToolCall
from rescue.patterns import regex

# Testing for a word is far quicker than splitting a command.
_SIGNS_OF_A_TEST_COMMAND = ("test", "jest", "rspec", "phpunit", "tox")
# uv run pytest, npm test
_TEST_COMMAND = regex(
    r"(?:\S+ ){0,4}(?:pytest|jest|vitest|rspec|phpunit|unittest|tox|ctest)\b"
    r"|(?:p?npm|yarn|bun|deno|make|cargo|go|mix|swift|flutter|dotnet"
    r"|\S*(?:rails|gradlew?|mvnw?)|\S+ (?:artisan|playwright)) (?:run |-\S+ )*test\b"
)
# "3 failed, 9 passed", "Failed: 1, Passed: 9", "--- FAIL: TestParse"
_COUNT_OF_FAILURES = regex(r"\b[1-9]\d* fail(?:ed|ing|ures?)\b|\bFail(?:ed|ures): +[1-9]|--- FAIL: ")
_COUNT_OF_PASSES = regex(r"\d pass(?:ed|ing)?\b")


def last_test_run_if_it_failed(attempt: Attempt) -> ToolCall | None:
    for tool in reversed(attempt.tools):
        if not _may_run_tests(tool):
            if _shows_a_clean_run(tool):  # as `make check` may
                return None
            continue
        commands = split(tool.target)
        if not any(_runs_tests(command) for command in commands):
            if tool.outcome == "ok" and any(_may_be_a_test_task(command) for command in commands):
                return None
            continue
        # The exit status is that of the last command alone.
        exited_badly = tool.outcome == "error" and _runs_tests(commands[-1])
        return tool if exited_badly or _COUNT_OF_FAILURES.search(tool.output) else None
    return None


def _shows_a_clean_run(tool: ToolCall) -> bool:
    has_passed = tool.name == "Bash" and tool.outcome == "ok" and _COUNT_OF_PASSES.search(tool.output)
    return bool(has_passed) and not _COUNT_OF_FAILURES.search(tool.output)


def _may_run_tests(tool: ToolCall) -> bool:
    return tool.name == "Bash" and any(sign in tool.target for sign in _SIGNS_OF_A_TEST_COMMAND)


def _may_be_a_test_task(command: Command) -> bool:
    """Such as `mise run test:unit`, `just test` or `./run_tests.sh`. No list of task runners could be whole."""
    is_a_task = "test" in command.program or any(word.startswith("test") for word in command.words[1:3])
    return is_a_task and command.program not in ("test", "git", "grep", "rg", "cat", "ls", "cd", "echo", "find")


def _runs_tests(command: Command) -> bool:
    if command.program in ("grep", "rg"):
        return False
    return bool(_TEST_COMMAND.match(" ".join(command.words)))
