"""Which refusals a rescue is to blame for, and the narrowest permission rules that would have spared them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.claude import needs
from rescue.claude.launch import refusals
from rescue.claude.launch.model import Host
from rescue.claude.launch.refusals import RefusalRules
from rescue.claude.needs import Need, steps_that_ran, unmet_needs
from rescue.claude.permissions import covers, spelt_out, uncovered
from rescue.claude.requests import as_typed
from rescue.claude.setup import modes
from rescue.claude.setup.access import Access
from rescue.claude.setup.flags import ALLOW, Flag
from rescue.finish.access import DESPITE_REFUSALS, command_line
from rescue.finish.decide.actions import Stop
from rescue.finish.model import Settings
from rescue.journal.model import Attempt, ToolCall
from rescue.planner.case import Case
from rescue.support.secrets import mask
from rescue.support.text import one_line

_MODES_WITHOUT_RULES = (modes.BYPASS, modes.AUTO)


def proposed_rules(case: Case, access: Access) -> list[str]:
    """Return the rules for what the agents did, less what the sessions will be allowed anyway."""
    if access.mode in _MODES_WITHOUT_RULES:
        return []
    own = [attempt for attempt in case.run.attempts if not attempt.from_a_pack]  # a pack proposes nothing
    rules = _rules_for(_distinct_steps(own), case.root, _rules_in_force(case, access))
    # Most of what agents read outside the project is Claude Code's own, and needs no rule.
    return [rule for rule in rules if not needs.is_to_read(rule) and mask(rule) == rule]


def refusal_rules(case: Case, access: Access, host: Host) -> dict[str, Any]:
    """Return what our hook needs in order to tell a refusal that the rescue caused from one that it did not."""
    if access.despite_refusals:
        return {}
    return _refusal_rules(case, access, host)._asdict()


def classifier_lacks_the_request(request: str, host: Host) -> bool:
    """Return whether agents were relayed the person's words, and this host will not relay them."""
    is_a_slash_command = as_typed(request) != request
    return bool(request) and (host != "reopened" or is_a_slash_command)


def _refusal_rules(case: Case, access: Access, host: Host) -> RefusalRules:
    had, steps = access.had, _distinct_steps(case.run.attempts)
    allowed = _rules_in_force(case, access)
    withheld = uncovered(_rules_in_force(case, replace(access, as_before=True), had.mode), allowed)
    # A person had no classifier to get past.
    replaces_a_person = had.asked_a_person and had.mode != modes.AUTO and not had.is_of_rescue_run
    rules = RefusalRules(
        project=str(case.root),
        allowed=tuple(allowed),
        had=(*withheld, *_rules_for(steps, case.root, [*allowed, *withheld])),
        had_is_all=had.flags_are_known,
        had_every_right=had.mode in _MODES_WITHOUT_RULES and access.mode not in (had.mode, modes.BYPASS),
        ran_intricate_commands=any(_needed_the_whole_tool(step, allowed) for step in steps),
        would_have_asked=access.run_would_have_asked,
        nobody_is_asked=host == "launcher",
        is_open=host in ("woken", "asked"),
        lacks_the_request=classifier_lacks_the_request(case.chain.setup.request, host),
    )
    if host == "launcher" and replaces_a_person:
        rules = rules._replace(lacks_the_request=True)
    if not rules.is_open:
        tools = sorted({step.name for step in steps})
        rules = rules._replace(tools=tuple(tools), programs=_programs_that_ran(steps, case.root))
    return rules


def _rules_in_force(case: Case, access: Access, mode: str = "") -> list[str]:
    """Return the allow rules of the flags and the settings, and as rules what the folders and the mode allow."""
    rules = [spelt_out(rule, case.launch_dir) for rule in access.allow_rules()]
    folders = access.added_folders()
    rules += map(needs.rule_to_read, folders)
    if (mode or access.mode) == modes.ACCEPT_EDITS:
        rules += needs.rules_of_accepting_edits([case.root, *folders])
    return rules


def _distinct_steps(attempts: Iterable[Attempt]) -> list[ToolCall]:
    return list({(step.name, step.target, step.outcome): step for step in steps_that_ran(attempts)}.values())


