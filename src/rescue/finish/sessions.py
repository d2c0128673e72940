"""Turn a `Start` into the sessions that carry it out: the launch, side runs, and forks."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude import markers
from rescue.claude.launch import headless
from rescue.claude.launch.resumable import write_copy_for_agent, write_copy_for_fork
from rescue.claude.locate import config_folder
from rescue.claude.paths import SUBAGENTS, TOOL_RESULTS
from rescue.claude.runs.revivals import forks_folder
from rescue.claude.setup import settings_files
from rescue.claude.setup.agent import agent_type_of
from rescue.claude.setup.agent_types import ORDINARY_TYPES, TOOLS_OF_A_MAIN_SESSION
from rescue.claude.transcripts.prompts import NOTE_HEADING, fingerprint, journal_key
from rescue.claude.transcripts.reader import read_start
from rescue.claude.transcripts.tools import WRITING_TOOLS
from rescue.finish import launcher, rules, usage
from rescue.finish.access import BYPASS, Access
from rescue.finish.decide import Start
from rescue.finish.launcher import Session
from rescue.finish.launcher_hook import STAGED
from rescue.finish.planning import Planned
from rescue.generator import names
from rescue.generator.literals import literal
from rescue.generator.notes import wake_up_message, write_notes
from rescue.generator.script import Order, Orders, Original, generate
from rescue.journal.narrowed import Identity
from rescue.planner.model import PlannedCall
from rescue.support.state import make_private

CONVERSATION = "conversation.jsonl"
_LONGEST_HOOK_CONTEXT = 9000  # the runtime puts a longer one into a file
_SIDE_RUN_META = "export const meta = { name: 'rescue-revival', description: 'Agents that were stopped go on' }\n"
_STAND_IN = {"script": f"{_SIDE_RUN_META}return null"}
_ONLY_THAT = (
    "The user started `rescue finish`, which wrote this and is waiting for it. Make each call exactly once, and use no "
    "other tool. Whatever comes of it, retry nothing and do none of the work yourself. Then reply with one word."
)
# An agent's shell goes back to its folder after each command, and a main session's would not.
_AS_AN_AGENTS_SHELL = {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}

AgentCall = tuple[str, dict[str, Any]]  # a prompt and its options


class Sessions(Struct, dict=True):
    planned: Planned
    start: Start
    access: Access
    parent: Path  # of their folders
    hooks_run: bool
    inline: bool  # the launch may read no file, so its script goes into the call

    def __post_init__(self) -> None:
        self.case, self.plan = self.planned.case, self.planned.plan
        self.verdicts = {verdict.call.id: verdict for verdict in self.planned.narrowing.verdicts}
        self.notes = write_notes(self.plan, self.case.inventory.effects.earlier)

    def groups_apart(self, forks: bool) -> list[list[PlannedCall]]:
        """The calls of each session beside the launch. Plain subagents of one checkout share one."""
        groups: dict[str, list[PlannedCall]] = {}
        for call in self.start.apart:
            key = call.id if forks and call.start == "revive" else call.worktree or call.attempts[-1].run_id
            groups.setdefault(key, []).append(call)
        return list(groups.values())

    def launch(self) -> Session:
        session = self._new_session()
        run_id = f"wf_{uuid.uuid4().hex[:8]}-{uuid.uuid4().hex[:3]}"
        revived = [call for call in self.start.in_launch if call.start == "revive"]
        first_calls = dict(zip((call.id for call in revived), self._stage(revived, session, run_id), strict=True))
        plan = replace(self.plan, choices=replace(self.plan.choices, max_calls=self.start.max_calls))
        park_the_rest = self.start.only_these or self.planned.has_open_choices
        orders = Orders(list(self._orders(first_calls)), park_the_rest, self.start.parallel)
        narrowing = self.planned.narrowing
        generated = generate(plan, narrowing, self.notes, Original.of(self.case, narrowing), orders)

        script = self.case.out_dir / names.LAUNCH / names.SCRIPT
        script.parent.mkdir(exist_ok=True)
        files = dict.fromkeys([str(script), str(session.folder / launcher.SCRIPT_COPY)], generated.script)
        for path, text in (*files.items(), *generated.parts.items()):
            Path(path).write_bytes(text.encode("utf-8", "backslashreplace"))
        resume = {"resumeFromRunId": run_id} if revived else {}
        if self.inline and self.hooks_run:
            self._tell_to_launch(session, _STAND_IN, {"script": generated.script, **resume})
            return session
        self._tell_to_launch(session, {"scriptPath": str(script)}, {"scriptPath": str(script), **resume})
        session.message = f"Run the Workflow tool with scriptPath {script}\n{session.message}"
        return session

    def _orders(self, first_calls: dict[str, AgentCall]) -> Iterator[Order]:
        """A call that may yet be revived is parked, since the script would start it afresh."""
        in_launch = {call.id for call in self.start.in_launch}
        yield from (Order(self._identity(call_id), start) for call_id, start in first_calls.items())
        for call in self.plan.having("run"):
            may_be_revived = call.start == "revive" or (call.state != "completed" and call.handoff and not call.ready)
            if call.id in in_launch and call.id not in first_calls:
                yield Order(self._identity(call.id))
            elif call.id not in in_launch and may_be_revived and (in_launch or self.start.apart):
                yield Order(replace(self.planned.narrowing.identities[call.id], fallback=None), park=True)

    def _identity(self, call_id: str) -> Identity:
        ask = self.verdicts[call_id].ask
        assert ask  # since the call is ready
        return Identity(ask.label, ask.fingerprint, same_label=True, options=fingerprint(ask.options_text))

    def side_run(self, calls: list[PlannedCall]) -> Session:
        """A Workflow of these agents alone, in their worktree if they have one."""
        session = self._new_session()
        run_id = markers.side_run_id(calls[0].attempts[-1].run_id, uuid.uuid4().hex)
        revived = [call for call in calls if call.start == "revive"]
        agents = self._stage(revived, session, run_id) + [self._afresh(call) for call in calls if call not in revived]
        script = (
            f"{_SIDE_RUN_META}const agents = {literal(agents)}\n"
            "await Promise.allSettled(agents.map(([prompt, options]) => agent(prompt, options)))\n"
        )
        if calls[0].worktree:
            self._keep_the_launch_folder(session)
        # A session in a worktree may launch no file from outside it, so the script is inline.
        launch = {"script": script, "resumeFromRunId": run_id}
        self._tell_to_launch(session, _STAND_IN, launch, calls[0].worktree)
        return session

    def _keep_the_launch_folder(self, session: Session) -> None:
        """Once a session has entered a worktree, it takes that for its project. An agent with a worktree did not."""
        folder = self.case.launch_dir
        session.readable.append(folder)
        project = [settings_files.anchored(settings, folder) for settings in settings_files.project_settings(folder)]
        session.settings = {"permissions": {kind: settings_files.rules(project, kind) for kind in ("ask", "deny")}}

    def _tell_to_launch(
        self, session: Session, stand_in: dict[str, str], launch: dict[str, str], worktree: str = ""
    ) -> None:
        """The model is given `stand_in`, which passes the tool's checks, and the hook puts `launch` in its place."""
        session.orders |= {"launch": launch, "worktree": worktree}
        calls = [("EnterWorktree", {"path": worktree})] if worktree else []
        calls.append(("Workflow", stand_in if self.hooks_run else launch))
        lines = [f"Call {tool} with {json.dumps(given, ensure_ascii=False)}" for tool, given in calls]
        session.message = "\n".join([*lines, "", _ONLY_THAT, ""])
        if not self.hooks_run:
            launcher.stage_without_a_hook(session, Path(worktree or self.case.launch_dir))

    def _stage(self, calls: list[PlannedCall], session: Session, run_id: str) -> list[AgentCall]:
        """Write the run folder from which the runtime continues these agents. The script must make them first."""
        folder = session.folder / STAGED / run_id
        if calls or markers.owners_of_side_run(run_id):
            folder.mkdir(parents=True)
            (folder / "journal.jsonl").touch()
        agents, key = [], ""
        for call in calls:
            attempt = self.case.revival_checks[call.id].attempt
            conversation = self.verdicts[call.id].call.conversation_of(attempt)
            agent_id = f"a{uuid.uuid4().hex[:16]}"
            write_copy_for_agent(conversation, agent_id, folder)
            session.readable += [_saved_outputs(path) for part in conversation for path in part.transcripts]

            # An opening that is as it was keeps the agent's signed thinking valid.
            opening = read_start(Path(conversation[0].transcripts[0])).opening
            prompt = opening or self.verdicts[call.id].call.prompt or ""
            wake_up = self._wake_up(call)
            if not self.hooks_run:
                afresh = self.notes.for_call(call.id).removeprefix(NOTE_HEADING)
                wake_up += f"\nOnly if this conversation has no earlier turn of yours, heed this instead:\n{afresh}"
            if not self.hooks_run or len(wake_up) > _LONGEST_HOOK_CONTEXT:
                prompt, wake_up = prompt + NOTE_HEADING + wake_up, ""
            session.orders.setdefault("wake_up", {})[agent_id] = wake_up

            options = self._options(call) | {"label": markers.label_after(call.label, attempt.id, revives=True)}
            options.pop("isolation", None)  # with which the runtime always starts afresh
            key = journal_key(key, prompt, options)
            started = {"type": "started", "key": key, "agentId": agent_id, "label": options["label"]}
            with (folder / "journal.jsonl").open("a") as journal:
                journal.write(json.dumps(started | {markers.STAGED: True}) + "\n")
            agents.append((prompt, options))
        return agents

    def _afresh(self, call: PlannedCall) -> AgentCall:
        """A plain subagent that cannot be revived."""
        recorded = self.verdicts[call.id].call
        options = self._options(call) | {"label": markers.label_after(call.label, call.attempts[-1].id, revives=False)}
        if any(attempt.worktree for attempt in recorded.attempts):
            options["isolation"] = "worktree"
        return (recorded.prompt or "") + self.notes.for_call(call.id), options

    def _options(self, call: PlannedCall) -> dict[str, Any]:
        """Those that the script gives the call. A plain subagent's are read from its files."""
        verdict = self.verdicts[call.id]
        if verdict.ask:
            phase = {"phase": verdict.ask.phase} if verdict.ask.phase else {}
            return phase | verdict.ask.all_options | call.changes
        first = verdict.call.attempts[0]
        model = "" if self.start.model != self.plan.setup.model else first.model
        options = {"agentType": agent_type_of(first), "model": model}
        return {name: value for name, value in options.items() if value} | call.changes

    def fork(self, call: PlannedCall) -> Session:
        """Go on with the conversation as a main session, which is all that an older runtime can do."""
        check = self.case.revival_checks[call.id]
        attempt, options, session_id = check.attempt, self._options(call), uuid.uuid4()
        attempt_id = f"r{session_id.hex[:16]}"
        folder = make_private(forks_folder(attempt.run_id) / attempt_id)
        write_copy_for_fork(attempt, folder / CONVERSATION)

        model = call.model or (self.start.model if self.start.model != self.plan.setup.model else "")
        ran_on = check.setup.model
        model = model or (self.plan.setup.model if self.plan.setup.model.startswith(ran_on) else ran_on)
        session = Session(folder, Path(attempt.cwd), model, orders=dict(self._what_the_run_had), is_a_launcher=False)
        session.message = f"{markers.FORK_MARK.format(attempt=attempt_id)}\n\n{self._wake_up(call)}"
        session.readable = [_saved_outputs(path) for path in attempt.transcripts]
        session.env = _AS_AN_AGENTS_SHELL
        session.start = headless.Start(
            str(session_id), str(config_folder()), time.time(), attempt_id, attempt.id, "schema" in options
        )
        # Its worktree lacks the settings that were never committed. With nobody there, a rule that asks denies.
        missing_settings = settings_files.project_settings(self.case.launch_dir) if attempt.worktree else []
        denials = settings_files.rules(missing_settings, "deny", "ask")
        withheld = [*TOOLS_OF_A_MAIN_SESSION, *check.setup.withheld_tools, *options.get("disallowedTools", ())]
        session.flags = ["--resume", str(folder / CONVERSATION), "--fork-session"]
        session.flags.append(f"--disallowedTools={','.join(dict.fromkeys([*withheld, *denials]))}")
        if check.setup.effort:
            session.flags.append(f"--effort={check.setup.effort}")
        if "schema" in options:
            session.flags.append(f"--json-schema={json.dumps(options['schema'])}")
        if check.agent_type not in ORDINARY_TYPES:
            session.flags.append(f"--agent={check.agent_type}")
        if definition := check.definition:
            # Its worktree may lack the file. And a type that lists its tools would lose StructuredOutput.
            extra = ["StructuredOutput"] if "schema" in options else []
            session.agent_types = {check.agent_type: definition.as_json_with(extra)}
        return session

    def _wake_up(self, call: PlannedCall) -> str:
        own = {attempt.id for attempt in call.attempts}
        children = [other for other in self.case.calls if other.attempts and other.attempts[0].started_by in own]
        check = self.case.revival_checks[call.id]
        return wake_up_message(check, call, self.plan, self.notes, children)

    def _new_session(self) -> Session:
        session = Session.new(self.parent, self.case.launch_dir, self.start.model)
        session.orders = dict(self._what_the_run_had)
        return session

    @cached_property
    def _what_the_run_had(self) -> dict[str, Any]:
        """The hook stops an agent that is refused one of these: what was used, and what was allowed and is not now."""
        steps = usage.steps_that_ran(self.case.run.attempts)
        had, has = self.access.had.mode, self.access.mode
        before = replace(self.access, as_before=True).allow_rules(self.case.launch_dir)
        before += rules.RULES_OF_ACCEPT_EDITS if had == "acceptEdits" and has != had else []
        withheld = usage.uncovered(before, self.access.allow_rules(self.case.launch_dir))
        tools = {step.name for step in steps} | {rule.partition("(")[0] for rule in withheld}
        if had == "acceptEdits" or tools & WRITING_TOOLS:
            tools |= WRITING_TOOLS
        programs = usage.programs_that_ran(steps) | set(re.findall(r"Bash\(([\w./+-]+)", " ".join(withheld)))
        return {
            "tools": sorted(tools),
            "programs": sorted(programs),
            "had_every_right": (had in (BYPASS, "auto") and has != had) or "Bash" in withheld,
        }


def _saved_outputs(transcript: str) -> Path:
    """The folder in which the session of this transcript keeps outputs that were too large to show."""
    session = next((parent.parent for parent in Path(transcript).parents if parent.name == SUBAGENTS), None)
    return (session or Path(transcript).with_suffix("")) / TOOL_RESULTS
