"""Make a rescue of a resume that Claude asks for. This is one round of `finish`, run from a hook of the plugin.

Nobody stays to see the round through. Whoever next takes the chain's lock records it, as after a `finish` was killed.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from rescue import recover
from rescue.claude.conversation import Conversation
from rescue.claude.hooks import Json
from rescue.claude.launch import in_conversation
from rescue.claude.launch.hosted import Hosted
from rescue.claude.probe import Probe
from rescue.errors import RescueError
from rescue.finish import guard, recording, reporting, rounds, telling
from rescue.finish.access import access_for
from rescue.finish.command import locked_chain
from rescue.finish.decide import next_action
from rescue.finish.decide.actions import Action, Finished, StartRound, Stop, Wait
from rescue.finish.decide.facts import ConversationFacts, Facts
from rescue.finish.decide.starts import safe_steps
from rescue.finish.history import read_history, read_under_way, save_history
from rescue.finish.model import Settings
from rescue.finish.observe import Observation, twin_of
from rescue.finish.planning import Planner, ids_in
from rescue.inventory.launch_folder import find_place
from rescue.journal.chain import Chain
from rescue.journal.narrowed import continued_run, read_narrowed
from rescue.journal.twins import plain_args
from rescue.planner.case import Case
from rescue.planner.revival import RetryState
from rescue.support import system
from rescue.support.documents import replace_file
from rescue.support.text import count, local_time

# A guard that is waiting gives way once it sees that the person has written.
_SECONDS_FOR_THE_LOCK = 8
_CANNOT_ENTER = "a conversation cannot enter its worktree"
_SETTINGS = Settings(claude="", as_before=True)  # the session is the run's own, and no other is started


class Resume(NamedTuple):
    """What Claude has asked for."""

    chain: Chain
    conversation: Conversation
    cwd: Path
    script: str = ""  # as Claude gave it, or as its file is now
    args: Any = None


class Offer(NamedTuple):
    call: Json  # to make instead
    for_person: str
    for_claude: str


class Refusal(NamedTuple):
    reason: str


def rescue_a_resume(resume: Resume) -> Offer | Refusal:
    """Save what was left, and stage the launch that takes the resume's place. Nothing in git is changed.

    Raises `system.Locked` if a `finish` has the chain.
    """
    with _deciding(resume) as (planner, seen, action):
        if not isinstance(action, StartRound):
            return Refusal(_why_not(action, seen, planner))
        planner.write(seen.planned)
        starter = rounds.RoundStarter(seen, action, planner.history, planner.folder)
        steps = tuple(step.command for step in safe_steps(seen.planned.plan))
        line = _line_for_the_person(seen)
        launch = starter.builder.of_the_script("asked", inline=False, description=line)
        launch = replace(launch, session=resume.conversation.session, steps=steps)
        starter.begin()
        starter.note_hosted(launch)
        call = in_conversation.offer(launch, resume.conversation.transcript.with_suffix(""))
        guard.forget_takeover(resume.chain.original_id, before=resume.conversation.last_written_at)
        _save_outcome(planner, seen.planned.case)
        return Offer(call, f"rescue: {line}", telling.resume_was_rewritten(seen.planned.plan))


def order_or_refusal(resume: Resume) -> str:
    """Return the call to make, if a resume would start now, and otherwise why it would not."""
    with _deciding(resume) as (planner, seen, action):
        if not isinstance(action, StartRound):
            return _why_not(action, seen, planner)
        order = telling.order_to_resume(resume.chain, resume.conversation.session)
        return (
            f"If the user wants it finished, resume it instead, which {telling.summary_of(seen.planned.plan)}:\n{order}"
        )


def record_round_of(hosted: Hosted, conversation: Conversation) -> None:
    """Record a round that has ended in this conversation, unless a `finish` is there to do that."""
    with suppress(system.Locked), locked_chain(hosted.orders.chain, patience=0) as folder:
        planner = Planner(hosted.orders.chain, recover.Options(offline=True), folder, read_history(folder))
        if planner.history.under_way and read_under_way(folder).hosted == str(hosted.folder):
            _close_round(planner, conversation)
        else:
            hosted.clear_up()


@contextmanager
def _deciding(resume: Resume) -> Iterator[tuple[Planner, Observation, Action]]:
    chain, conversation = resume.chain, resume.conversation
    with locked_chain(chain.original_id, _SECONDS_FOR_THE_LOCK) as folder:
        history = read_history(folder)
        planner = Planner(chain.newest.id, _options_for(resume, folder), folder, history)
        if history.under_way and not _is_at_work(planner, conversation):
            _close_round(planner, conversation)
        case = planner.take_stored_plan(planner.look())
        _require_its_folder(case, resume)
        # Whoever has just written has seen the last failure, and need not wait any longer.
        history.begin(ids_in(case), limits_waived_at=conversation.last_written_at)
        if history.rounds and history.rounds[-1].ended < conversation.last_written_at:
            history.forget_rounds()

        in_worktrees = [check.attempt.id for check in case.revival_checks.values() if check.attempt.worktree]
        runtime = RetryState(refused=dict.fromkeys(in_worktrees, _CANNOT_ENTER), version=conversation.version)
        planned = planner.plan(case, runtime)
        facts = Facts(
            twin=twin_of(case), unclear_choice=planned.unclear_choice, conversation=ConversationFacts(host="asked")
        )
        probe = Probe(assumed_version=conversation.version)
        seen = Observation(planned, _SETTINGS, access_for(case, _SETTINGS), probe, facts, conversation)
        yield planner, seen, next_action(planned.plan, history, facts, time.time())


def _is_at_work(planner: Planner, conversation: Conversation) -> bool:
    under_way = read_under_way(planner.folder)
    hosted = recording.hosted_of(under_way)
    if hosted and hosted.session == conversation.session and not hosted.was_launched:
        return False  # an earlier offer, which was declined
    return rounds.hosts_at_work(under_way) > 0


def _close_round(planner: Planner, conversation: Conversation) -> None:
    under_way = read_under_way(planner.folder)
    hosted = recording.hosted_of(under_way)
    if hosted and not hosted.was_launched:
        planner.history.conversation_since = 0.0
    recording.add_the_conversations_tokens(planner.history, conversation)
    case = recording.close_round(planner, under_way, is_inherited=True)
    planner.history.delivered = case.finished
    save_history(planner.folder, planner.history)
    _save_outcome(planner, case)


def _save_outcome(planner: Planner, case: Case) -> None:
    """Store how it stands. While calls are missing, nobody has given up: going on is for the person to say."""
    outcome = reporting.outcome_of(case, planner.history)
    if not case.finished:
        outcome = replace(outcome, stopped="declined")
    reporting.save_outcome(planner.folder, outcome)


def _options_for(resume: Resume, folder: Path) -> recover.Options:
    """Return the options that make an edit of a script or args that the chain has not had."""
    script, args = None, None
    text = original_of(resume.script)
    known = {original_of(run.script.text).strip() for run in resume.chain.runs if run.script}
    if text.strip() and text.strip() not in known:
        script = folder / "resumed.js"
        replace_file(script, text)
    known_args = [plain_args(run.args) for run in (resume.chain.merged, resume.chain.runs[0])]
    if resume.args is not None and plain_args(resume.args) not in known_args:
        args = json.dumps(_as_the_script_sees(resume.args))
    return recover.Options(script=script, args=args)


def _as_the_script_sees(args: Any) -> Any:
    parsed = plain_args(args)
    return parsed if isinstance(parsed, dict | list) else args


def original_of(script: str) -> str:
    """Return the person's own script, also from inside a narrowed one."""
    narrowed = read_narrowed(script) if continued_run(script) else None
    return narrowed.script if narrowed else script