def _rules_for(steps: Iterable[ToolCall], root: Path, allowed: list[str]) -> list[str]:
    """Return the narrow rules that these steps need on top of `allowed`."""
    rules: set[str] = set()
    for step in steps:
        rules.update(need.narrow for need in unmet_needs(step.name, step.target, root, allowed))
    return sorted(needs.with_folders_for_many_files(rules))


def _needed_the_whole_tool(step: ToolCall, allowed: list[str]) -> bool:
    return needs.is_intricate(step.name, step.target) and not covers(allowed, step.name)


def _programs_that_ran(steps: Iterable[ToolCall], root: Path) -> tuple[str, ...]:
    programs = set()
    for step in steps:
        for program in needs.installed_programs_in(step.name, step.target, root):
            # After an error, the rest of a command may never have been reached.
            was_reached = step.outcome == "ok" or step.target.startswith(program)
            if was_reached and not needs.is_not_found(program, step.output):
                programs.add(program)
    return tuple(sorted(programs))


# The way on


def with_the_way_to_allow(stop: Stop, case: Case, access: Access, settings: Settings) -> Stop:
    """Give a stop for want of a tool two ways on: one that grants what is wanted, and one that grants nothing."""
    stopped = [attempt for attempt in case.run.attempts if attempt.id in stop.allow]
    granting = _way_to_grant(stopped, case, access, settings)
    without = command_line(settings, also=DESPITE_REFUSALS)
    return stop._replace(next_step=f"{granting}\nOr grant nothing, and let the agents manage without it: {without}")


def _way_to_grant(stopped: list[Attempt], case: Case, access: Access, settings: Settings) -> str:
    refused = [step for attempt in stopped for step in _last_refused_steps(attempt)]
    if not refused:
        return f"Make that available, and then: {command_line(settings)}"

    as_before = access.withholds_rights
    if as_before:
        access = replace(access, as_before=True)
    allowed = _rules_in_force(case, access)
    is_auto_again = as_before and access.mode == modes.AUTO and all(step.unapproved for step in refused)
    if is_auto_again or (as_before and all(_would_run(step, case.root, allowed) for step in refused)):
        return command_line(settings, as_before=True)

    known = _refusal_rules(case, access, "launcher")
    wanted = []
    for step in refused:
        wanted += _rules_for_refused(step, case.root, known)
    if not wanted:  # as for a file under .claude/ or .vscode/, or where a rule of the person's asks
        return _way_by_hand(refused[0], stopped[0], case)
    wanted = list(dict.fromkeys([*wanted, *proposed_rules(case, access)]))
    widest = [rule for rule in wanted if not covers([other for other in wanted if other != rule], rule)]
    return command_line(settings, Flag(ALLOW, tuple(widest)), as_before=as_before)


def _last_refused_steps(attempt: Attempt) -> list[ToolCall]:
    """Return the refused steps at which our hook stopped the agent. Earlier ones were its own business."""
    if not attempt.ending.message.startswith((refusals.PERMISSION, refusals.CLASSIFIERS_LEAVE)):
        return []
    denied = [step for step in attempt.tools if step.fate == "denied"]
    if not denied:
        return []
    # Calls that were made at once all stand before the first of their results.
    return [step for step in denied if step.output_line > attempt.tools[-1].line] or denied[-1:]


def _would_run(step: ToolCall, root: Path, allowed: list[str]) -> bool:
    return not unmet_needs(step.name, step.target, root, allowed) and not _needed_the_whole_tool(step, allowed)


def _rules_for_refused(step: ToolCall, root: Path, known: RefusalRules) -> list[str]:
    """Return what would have let this step through, but nothing that the run itself would have been refused."""
    if covers(known.allowed, step.name):
        return []
    if needs.is_intricate(step.name, step.target):
        return [step.name]
    unmet: list[Need] = unmet_needs(step.name, step.target, root, list(known.allowed))
    if not known.would_have_asked and not known.had_every_right and not known.lacks_the_request:
        unmet = refusals.needs_that_the_run_met(unmet, known)
    return [need.narrow for need in unmet]


def _way_by_hand(step: ToolCall, attempt: Attempt, case: Case) -> str:
    number = next(call.number for call in case.calls if attempt in call.attempts)
    return (
        f"No rule spares this the approval of a person: {one_line(mask(step.target), 120)}\n"
        f"Do that yourself, and then run this again with: --tell {number}='That is done'"
    )
