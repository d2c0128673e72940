"""What a tool call needs in order to run: permission rules, and programs. The hook reads this too."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from rescue.claude.paths import in_a_rule
from rescue.claude.permissions import covers
from rescue.journal.effects.shell import Command, split
from rescue.journal.model import Attempt, ToolCall
from rescue.support.grouping import grouped
from rescue.support.patterns import regex

SHELL = "Bash"
EDITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_READING_TOOLS = ("Read", "Grep", "Glob", "LS", "NotebookRead")
_TOOLS_THAT_NEVER_ASK = ("TodoWrite", "ToolSearch", "StructuredOutput", "Agent", "Task", "TaskStop", "SendMessage")

# Claude Code runs these without asking, unless they reach outside the project or their output is sent to a file.
_READING_PROGRAMS = ("cat", "cd", "cut", "diff", "find", "grep", "head", "ls", "rg", "sort", "tail", "uniq", "wc")
_IDLE_PROGRAMS = ("echo", "false", "printf", "pwd", "sleep", "test", "tr", "true", "which")
_READING_GIT = ("status", "diff", "log", "show", "rev-parse", "ls-files", "blame")
_KEYWORDS = ("for", "done", "fi", "case", "esac")
# Accepting edits allows these inside the project.
_FILE_PROGRAMS = ("mkdir", "touch", "rm", "rmdir", "mv", "cp", "sed")
# How many words after the program name what it does, as in `gh pr create`.
_VERBS = dict.fromkeys(["git", "npm", "pnpm", "yarn", "cargo", "go", "docker", "uv", "pip"], 1) | {"gh": 2, "glab": 2}
_VERB = regex(r"[a-z][\w-]*")
_PROGRAM = regex(r"[\w./+-]+")
# $(date), $NAME, `date`, <(ls) or a loop
_INTRICATE = regex(r"\$[({\w]|`|<\(|\b(?:for|while|until|case)\s")
# source .venv/bin/activate, PATH=bin:$PATH or nvm use
_CHANGES_THE_PATH = regex(r"(?:^|[;&|(\n])\s*(?:source|\.|nvm|conda|eval)\s|\bPATH=")
_REMEMBERED_STEPS = 2**16  # each launch of a rescue asks about the same ones
_MOST_RULES_FOR_A_FOLDER = 5


class Need(NamedTuple):
    exact: str  # the rule that allows this and nothing else, such as Bash(git commit -m x)
    narrow: str  # the one that allows the like, such as Bash(git commit:*)


def steps_that_ran(attempts: Iterable[Attempt]) -> list[ToolCall]:
    steps = []
    for attempt in attempts:
        steps += [step for step in attempt.tools if step.fate != "denied" and not is_no_such_tool(step.output)]
    return steps


@lru_cache(maxsize=_REMEMBERED_STEPS)
def needs_of(tool: str, target: str, project: Path) -> list[Need]:
    """Return what a rule must allow for this call to run unasked. `target` is its command, path or URL."""
    if tool == SHELL:
        needs: list[Need] = []
        for command in split(target):
            needs += _needs_of_command(command, project)
        return needs
    if tool in EDITING_TOOLS:
        return [_need_to_edit(target, project)]
    if tool in _READING_TOOLS:
        return list(_needs_to_read([target], project))
    if tool == "WebFetch":
        rule = f"WebFetch(domain:{_host_of(target)})"
        return [Need(rule, rule)]
    if tool in _TOOLS_THAT_NEVER_ASK:
        return []
    return [Need(tool, tool)]


def unmet_needs(tool: str, target: str, project: Path, rules: list[str]) -> list[Need]:
    """Return the needs of a call that none of the rules meets. Their paths must be spelt out."""
    if covers(rules, tool):
        return []
    return [need for need in needs_of(tool, target, project) if not covers(rules, need.exact)]


def with_folders_for_many_files(rules: set[str]) -> set[str]:
    """Put one rule for a folder in place of many for single files in it."""
    files = grouped((rule for rule in rules if rule.startswith("Edit(//")), lambda rule: rule.rpartition("/")[0])
    shorter = set(rules)
    for folder, of_its_files in files.items():
        if len(of_its_files) > _MOST_RULES_FOR_A_FOLDER and folder != "Edit(/":
            shorter = shorter.difference(of_its_files) | {f"{folder}/**)"}
    return shorter


def is_to_read(rule: str) -> bool:
    return rule.startswith("Read(")


def is_intricate(tool: str, target: str) -> bool:
    """Return whether a command's words are known only once it runs, so that only a rule for the whole tool may do."""
    return tool == SHELL and _INTRICATE.search(re.sub(r"'[^']*'", "", target)) is not None


