"""The narrowest permission rules that allow again what a run's agents did."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from rescue.claude import permissions
from rescue.claude.launch.model import Host
from rescue.claude.paths import in_a_rule
from rescue.claude.permissions import NEED_NO_RULE, steps_that_ran, uncovered
from rescue.claude.setup.access import BYPASS, Access
from rescue.claude.setup.flags import Flag
from rescue.claude.transcripts.tools import READING_TOOLS, WRITING_TOOLS
from rescue.finish.access import command_line
from rescue.finish.model import Settings, Stop
from rescue.journal.effects.shell import Command, split
from rescue.journal.effects.written import absolute, changed_operands
from rescue.journal.model import ToolCall
from rescue.planner.case import Case
from rescue.support.patterns import regex
from rescue.support.secrets import mask
from rescue.support.text import one_line

RULES_OF_ACCEPT_EDITS = [f"Bash({program}:*)" for program in ("mkdir", "touch", "rm", "rmdir", "mv", "cp", "sed")]
_READING_GIT = ("status", "diff", "log", "show", "rev-parse", "ls-files", "blame")
_TOOLS_THAT_NEVER_ASK = READING_TOOLS | {"StructuredOutput", "Agent", "Task", "TaskStop", "SendMessage"}
# How many words after the program name what it does, as in `gh pr create`.
_VERBS = dict.fromkeys(["git", "npm", "pnpm", "yarn", "cargo", "go", "docker", "uv", "pip"], 1) | {"gh": 2, "glab": 2}
# No rule but a bare `Bash` allows a command whose words are only known once it runs.
_TOO_INTRICATE = regex(r"\$[({\w]|`|<\(|\b(?:for|while|until|case)\s")


def proposed_rules(case: Case, access: Access, mode: str = "") -> list[str]:
    """The rules for what the agents did, less what the sessions will be allowed anyway. A pack proposes nothing."""
    if not mode and access.mode in (BYPASS, "auto"):
        return []
    root, allowed = case.root, access.allow_rules(case.launch_dir)
    if (mode or access.mode) == "acceptEdits":
        allowed += [_edit_rule(".", root), *RULES_OF_ACCEPT_EDITS]
    steps = steps_that_ran(attempt for attempt in case.run.attempts if not attempt.from_a_pack)
    distinct = {(step.name, step.target): step for step in steps if step.name not in allowed}.values()
    return uncovered(sorted({rule for step in distinct for rule in _rules(step, root)}), allowed)


def refusal_rules(case: Case, access: Access, host: Host) -> dict[str, Any]:
    """The hook stops an agent that is refused one of these: what was used, and what was allowed and is not now."""
    steps = permissions.steps_that_ran(case.run.attempts)
    had, has = access.had.mode, access.mode
    before = replace(access, as_before=True).allow_rules(case.launch_dir)
    before += RULES_OF_ACCEPT_EDITS if had == "acceptEdits" and has != had else []
    withheld = permissions.uncovered(before, access.allow_rules(case.launch_dir))
    tools = {step.name for step in steps} | {rule.partition("(")[0] for rule in withheld}
    if had == "acceptEdits" or tools & WRITING_TOOLS:
        tools |= WRITING_TOOLS
    programs = permissions.programs_that_ran(steps) | set(re.findall(r"Bash\(([\w./+-]+)", " ".join(withheld)))
    return {
        "tools": sorted(tools),
        "programs": sorted(programs),
        "had_every_right": (had in (BYPASS, "auto") and has != had) or "Bash" in withheld,
    }


def with_the_way_to_allow(stop: Stop, case: Case, access: Access, settings: Settings) -> Stop:
    """Give a stop for want of a tool the command line that lets its agents go on."""
    attempts = [attempt for attempt in case.run.attempts if attempt.id in stop.allow]
    refused = [tool for attempt in attempts for tool in attempt.tools if tool.fate == "denied" and tool.unapproved]
    if not refused:
        return stop._replace(next_step=f"Make that available, and then: {command_line(settings)}")
    withheld = access.withholds_rights
    if withheld and (access.had.flags_are_known or all(tool.name in WRITING_TOOLS for tool in refused)):
        return stop._replace(next_step=command_line(settings, as_before=True))

    allowed = access.allow_rules(case.launch_dir)
    needed = [rule for tool in refused for rule in _rules_for_refused(tool, case.root, allowed)]
    if not withheld and not uncovered(needed, allowed):  # as for a file under .claude/ or .vscode/
        return stop._replace(next_step=_no_rule_allows(refused[0], case, stop.allow[0]))
    needed += proposed_rules(case, access, access.had.mode if withheld else "")
    narrowest = [rule for rule in dict.fromkeys(needed) if "(" not in rule or rule.partition("(")[0] not in needed]
    return stop._replace(next_step=command_line(settings, Flag("--allowedTools", tuple(narrowest)), as_before=withheld))


def _no_rule_allows(tool: ToolCall, case: Case, attempt_id: str) -> str:
    number = next(call.number for call in case.calls if any(it.id == attempt_id for it in call.attempts))
    return (
        f"Claude Code always asks a person before this, whatever the rules: {one_line(mask(tool.target), 120)}\n"
        f"Do that yourself, and then run this again with: --tell {number}='That is done'"
    )


def _rules_for_refused(tool: ToolCall, root: Path, allowed: list[str]) -> list[str]:
    """What would have let this call through. If the narrow rules were given already, only the tool's name will."""
    is_intricate = tool.name == "Bash" and _TOO_INTRICATE.search(re.sub(r"'[^']*'", "", tool.target))
    narrow = [] if is_intricate else uncovered(_rules(tool, root), allowed)
    if tool.name in READING_TOOLS and Path(tool.target).is_absolute():
        narrow = uncovered([f"Read({in_a_rule(Path(tool.target).parent)}/**)"], allowed)
    return narrow or [tool.name]


def _rules(tool: ToolCall, root: Path) -> Iterator[str]:
    if tool.name == "Bash":
        for command in split(tool.target):
            if _needs_a_rule(command):
                yield f"Bash({_opening(command)}:*)"
            written = [*command.writes, *changed_operands(command)]
            yield from (_edit_rule(path, root) for path in written if not path.startswith(("/dev/", "$")))
    elif tool.name in WRITING_TOOLS:
        yield _edit_rule(tool.target, root)
    elif tool.name == "WebFetch":
        yield f"WebFetch(domain:{urlsplit(tool.target).hostname})"
    elif tool.name not in _TOOLS_THAT_NEVER_ASK:
        yield tool.name


def _needs_a_rule(command: Command) -> bool:
    is_a_program = bool(command.words) and re.fullmatch(r"[\w./+-]+", command.words[0]) is not None
    is_a_keyword = command.program in ("for", "done", "fi", "case", "esac")
    is_free = command.program in NEED_NO_RULE or command.git_subcommand in _READING_GIT
    return is_a_program and not is_a_keyword and not is_free


def _opening(command: Command) -> str:
    verbs = command.words[1 : 1 + _VERBS.get(command.program, 0)]
    is_plain = all(re.fullmatch(r"[a-z][\w-]*", verb) for verb in verbs)
    return " ".join([command.words[0], *(verbs if is_plain else ())])


def _edit_rule(path: str, root: Path) -> str:
    file = Path(absolute(path, str(root)))
    return f"Edit({in_a_rule(root)}/**)" if file.is_relative_to(root) else f"Edit({in_a_rule(file)})"
