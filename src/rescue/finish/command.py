"""From a command line to a report: take the lock, look, ask for consent, and run."""

import dataclasses
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from msgspec import Struct
from msgspec.structs import replace

from rescue import recover
from rescue.claude.launch.in_conversation import command_to_open
from rescue.claude.locate import config_folder
from rescue.claude.sessions import CANNOT_TELL, open_sessions
from rescue.errors import BadUsage, GitFailed, MayBeLive, RescueError
from rescue.finish import armed, recording, reporting, rules, runner
from rescue.finish import conversation as conversations
from rescue.finish.decide import next_action, starts, tries
from rescue.finish.decide.actions import Action, Finished, StartRound, Stop
from rescue.finish.history import LOCK, read_history, save_history
from rescue.finish.model import FinishReport, Progress, Settings
from rescue.finish.observe import Observation, Observer
from rescue.finish.ongoing import Ongoing
from rescue.finish.planning import Planner, ids_in
from rescue.finish.result import resume_command, save_result
from rescue.inventory.launch_folder import find_place
from rescue.inventory.liveness import live_run, may_be_live
from rescue.journal.finishes import ACTIVITY, chain_folder
from rescue.pack.unpacking import is_pack
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.support import system
from rescue.support.state import make_private

NO_HOOKS = (
    "Hooks are turned off, so the launcher is held to its one launch only by its prompt, "
    "and an agent that lacks a tool is not stopped."
)
# The person has done what ended these, or need not hear of them.
_NO_NEWS = ("guard_off", "stopped_by_person", "relaunched_by_person")


class Preview(Struct):
    """What the person is asked to agree to."""

    seen: Observation
    at: float
    action: Action  # the first
    start: StartRound  # once there is nothing to wait for
    why_not_in_the_conversation: str
    proposed: list[str]  # rules for what the agents did, where it is not known what allowed that

    @property
    def is_refused(self) -> bool:
        return self.action in self.seen.facts.refusals

    @property
    def is_in_the_conversation(self) -> bool:
        return self.seen.settings.in_conversation and not self.why_not_in_the_conversation


# Given the preview, it returns the settings that the person agrees to, or None.
AskConsent = Callable[[Preview], Settings | None]


def find_claude(given: str | None) -> str:
    """Return the program's absolute path, since agents are started in other folders."""
    program = shutil.which(os.path.expanduser(given or "claude"))
    if program:
        return os.path.abspath(program)
    if given:
        raise RescueError(f"{given} is not a program that can be run.\nGive --claude the path of Claude Code.")
    raise RescueError("Claude Code is not on PATH as `claude`.\nGive its path with --claude.")


def finish(
    reference: str, choices: Choices, options: recover.Options, settings: Settings, progress: Progress, ask: AskConsent
) -> FinishReport:
    reference, case = _open(reference, options, settings)
    with _chain_folder(case.chain.original_id, settings.dry_run) as folder, signals_as_interrupts():
        history = read_history(chain_folder(case.chain.original_id))
        planner = Planner(reference, options, folder, history)
        max_calls = choices.max_calls or (case.stored.choices.max_calls if case.stored else None)
        case = planner.take_choices(case, choices)
        history.begin(ids_in(case), limits_waived_at=time.time() if settings.now else 0.0)
        if options.force:
            history.unrecorded_run = ""

        observer = Observer(planner, case, settings, max_calls)
        preview = _preview(observer, case)
        if isinstance(preview.action, Stop) and preview.action.reason == "guard_stays_out":
            return reporting.report_on(preview.seen.planned, history, preview.action)
        if settings.dry_run or not (preview.action == Finished() or preview.is_refused):
            agreed = ask(preview)
            if not agreed:
                return _report_that_nothing_started(preview, observer)
            if agreed != settings:
                observer.settings = agreed
                preview = _preview(observer, case)
        if isinstance(preview.action, Stop) and preview.is_refused:
            return _conclude(observer, preview.seen, preview.action, [], progress)
        return _run(observer, preview, progress)


def _open(reference: str, options: recover.Options, settings: Settings) -> tuple[str, Case]:
    """Return the reference for later rounds, and a first look."""
    packed = is_pack(reference)
    if packed and options.out:
        raise BadUsage("A pack cannot be finished with --out, since later rounds would not find it.\nLeave that out.")
    case = recover.open_case(reference, dataclasses.replace(options, only_looking=True))
    recover.require_evidence(case.chain.merged)
    place = find_place(case.chain.merged, options.repo)  # a look puts up with a folder that is gone, and this must not
    if case.live and not options.force:
        live = live_run(case.chain, case.config, place.git_dir)
        if live and live[1] == CANNOT_TELL:
            raise may_be_live(*live)
    if case.run.kind == "session" and not case.calls and not settings.in_conversation:
        raise RescueError(
            f"{case.run.id} is a conversation with no Workflow and no subagent, so there is nothing to finish.\n"
            f"Go on with it in Claude Code: claude --resume {case.run.id}\n"
            f"Or have it go on without you: rescue finish {case.run.id} --in-conversation"
        )
    if packed and not options.unpack_in:  # a pack is unpacked only once
        return case.run.id, case
    return reference, case


def _preview(observer: Observer, case: Case) -> Preview:
    seen, history, now = observer.observe(case), observer.history, time.time()
    plan = seen.planned.plan
    return Preview(
        seen=seen,
        at=now,
        action=next_action(plan, history, seen.facts, now),
        start=starts.round_to_start(plan, history, seen.facts, now),
        why_not_in_the_conversation=starts.why_not_in_the_conversation(history, seen.facts),
        proposed=rules.proposed_rules(case, seen.access),
    )