def rule_to_read(folder: Path) -> str:
    return f"Read({in_a_rule(folder).rstrip('/')}/**)"


def rule_to_edit(folder: Path) -> str:
    return f"Edit({in_a_rule(folder).rstrip('/')}/**)"


def rules_of_accepting_edits(folders: Iterable[Path]) -> list[str]:
    return [*map(rule_to_edit, folders), *(f"Bash({program}:*)" for program in _FILE_PROGRAMS)]


def _needs_of_command(command: Command, project: Path) -> Iterator[Need]:
    if _needs_a_rule(command):
        yield Need(f"Bash({' '.join(command.words)})", f"Bash({shlex.join(_opening(command))}:*)")
    for path in (*command.writes, *_changed_files(command)):
        if not path.startswith(("/dev/", "$")):
            yield _need_to_edit(path, project)
    if command.program in _READING_PROGRAMS:
        yield from _needs_to_read(command.words[1:], project)


def _needs_a_rule(command: Command) -> bool:
    if not command.words or not _PROGRAM.fullmatch(command.words[0]):
        return False
    if command.git_subcommand in _READING_GIT:
        return False
    return command.program not in (*_READING_PROGRAMS, *_IDLE_PROGRAMS, *_KEYWORDS)


def _opening(command: Command) -> list[str]:
    """Return the words up to those that say what the program does, with any options that stand before them."""
    if command.git:
        return command.words[: len(command.words) - len(command.git) + 1]
    verbs_left = _VERBS.get(command.program, 0)
    opening = command.words[:1]
    for word in command.words[1:]:
        if not verbs_left:
            break
        may_be_a_value = opening[-1].startswith("-") and "=" not in opening[-1]
        if _VERB.fullmatch(word) and not may_be_a_value:
            verbs_left -= 1
        elif not word.startswith("-") and not may_be_a_value:  # an operand, as in `gh api repos/a/b`
            return [*opening, word]
        opening.append(word)
    return opening


def _changed_files(command: Command) -> list[str]:
    """Return the operands that Claude Code checks as it would an edit."""
    operands = [word for word in command.words[1:] if word and not word.startswith("-")]
    if command.program == "cp":
        return operands[-1:]
    if command.program == "sed":
        is_in_place = any(word.startswith(("-i", "--in-place")) for word in command.words)
        return operands[1:] if is_in_place else []
    if command.program in (*_FILE_PROGRAMS, "tee"):
        return operands
    return []


def _need_to_edit(path: str, project: Path) -> Need:
    file = _absolute(path, project)
    exact = f"Edit({in_a_rule(file)})"
    if file.is_relative_to(project):
        return Need(exact, rule_to_edit(project))
    return Need(exact, exact)


def _needs_to_read(words: Iterable[str], project: Path) -> Iterator[Need]:
    for word in words:
        if not (os.path.isabs(word) or word.startswith("~/")) or word.startswith("/dev/"):
            continue
        file = _absolute(word, project)
        if file.is_relative_to(project):
            continue
        exact = f"Read({in_a_rule(file)})"
        if file.parent == file.parent.parent:  # a rule for its folder would take in the whole disk
            yield Need(exact, exact)
        else:
            yield Need(exact, rule_to_read(file.parent))


def _absolute(path: str, project: Path) -> Path:
    if path.startswith("~/"):
        path = os.path.expanduser(path)
    return Path(os.path.normpath(project / path))


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


# Programs


@lru_cache(maxsize=_REMEMBERED_STEPS)
def installed_programs_in(tool: str, target: str, project: Path) -> set[str]:
    """Return the programs that a command takes from this machine: by name from the PATH, or by an absolute path.

    One in the project, or on a PATH that the command sets up, is the agents' to make.
    """
    if tool != SHELL or _CHANGES_THE_PATH.search(target):
        return set()
    programs = set()
    for command in split(target):
        word = "".join(command.words[:1])
        is_outside = os.path.isabs(word) and not Path(word).is_relative_to(project)
        if _PROGRAM.fullmatch(word) and ("/" not in word or is_outside):
            programs.add(word)
    return programs


def is_not_found(program: str, output: str) -> bool:
    """Return whether a shell, or a wrapper such as `env`, could not find the program. zsh names it last."""
    if program not in output:
        return False
    if f"{program}: command not found" in output:
        return True
    name = rf"(?<!\w){re.escape(program)}\b"
    missing = "(?:(?:command )?not found|no such file or directory)"
    complainer = r"(?:\S*sh|\(eval\)|env|timeout|xargs|nohup|sudo)"
    return re.search(rf"(?im)^{complainer}:.*(?:{name}\W?: {missing}|{missing}: \S*{name}$)", output) is not None


def is_no_such_tool(output: str) -> bool:
    return "No such tool available" in output[:60]
