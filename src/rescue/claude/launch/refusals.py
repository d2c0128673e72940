"""Which refusals stop an agent of a rescue: those that the rescue caused, and no others.

The hook asks after each batch of tool calls, so this imports little.
"""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rescue.claude import markers
from rescue.claude.paths import RUN_FOLDERS, SUBAGENTS
from rescue.claude.setup.modes import AUTO

if TYPE_CHECKING:
    from rescue.claude.needs import Need

# How the marker of a stop goes on, by what the agent lacked
PERMISSION = "permission to use "
CLASSIFIERS_LEAVE = "leave from auto mode's classifier to use "

_SECONDS_FOR_A_LINE = 3  # the runtime writes its files a moment after it has called the hook
_LONGEST_REFUSAL = 6000
_TAIL_BYTES = 2**20
_TARGETS = ("command", "file_path", "notebook_path", "url", "path")

Json = dict[str, Any]
Refusal = Literal[
    "",  # none, or one by the person, their rules or their hooks
    "unapproved",  # it would have asked
    "never_asks",  # the mode is dontAsk
    "blocked",  # by auto mode's classifier
    "classifier_is_out",
]


class RefusalRules(NamedTuple):
    """What the hook is told of the run and of its host."""

    project: str = ""  # the main checkout
    allowed: tuple[str, ...] = ()  # the rules in force now
    had: tuple[str, ...] = ()  # those that the run had, on record or going by what its agents did
    had_is_all: bool = False  # the run had no others
    had_every_right: bool = False  # by a mode that is not in force now
    ran_intricate_commands: bool = False
    would_have_asked: bool = False  # a person
    tools: tuple[str, ...] = ()  # that the run used
    programs: tuple[str, ...] = ()  # that it found on this machine
    nobody_is_asked: bool = False  # in this host
    is_open: bool = False  # the host is the person's open conversation, which has all the rights that it had
    lacks_the_request: bool = False  # this host's classifier does, and the run's did not

    @property
    def minds_permissions(self) -> bool:
        if self.is_open:
            return False
        if self.had or self.had_every_right:
            return True
        return self.nobody_is_asked and (self.would_have_asked or self.ran_intricate_commands)


class ToolResult(NamedTuple):
    id: str
    tool: str
    target: str  # the command, path or URL
    output: str


def reason_to_stop(given: Json, rules: Json) -> str:
    """Return the marker to stop the agent with, or "". `given` is the input of a PostToolBatch hook.

    `rules` are the fields of `RefusalRules`. With none, no agent is stopped.
    """
    if not rules:
        return ""
    in_auto_mode = given.get("permission_mode") == AUTO
    known = RefusalRules(**{name: rules[name] for name in RefusalRules._fields if name in rules})
    reasons = []
    for result in _results_in(given):
        if lack := _missing_tool_or_program(result, known):
            reasons.append(markers.LACKED_TOOL + lack)
        elif (in_auto_mode or known.minds_permissions) and len(result.output) < _LONGEST_REFUSAL:
            reasons.append(_reason_for(_refusal_of(result, given), result, known))
    # Another try would not mend a lack, so that goes before an outage.
    reasons.sort(key=lambda reason: reason == markers.CLASSIFIER_IS_OUT)
    return next(filter(None, reasons), "")


def _results_in(given: Json) -> list[ToolResult]:
    results = []
    for call in given["tool_calls"]:
        output, tool_input = call.get("tool_response"), call.get("tool_input")
        if isinstance(output, str) and isinstance(tool_input, dict):
            targets = [str(tool_input[name]) for name in _TARGETS if name in tool_input]
            results.append(ToolResult(call["tool_use_id"], call["tool_name"], "".join(targets[:1]), output))
    return results


def _missing_tool_or_program(result: ToolResult, rules: RefusalRules) -> str:
    if not any(sign in result.output for sign in ("No such", "no such", "not found")):
        return ""
    import shutil

    from rescue.claude import needs

    if needs.is_no_such_tool(result.output) and result.tool in rules.tools:
        return f"the tool {result.tool}"
    for program in sorted(needs.installed_programs_in(result.tool, result.target, Path(rules.project))):
        if program in rules.programs and needs.is_not_found(program, result.output) and not shutil.which(program):
            return f"the program {program}"
    return ""


