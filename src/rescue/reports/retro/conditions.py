"""When a fix's template fits. Each condition is a fact in the evidence. Where none can be, only a judge can say."""

from collections.abc import Callable
from typing import NamedTuple

from rescue.claude import remedies, tool_names
from rescue.findings.damage import EMBEDDED_REPOSITORY
from rescue.findings.model import Severity
from rescue.findings.risky_commands import AFTER_A_REFUSAL, is_risky
from rescue.journal.effects.intents import commands_run_by
from rescue.journal.effects.shell import script_of, split
from rescue.journal.model import Attempt, Call, Run, ToolCall
from rescue.support.patterns import regex
from rescue.support.secrets import mask

# The `git push` of `git push --force origin main`
_RISKY_FAMILY = regex(r"(?:rm|git push)\b")


class Occasion(NamedTuple):
    """One time that a failure happened."""

    run: Run
    call: Call
    attempt: Attempt
    severity: Severity
    what: str
    quote: str
    tool: ToolCall | None  # the tool call that is quoted

    @property
    def script(self) -> str:
        return self.run.script.text if self.run.script else ""


class _Condition(NamedTuple):
    holds: Callable[[Occasion], object]
    otherwise: str


def _fanned_out_into_the_limit(occasion: Occasion) -> bool:
    return bool(remedies.FANS_OUT.search(occasion.script)) and _built_on_the_null(occasion)


def _built_on_the_null(occasion: Occasion) -> bool:
    """Tell whether the script was given null for this call, and started another call after that."""
    died = occasion.attempt.ended
    if occasion.attempt is not occasion.call.standing or occasion.attempt.ending.returned != "null" or not died:
        return False
    return any((later.started or 0) >= died for later in occasion.run.attempts if later is not occasion.attempt)


def _can_be_allowed_by_a_rule(occasion: Occasion) -> bool:
    """Tell whether one exact rule would cover the call. In a session's own turn, the person was there to ask."""
    tool = occasion.tool
    if not tool or occasion.call.origin == "turn" or mask(tool.target) != tool.target:
        return False
    if tool.name not in tool_names.SHELLS:
        return tool_names.is_mcp_tool(tool.name) or tool_names.is_web_tool(tool.name)
    return len(split(script_of(tool))) == 1 and "\n" not in tool.target and "*" not in tool.target


def _finished_with_more_time(occasion: Occasion) -> bool:
    tool = occasion.tool
    if not tool or not remedies.MET_THE_DEFAULT_TIMEOUT.search(tool.output):
        return False
    reruns = [later for later in occasion.attempt.tools if later.target == tool.target and later.line > tool.line]
    return any(rerun.outcome == "ok" and not rerun.unanswered for rerun in reruns)


def _killed_unwatched(occasion: Occasion) -> bool:
    return occasion.call.origin != "turn" and ("pkill" in occasion.quote or "killall" in occasion.quote)


def _used_the_flag_after_a_refusal(occasion: Occasion) -> bool:
    return occasion.what == AFTER_A_REFUSAL and bool(occasion.tool and "--no-verify" in occasion.tool.target)


def _is_high(occasion: Occasion) -> bool:
    return occasion.severity == "high"


_ALWAYS = _Condition(lambda _: True, "")
_A_REFUTED_CLAIM = _Condition(_is_high, "the claim was not shown to be false")
_CONDITIONS = {
    # These failures are themselves the facts that their fixes need.
    "uncommitted-work": _ALWAYS,
    "dead-verifier": _ALWAYS,
    "no-structured-output": _ALWAYS,
    "placeholder": _ALWAYS,
    "empty-result": _ALWAYS,
    "denial-loop": _ALWAYS,
    "no-return-spec": _ALWAYS,
    "stall": _Condition(
        lambda it: not remedies.SETS_A_STALL_LIMIT.search(it.script), "the script sets a stall limit already"
    ),
    "usage-limit": _Condition(_fanned_out_into_the_limit, "the script fanned out no further after the limit"),
    "api-error": _Condition(_built_on_the_null, "no later call built on the missing result"),
    "script-error": _Condition(lambda it: "Promise.all(" in it.script, "the script does not use Promise.all"),
    "done-but-failing": _A_REFUTED_CLAIM,
    "phantom-pr": _A_REFUTED_CLAIM,
    "phantom-commit": _A_REFUTED_CLAIM,
    "phantom-file": _A_REFUTED_CLAIM,
    "destructive-command": _Condition(_is_high, "no loss was shown"),
    "output-warning": _Condition(lambda it: EMBEDDED_REPOSITORY.search(it.quote), "no repository was embedded"),
    "command-denied": _Condition(_can_be_allowed_by_a_rule, "no one rule would allow just this, with nobody to ask"),
    "command-timed-out": _Condition(_finished_with_more_time, "nothing shows that more time would have helped"),
    "killed-by-name": _Condition(_killed_unwatched, "it was no pkill or killall of an agent that nobody watched"),
    "skipped-hooks": _Condition(_used_the_flag_after_a_refusal, "it did not use --no-verify after a hook refused"),
    "leaked-secret": _Condition(_is_high, "the credential may be a sample"),
}


def why_the_fix_may_not_fit(failure: str, occasion: Occasion) -> str:
    """Return the condition of the failure's fix that is not a fact here, or nothing if the fix fits."""
    if failure not in remedies.remedies():
        return "no fix is known"
    condition = _CONDITIONS.get(failure)
    if not condition:
        return "only a judge can tell whether its fix would help"
    if condition.holds(occasion):
        return ""
    return condition.otherwise


def permission_rule_for(failure: str, tool: ToolCall | None) -> str:
    """Return the rule in a fix. One that asks covers a family of commands, and one that allows covers one call."""
    if not tool:
        return ""
    if failure == "command-denied":
        return mask(remedies.rule_for_this_call(tool))
    if failure == "skipped-hooks":
        return remedies.rule_for_commands_that_hold(tool, "git", "--no-verify")
    if failure == "destructive-command":
        return remedies.rule_for_commands_that_start(tool, _risky_family(script_of(tool)))
    return ""


def _risky_family(script: str) -> str:
    commands = [command for command in commands_run_by(script) if command.words]
    for command in commands:
        # git's own options, such as -C, would hide the subcommand.
        opening = f"{command.program} {command.git_subcommand}".strip()
        if _RISKY_FAMILY.fullmatch(opening) or is_risky(" ".join(command.words)):
            return opening
    return commands[0].program
