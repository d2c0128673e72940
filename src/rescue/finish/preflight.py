"""Refuse beforehand what is certain to fail, or to differ from the run in a way that costs or grants something."""

from collections.abc import Iterator

from rescue.claude.needs import steps_that_ran
from rescue.claude.permissions import covers
from rescue.claude.probe import Probe
from rescue.claude.setup import flags, modes, servers, tools_of_a_session
from rescue.claude.setup.access import Access
from rescue.claude.setup.agent import agent_type_of
from rescue.claude.setup.agent_types import PLAIN_SESSION_TYPE, type_in_options
from rescue.claude.setup.flags import Flag
from rescue.claude.setup.tools_of_a_session import LAUNCHING_TOOL
from rescue.finish.access import CHANGE_PAYER, command_line
from rescue.finish.decide.actions import Stop
from rescue.finish.decide.starts import safe_steps
from rescue.finish.model import Settings
from rescue.generator.writing import Prepared
from rescue.planner.case import Case
from rescue.support.system import NO_SHELL, find_shell
from rescue.support.text import one_line, some


def refusals(case: Case, shown: Prepared, access: Access, probe: Probe, settings: Settings) -> Iterator[Stop]:
    """Yield each thing that would make the rescue fail, with the command line that mends it."""
    yield from _about_the_flags(access, settings)
    if any(step.kind != "pin" for step in safe_steps(shown.plan)) and not find_shell():
        yield Stop("step", *NO_SHELL)
    if probe.complaint:
        message = f"Claude Code refuses to start: {one_line(probe.complaint, 300)}"
        yield Stop("launch_failed", message, "Check --claude and the flags after --.")
    yield from _about_the_payer(access, probe, settings)
    yield from _about_the_launch(case, access, probe, settings)
    if shown.plan.having("run"):
        yield from _about_missing_tools(case, access, probe, settings)
        yield from _about_missing_servers(case, access, probe, settings)
        yield from _about_missing_agent_types(shown, access, probe, settings)


def _about_the_flags(access: Access, settings: Settings) -> Iterator[Stop]:
    if spoilers := tuple(flag.name for flag in access.typed.only(*flags.SPOILERS)):
        message = f"{spoilers[0]} {flags.SPOILERS[spoilers[0]]}."
        yield Stop("launch_failed", message, command_line(settings, without=spoilers))
    if access.mode == modes.PLAN:
        message = "In plan mode Claude Code launches nothing."
        yield Stop("launch_failed", message, command_line(settings, without=(flags.MODE,)))


def _about_the_payer(access: Access, probe: Probe, settings: Settings) -> Iterator[Stop]:
    change = command_line(settings, also=CHANGE_PAYER)
    if probe.signed_out:
        message = "Nobody is logged in to Claude Code."
        next_step = f"claude auth login && {command_line(settings)}"
        if dropped := access.dropped_variables():
            message += f" {some(dropped)} is set, but the run was not paid for with it."
            next_step += f"\nOr, to pay with that: {change}"
        yield Stop("login", message, next_step)
    elif probe.payer.differs_from(access.had.payer) and not access.changes_payer:
        then, now = access.had.payer.account, probe.payer.account
        if then == now:  # only the endpoint tells them apart
            then, now = access.had.payer.in_words, probe.payer.in_words
        message = f"The run was paid for by {then}, and in this shell {now} would pay."
        yield Stop("login", message, f"Run this again in a shell that is set up as the run's was.\nOr pay so: {change}")


def _about_the_launch(case: Case, access: Access, probe: Probe, settings: Settings) -> Iterator[Stop]:
    by_hand = f"Or grant nothing, and get a script to launch yourself: rescue plan {case.run.id}"
    may_launch = access.mode == modes.BYPASS or covers(access.allow_rules(), LAUNCHING_TOOL)
    if not probe.has_workflows:
        message = "This Claude Code has no Workflow tool: Workflows are turned off, or a rule or a flag denies them."
        yield Stop("denied", message, f"Turn them on under /config, and then: {command_line(settings)}\n{by_hand}")
    elif probe.init and not probe.hooks_run and not may_launch:
        message = "Hooks are turned off, so rescue cannot approve the launch, nor hold the session to it."
        yield Stop("denied", message, f"{command_line(settings, Flag(flags.ALLOW, (LAUNCHING_TOOL,)))}\n{by_hand}")


