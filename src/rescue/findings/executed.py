"""Which commands of a script did anything. A command that failed did nothing, and nor did those that waited on it."""

import posixpath
import re

from rescue.claude.tool_names import exit_code_of
from rescue.journal.effects.arguments import operands
from rescue.journal.effects.intents import unwrapped
from rescue.journal.effects.shell import Command
from rescue.journal.effects.shell_state import ShellState, commands_in_place
from rescue.support.patterns import regex

PlacedCommand = tuple[Command, ShellState]

WIPING_COMMAND = regex(
    r"docker[ -]compose\b.* down\b.* (?:-v|--volumes)\b"
    r"|kubectl\b.* delete (?:namespace|ns|pvc)\b"
    r"|(?:\S+ ){0,2}(?:prisma migrate reset|\S*(?:rails|rake) db:(?:drop|reset))\b"
    r"|(?:terraform|tofu|pulumi) destroy\b"
    r"|redis-cli\b.* (?i:flushall)\b"
)
_HOME_ELSEWHERE = "/~"  # stands for a home folder that does not hold the project
_ENDED_BY_TIMEOUT = 124
_FIRST_SIGNAL = 129  # a shell reports signal N as 128 + N
# The "; CREATE" of DROP TABLE a; CREATE TABLE a. If that fails, the table is gone all the same.
_NEXT_STATEMENT = regex(r"(?i)\b(?:drop|truncate)\b[^;]*;\s*\w")
# What git says when this subcommand fails. Its "fatal:" alone does not tell which of several git commands that was.
_GIT_FAILURES = {
    "push": regex(r"failed to push|\[(?:remote )?rejected]"),
    "commit": regex(r"nothing (?:added )?to commit|no changes added to commit"),
    "add": regex(r"pathspec .* did not match any files|paths are ignored by"),
    "checkout": regex(r"did not match any file\(s\) known to git|would be overwritten by checkout"),
    "reset": regex(r"ambiguous argument"),
    "fetch": regex(r"couldn't find remote ref"),
}


def commands_that_ran(script: str, folder: str, output: str) -> list[PlacedCommand]:
    """Return the commands that may have done some of their work, without wrappers, each with where it ran."""
    commands = []
    for wrapped, here in commands_in_place(script, folder, _HOME_ELSEWHERE):
        commands += [(command, here.copy()) for command in unwrapped(wrapped)]
    exit_code = exit_code_of(output)
    was_ended_midway = exit_code == _ENDED_BY_TIMEOUT or _FIRST_SIGNAL <= exit_code < 200
    if not commands or not exit_code or was_ended_midway:
        return commands

    failed = _place_of_failure([command for command, _ in commands], output)
    if _may_have_done_part(commands[failed][0], script, output):
        return commands[: failed + 1]
    return commands[:failed]


def _place_of_failure(commands: list[Command], output: str) -> int:
    """Find the command that the exit code is from: the first of the last `&&` chain to complain, or else the last."""
    last = len(commands) - 1
    start_of_chain = last
    while start_of_chain and commands[start_of_chain - 1].then == "&&":
        start_of_chain -= 1
    for place in range(start_of_chain, last):
        if _complained(commands[place], output):
            return place
    return last


def _complained(command: Command, output: str) -> bool:
    if command.git_subcommand in _GIT_FAILURES:
        return bool(_GIT_FAILURES[command.git_subcommand].search(output))
    # bash: cd: nope: No such file or directory
    return bool(re.search(rf"(?m)(?:^|: ?){re.escape(command.program)}:", output))


def _may_have_done_part(failed: Command, script: str, output: str) -> bool:
    if failed.git:
        return "Removing " in output  # as `git clean` says of each file
    if failed.program != "rm":
        return bool(WIPING_COMMAND.match(" ".join(failed.words)) or _NEXT_STATEMENT.search(script))
    targets = operands(failed.words[1:])
    if len(targets) != 1 or "*" in targets[0] or "{" in targets[0]:
        return True
    name = re.escape(posixpath.basename(targets[0].rstrip("/")))
    stuck_on_a_file_inside = re.search(rf"(?m)^rm: .*{name}/[\w.]", output)
    return bool(stuck_on_a_file_inside)