def _report_that_nothing_started(preview: Preview, observer: Observer) -> FinishReport:
    stop = Stop("declined", "Nothing was started.")
    if observer.settings.dry_run:
        stop = Stop("dry_run", "A dry run: nothing was started.")
    warnings = [refusal.message for refusal in preview.seen.facts.refusals]
    report = reporting.report_on(preview.seen.planned, observer.history, stop, warnings)
    if report.finished and preview.action == Finished():
        return replace(report, stopped="", message="")
    return report


def _run(observer: Observer, preview: Preview, progress: Progress) -> FinishReport:
    history, seen = observer.history, preview.seen
    history.to_revive = tries.ready_to_revive(seen.planned.plan)
    history.as_agents = not seen.facts.forks
    if preview.action != Finished():
        recover.share_between_accounts(seen.planned.case)
    ongoing = Ongoing(observer, seen, progress)
    try:
        with system.kept_awake(not seen.settings.allow_sleep):
            ending = runner.run(ongoing, preview.at)
    except (RescueError, GitFailed, OSError) as error:
        fact, _, next_step = str(error).partition("\n")  # whoever is asleep wants to hear of this too
        report = reporting.report_on(ongoing.seen.planned, history, Stop("error", fact, next_step))
        _tell(report, ongoing.seen, observer, progress)
        raise
    if isinstance(ending, Finished):
        return _conclude(observer, ongoing.seen, None, ongoing.warnings, progress)
    if ending.reason == "keeps_failing":
        history.excused |= tries.out_of_tries(ongoing.seen.planned.shown.plan, history)
    return _conclude(observer, ongoing.seen, ending, ongoing.warnings, progress)


def _conclude(
    observer: Observer, seen: Observation, stop: Stop | None, warnings: list[str], progress: Progress
) -> FinishReport:
    """Make the report, store it, and tell whoever is to be told."""
    history, case = observer.history, seen.planned.case
    if stop and stop.allow:
        stop = rules.with_the_way_to_allow(stop, case, seen.access, seen.settings)
    if not seen.probe.hooks_run:
        warnings = [*warnings, NO_HOOKS]
    report = reporting.report_on(seen.planned, history, stop, warnings)
    if report.finished and (len(report.chain) > 1 or history.ours):
        result_file = save_result(case.chain, case.launch_dir)
        resume = resume_command(case.chain, result_file, is_in_doubt=bool(report.denials or report.departures))
        report = replace(report, result_file=str(result_file), resume=resume)
    if seen.facts.conversation:
        report = _with_the_conversation(report, observer, seen)
    recording.add_the_conversations_tokens(history, conversations.conversation_of(case.chain))
    report = replace(report, tokens=observer.own_tokens(None))

    history.forget_rounds()
    history.delivered = report.finished
    save_history(observer.planner.folder, history)
    _tell(report, seen, observer, progress)
    return report


def _with_the_conversation(report: FinishReport, observer: Observer, seen: Observation) -> FinishReport:
    conversation, facts = seen.conversation, seen.facts.conversation
    if conversation and facts and facts.has_answered and report.finished:
        attach = command_to_open(conversation.session, open_sessions(config_folder()).get(conversation.session))
        return replace(report, last_words=conversation.last_words, attach=attach, resume="")
    if report.finished and (why := starts.why_not_in_the_conversation(observer.history, seen.facts)):
        return replace(report, warnings=(f"The conversation did not go on, since {why}.", *report.warnings))
    return report


def _tell(report: FinishReport, seen: Observation, observer: Observer, progress: Progress) -> None:
    outcome = reporting.outcome_of_a_finish(report, seen.planned.case, observer.history, seen.settings)
    reporting.save_outcome(observer.planner.folder, outcome)
    guard_gave_up = outcome.by_the_guard and report.stopped not in ("", *_NO_NEWS)
    if guard_gave_up:
        armed.leave_news(observer.original_id)
    reporting.notify(report, seen.settings, progress, needs_the_person=guard_gave_up)


@contextmanager
def locked_chain(original_id: str, patience: float) -> Iterator[Path]:
    """Hold a chain's lock, and yield its folder."""
    folder = make_private(chain_folder(original_id))
    with system.lock(folder / LOCK, patience):
        try:
            yield folder
        finally:
            (folder / ACTIVITY).unlink(missing_ok=True)


@contextmanager
def _chain_folder(original_id: str, is_a_dry_run: bool) -> Iterator[Path]:
    """Lock the chain's folder. A dry run gets a scratch folder, and leaves no trace."""
    at_work = MayBeLive(
        f"Another `rescue finish` is at work on {original_id}.\n"
        "Two would do the work twice. Let it go on, or stop it and run this again."
    )
    if is_a_dry_run:
        if system.is_locked(chain_folder(original_id) / LOCK):
            raise at_work
        with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
            yield Path(scratch)
        return
    try:
        with locked_chain(original_id, patience=2) as folder:  # a hook of the plugin may hold it for a moment
            yield folder
    except system.Locked:
        raise at_work from None


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Turn each signal to stop into KeyboardInterrupt, so that children are stopped. Under `nohup`, SIGHUP is not."""
    numbers = [number for number in system.STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        for number in numbers:  # a second signal must not cut the stopping short
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    handlers_before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers_before.items():
            signal.signal(number, handler)