def _require_its_folder(case: Case, resume: Resume) -> None:
    recover.require_evidence(case.chain.merged)
    find_place(case.chain.merged)
    is_its_own_session = resume.conversation.session in case.chain.merged.sessions
    if not is_its_own_session and resume.cwd.resolve() != case.launch_dir.resolve():
        raise RescueError(f"It was launched in {case.launch_dir}, and its agents would work here instead.")


def _why_not(action: Action, seen: Observation, planner: Planner) -> str:
    case = seen.planned.case
    if isinstance(action, Finished):
        notice = reporting.notice_of_the_result(case, planner.history, session="")
        return f"{telling.tag_of(case.chain.original_id, notice.key)} No agent was started. {notice.for_claude}"
    if isinstance(action, Stop):
        return f"{action.message} Tell the user, and do not work round this. Their next step: {action.next_step}"
    if isinstance(action, Wait):
        return f"It has to wait until {local_time(action.until)} {action.why}. Tell the user, and end your turn."
    return f"{case.run.id} is still at work, and a resume would do that work twice. Wait for its result."


def _line_for_the_person(seen: Observation) -> str:
    plan = seen.planned.plan
    line = f"This launch {telling.summary_of(plan)}."
    if in_worktrees := [call for call in plan.having("run") if _CANNOT_ENTER in call.start_reason]:
        agents = count(len(in_worktrees), "agent")
        line += f" `rescue finish {plan.run_id}` would do better: it continues {agents} with a worktree too."
    return line