def _reason_for(refusal: Refusal, result: ToolResult, rules: RefusalRules) -> str:
    if refusal == "classifier_is_out":
        return markers.CLASSIFIER_IS_OUT
    if refusal == "blocked" and (rules.lacks_the_request or _run_had_the_right(result, rules)):
        return markers.LACKED_TOOL + CLASSIFIERS_LEAVE + result.tool
    if rules.is_open:
        return ""
    # In a conversation, a call that would have asked did ask, and the person said no.
    if refusal == "never_asks" or (refusal == "unapproved" and rules.nobody_is_asked):
        is_for_want_of_a_person = rules.nobody_is_asked and rules.would_have_asked
        if is_for_want_of_a_person or _run_had_the_right(result, rules):
            return markers.LACKED_TOOL + PERMISSION + result.tool
    return ""


def _run_had_the_right(result: ToolResult, rules: RefusalRules) -> bool:
    from rescue.claude.needs import is_intricate, unmet_needs
    from rescue.claude.permissions import covers

    if rules.had_every_right:
        return True
    if covers(rules.allowed, result.tool):  # so no rule would have helped
        return False
    if covers(rules.had, result.tool):
        return True
    unmet = unmet_needs(result.tool, result.target, Path(rules.project), list(rules.allowed))
    if not unmet:
        return rules.ran_intricate_commands and is_intricate(result.tool, result.target)
    had = needs_that_the_run_met(unmet, rules)
    if rules.had_is_all:
        return had == unmet
    return bool(had)


def needs_that_the_run_met(needs: "list[Need]", rules: RefusalRules) -> "list[Need]":
    from rescue.claude.permissions import covers

    return [need for need in needs if covers(rules.had, need.exact) or need.narrow in rules.had]


def _refusal_of(result: ToolResult, given: Json) -> Refusal:
    """Say how the call was refused. Only the transcript tells a refusal from output that looks like one."""
    line = _line_of(result, given)
    if not line:
        return _refusal_by_wording(result.output)
    kind = str(line.get("toolDenialKind") or "")
    if kind == "automode-blocked":
        return "blocked"
    if kind.startswith("automode-"):  # unavailable, or its answer could not be read
        return "classifier_is_out"
    if line.get("permissionDecision", {}).get("reasonCode") == "mode:dontAsk":
        return "never_asks"
    if kind == "user-rejected":
        return "unapproved"
    return ""


def _refusal_by_wording(output: str) -> Refusal:
    from rescue.claude.transcripts.tools import wanted_approval

    if "auto mode cannot determine the safety" in output[:200]:
        return "classifier_is_out"
    if wanted_approval(output, None):
        return "unapproved"
    return ""


def _line_of(result: ToolResult, given: Json) -> Json:
    """Wait for the transcript's line with this result. Return nothing if none comes."""
    sign = f'"tool_use_id":"{result.id}"'.encode()
    deadline = time.monotonic() + _SECONDS_FOR_A_LINE
    while time.monotonic() < deadline:
        for path in _transcripts(given):
            for line in reversed(_last_lines(path)):
                if sign in line and line.startswith(b"{") and not line.startswith(b'{"type":"api-request'):
                    return dict(json.loads(line))
        time.sleep(0.02)
    return {}


def _transcripts(given: Json) -> list[Path]:
    session = Path(given["transcript_path"])
    if not given.get("agent_id"):
        return [session]
    folder, name = session.with_suffix(""), f"agent-{given['agent_id']}.jsonl"
    return [*folder.glob(f"{RUN_FOLDERS}/*/{name}"), folder / SUBAGENTS / name]


def _last_lines(path: Path) -> list[bytes]:
    """Return the whole lines at the end of a file that is being written."""
    try:
        with path.open("rb") as file:
            start = max(path.stat().st_size - _TAIL_BYTES, 0)
            file.seek(start)
            lines = [line for line in file if line.endswith(b"\n")]
    except OSError:
        return []
    if start:
        return lines[1:]
    return lines
