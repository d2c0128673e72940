"""Build each `Launch` of a round: that of the script, and the side runs of agents that cannot go on inside it."""

import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.claude import markers, workflow_options
from rescue.claude.launch import staging
from rescue.claude.launch.model import AgentCall, Host, Launch, Revival
from rescue.claude.setup.access import Access
from rescue.claude.setup.agent import agent_type_of
from rescue.claude.transcripts.prompts import NOTE_HEADING, fingerprint
from rescue.finish.decide.actions import StartRound
from rescue.finish.planning import RoundPlan
from rescue.finish.rules import refusal_rules
from rescue.generator import names
from rescue.generator.literals import literal
from rescue.generator.notes import wake_up_message, write_notes
from rescue.generator.script import Order, Orders, Original, generate
from rescue.journal.narrowed import Identity
from rescue.planner.model import PlannedCall
from rescue.support.grouping import grouped

_SIDE_RUN = """\
export const meta = {{ name: 'rescue-revival', description: 'Agents that were stopped go on' }}
const agents = {agents}
async function work() {{
  while (agents.length) await agent(...agents.shift()).catch(() => null)
}}
await Promise.all(Array.from({{ length: {at_once} }}, work))
"""


class LaunchBuilder:
    def __init__(self, planned: RoundPlan, start: StartRound, access: Access, hooks_run: bool, forks: bool) -> None:
        self.planned = planned
        self.case = planned.case
        self.plan = planned.plan
        self.start = start
        self.access = access
        self.hooks_run = hooks_run
        self.forks = forks
        self.verdicts = {verdict.call.id: verdict for verdict in planned.narrowing.verdicts}
        self.notes = write_notes(self.plan, self.case.inventory.effects.earlier)
        self.children = grouped(
            [call for call in self.case.calls if call.attempts], lambda call: call.attempts[0].started_by
        )

    def groups_apart(self) -> list[list[PlannedCall]]:
        """Return the calls of each side run. Plain subagents of one checkout share one."""
        return list(grouped(self.start.apart, self._place_of).values())

    def _place_of(self, call: PlannedCall) -> str:
        if self.forks and call.start == "revive":
            return call.id
        return call.worktree or call.attempts[-1].run_id

    def of_the_script(self, host: Host, inline: bool, description: str = "") -> Launch:
        """Write the narrowed script with this round's orders. An `inline` one is for a host that may read no file."""
        revivals = {call.id: self._revival(call) for call in self.start.in_launch if call.start == "revive"}
        plan = replace(self.plan, choices=replace(self.plan.choices, max_calls=self.start.max_calls))
        parks_the_rest = self.start.only_these or self.planned.has_open_choices
        orders = Orders(list(self._orders(revivals)), parks_the_rest, self.start.parallel, description)
        narrowing = self.planned.narrowing
        generated = generate(plan, narrowing, self.notes, Original.of(self.case, narrowing), orders)

        script_file = self.case.out_dir / names.LAUNCH / names.SCRIPT
        script_file.parent.mkdir(exist_ok=True)
        for path, text in {str(script_file): generated.script, **generated.parts}.items():
            Path(path).write_bytes(text.encode("utf-8", "backslashreplace"))
        launch = self._launch(host, staging.new_run_id(), generated.script, list(revivals.values()))
        if inline and self.hooks_run:
            return launch
        return replace(launch, script_file=str(script_file))

    def side_run(self, calls: list[PlannedCall]) -> Launch:
        """Return a Workflow of these agents alone, in their worktree if they have one."""
        revivals = [self._revival(call) for call in calls if call.start == "revive"]
        agents = [revival.call for revival in revivals]
        agents += [self._successor(call) for call in calls if call.start != "revive"]
        at_once = max(self.plan.max_parallel // max(self.start.sessions, 1), 1)
        script = _SIDE_RUN.format(agents=literal(agents), at_once=at_once)
        run_id = markers.side_run_id(calls[0].attempts[-1].run_id, uuid.uuid4().hex)
        # A session in a worktree may launch no file from outside it, so the script stays inline.
        launch = self._launch("launcher", run_id, script, revivals)
        if calls[0].worktree_is_plain:  # which Claude Code cannot enter, but can start in
            return replace(launch, cwd=Path(calls[0].worktree), isolated_from=str(launch.cwd))
        return replace(launch, worktree=calls[0].worktree)

    def of_nothing(self, host: Host) -> Launch:
        """Return a turn in which the conversation launches nothing, and only goes on."""
        return self._launch(host, staging.new_run_id(), "", [])

    def _launch(self, host: Host, run_id: str, script: str, revivals: list[Revival]) -> Launch:
        return Launch(
            host=host,
            session=str(uuid.uuid4()),
            cwd=self.case.launch_dir,
            model=self.start.model,
            chain=self.case.chain.original_id,
            run_id=run_id,
            script=script,
            revivals=tuple(revivals),
            keeps_models=self.start.model == self.plan.setup.model,
            refusal_rules=refusal_rules(self.case, self.access, host),
        )

    def _orders(self, revivals: dict[str, Revival]) -> Iterator[Order]:
        """Yield what the script does with each call. One that may yet be revived is parked."""
        in_launch = {call.id for call in self.start.in_launch}
        has_agents = bool(in_launch or self.start.apart)
        for call_id, revival in revivals.items():
            yield Order(self._identity(call_id), revival.call)
        for call in self.plan.having("run"):
            if call.id in revivals:
                continue
            if call.id in in_launch:
                yield Order(self._identity(call.id))
            elif has_agents and _may_be_revived(call):
                yield Order(replace(self.planned.narrowing.identities[call.id], fallback=None), park=True)

    def _identity(self, call_id: str) -> Identity:
        ask = self.verdicts[call_id].ask
        assert ask  # since the call is ready
        return Identity(ask.label, ask.fingerprint, same_label=True, options=fingerprint(ask.options_text))

    def _revival(self, call: PlannedCall) -> Revival:
        check = self.case.revival_checks[call.id]
        recorded = self.verdicts[call.id].call
        conversation = recorded.conversation_of(check.attempt)
        children = [child for attempt in call.attempts for child in self.children.get(attempt.id, ())]
        wake_up = wake_up_message(check, call, self.plan, self.notes, children)
        agent_call = staging.reviving_call(conversation, recorded.prompt or "", call.label, self._options(call))
        if not self.forks:
            if not self.hooks_run:  # so nothing would stop an agent that is started afresh
                afresh = self.notes.for_call(call.id).removeprefix(NOTE_HEADING)
                wake_up += f"\nOnly if this conversation has no earlier turn of yours, heed this instead:\n{afresh}"
            agent_call, wake_up = staging.with_wake_up(agent_call, wake_up, self.hooks_run)
        return Revival(conversation, agent_call, wake_up, check.setup, check.agent_type, check.definition)

    def _successor(self, call: PlannedCall) -> AgentCall:
        """Return the call for a plain subagent that cannot be revived."""
        recorded = self.verdicts[call.id].call
        options = self._options(call) | {"label": markers.label_after(call.label, call.attempts[-1].id, revives=False)}
        if any(attempt.worktree for attempt in recorded.attempts):
            options |= workflow_options.ISOLATED
        return AgentCall((recorded.prompt or "") + self.notes.for_call(call.id), options)

    def _options(self, call: PlannedCall) -> dict[str, Any]:
        """Return the options that the script gives the call. A plain subagent's are read from its files."""
        verdict = self.verdicts[call.id]
        options: dict[str, Any] = {}
        if verdict.ask:
            if verdict.ask.phase:
                options[workflow_options.PHASE] = verdict.ask.phase
            return options | verdict.ask.all_options | call.changes
        first = verdict.call.attempts[0]
        if agent_type := agent_type_of(first):
            options[workflow_options.AGENT_TYPE] = agent_type
        if first.model and self.start.model == self.plan.setup.model:
            options[workflow_options.MODEL] = first.model
        return options | call.changes


def _may_be_revived(call: PlannedCall) -> bool:
    if call.start == "revive":
        return True
    return call.state != "completed" and bool(call.handoff) and not call.ready