def _about_missing_tools(case: Case, access: Access, probe: Probe, settings: Settings) -> Iterator[Stop]:
    if missing := tools_of_a_session.missing_tools(_tools_used(case), access, probe):
        message = f"The agents used {some(missing)}, which this session would not have."
        mend = command_line(settings, without=(flags.TOOLS, flags.RESTRICTED))
        if not access.typed.has(flags.TOOLS, flags.RESTRICTED):  # an earlier launch left them out
            mend = command_line(settings, Flag(flags.TOOLS, ("default",)))
        yield Stop("denied", message, f"{mend}\n{_way_without(missing, settings)}")


def _about_missing_servers(case: Case, access: Access, probe: Probe, settings: Settings) -> Iterator[Stop]:
    agent_types = set(map(agent_type_of, case.run.attempts))
    missing = tools_of_a_session.missing_servers(_tools_used(case), agent_types, access, probe)
    if not missing:
        return
    rules = [servers.rule_for_server(server) for server in missing]
    message = f"The agents used the MCP server {some(missing)}, which is missing or does not start."
    mend = command_line(settings, Flag(flags.MCP_CONFIG, ("FILE",)))
    if set(missing) <= set(map(servers.as_in_a_tool, access.servers_turned_off())):
        message = f"The agents used the project's MCP server {some(missing)}, which nobody has approved."
        mend = command_line(settings, Flag(flags.ALLOW, tuple(rules)))
    elif not access.as_before and access.had.flags.has(flags.MCP_CONFIG):
        mend = command_line(settings, as_before=True)
    yield Stop("denied", message, f"{mend}\n{_way_without(rules, settings)}")


def _tools_used(case: Case) -> set[str]:
    return {step.name for step in steps_that_ran(case.run.attempts)}


def _way_without(tools: list[str], settings: Settings) -> str:
    return f"Or, to go on without it: {command_line(settings, Flag(flags.DENY, tuple(tools)))}"


def _about_missing_agent_types(shown: Prepared, access: Access, probe: Probe, settings: Settings) -> Iterator[Stop]:
    types_of_calls = _agent_types_to_run(shown)
    missing = tools_of_a_session.missing_agent_types([*types_of_calls.values(), access.session_type], probe)
    if not missing:
        return
    message = (
        f"The run needs the agent type {some(missing)}, which this session would not know. "
        f"One that a program defined, through the SDK or {flags.AGENTS}, has to be given again with {flags.AGENTS}."
    )
    mend = command_line(settings, Flag(flags.AGENTS, ("FILE",)))
    mend = f"Put its file back, or give it or its {flags.PLUGIN_DIR}: {mend}"
    if not access.as_before and access.had.flags.has(flags.AGENTS):
        mend = command_line(settings, as_before=True)

    if skips := [f"--skip {number}" for number, name in types_of_calls.items() if name in missing]:
        without = f"Or, to go on without those calls, add: {' '.join(skips)}"
    else:
        plain = command_line(settings, Flag(flags.AGENT, (PLAIN_SESSION_TYPE,)))
        without = f"Or, to go on without that type and its hooks: {plain}"
    yield Stop("denied", message, f"{mend}\n{without}")


def _agent_types_to_run(shown: Prepared) -> dict[int, str]:
    """Return the agent type of each call that will start, by its number. A plain subagent's is in its files."""
    types = {}
    for verdict in shown.narrowing.verdicts:
        if verdict.action != "run" or verdict.foreseen:
            continue
        call = verdict.call
        types[call.number] = type_in_options(verdict.options)
        if not verdict.ask and not types[call.number] and call.attempts:
            types[call.number] = agent_type_of(call.attempts[0])
    return types
