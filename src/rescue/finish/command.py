"""From a command line to a report: take the lock, check, ask for consent, and run."""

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
from rescue.claude.locate import config_folder, find
from rescue.claude.probe import Probe, probe
from rescue.claude.setup.access import Access
from rescue.claude.setup.settings_files import why_a_fork_would_differ
from rescue.claude.versions import continues_staged_agents
from rescue.errors import BadUsage, GitFailed, MayBeLive, RescueError
from rescue.finish import decide, preflight, reporting, rules
from rescue.finish.access import access_for
from rescue.finish.history import read_history, save_history
from rescue.finish.model import FinishReport, Progress, Settings, Stop
from rescue.finish.planning import Planned, Planner
from rescue.finish.result import resume_command, save_result
from rescue.finish.runner import LOCK, Runner, ids_in
from rescue.inventory.launch_folder import find_place
from rescue.inventory.liveness import CANNOT_TELL, live_run, may_be_live
from rescue.journal.finishes import ACTIVITY, chain_folder
from rescue.pack.unpacking import is_pack
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.revival import RetryState
from rescue.support import system
from rescue.support.state import make_private
from rescue.support.text import shell_word

_DECLINED = Stop("declined", "Nothing was started.")
NO_HOOKS = (
    "Hooks are turned off, so the launcher is held to its one launch only by its prompt, "
    "and an agent that lacks a tool is not stopped."
)


class Preview(Struct):
    """What the person is asked to agree to."""

    planned: Planned
    settings: Settings
    access: Access
    probe: Probe
    limits: decide.Limits
    action: decide.Action  # the first
    start: decide.Start  # once there is nothing to wait for
    refusals: list[Stop]
    proposed: list[str]  # rules for what the agents did, where it is not known what allowed that


# Given the preview, it returns the settings that the person agrees to, or None.
Consent = Callable[[Preview], Settings | None]


def find_claude(given: str | None) -> str:
    """As an absolute path, since agents are started in other folders."""
    program = shutil.which(os.path.expanduser(given or "claude"))
    if program:
        return os.path.abspath(program)
    if given:
        raise RescueError(f"{given} is not a program that can be run.\nGive --claude the path of Claude Code.")
    raise RescueError("Claude Code is not on PATH as `claude`.\nGive its path with --claude.")


def finish(
    reference: str, choices: Choices, options: recover.Options, settings: Settings, progress: Progress, consent: Consent
) -> FinishReport:
    reference, case = _open(reference, options)
    with _chain_folder(case.chain.original_id, settings.dry_run) as folder, _signals_as_interrupts():
        history = read_history(chain_folder(case.chain.original_id))
        planner = Planner(reference, options, folder, history, settings.by_the_guard)
        max_calls = choices.max_calls or (case.stored.choices.max_calls if case.stored else None)
        case = planner.take_choices(case, choices)
        history.begin(ids_in(case), limits_waived_at=time.time() if settings.now else 0.0)
        if options.force:
            history.unrecorded_run = ""

        preview = _preview(planner, case, settings, max_calls)
        if preview.action == Stop("") and not settings.dry_run:
            planned = planner.plan()
            return _report(planner, planned, preview, Stop(""), progress)
        if settings.dry_run or not preview.refusals:
            agreed = consent(preview)
            if not agreed:
                why = Stop("dry_run", "A dry run: nothing was started.") if settings.dry_run else _DECLINED
                return reporting.report_on(preview.planned, why, 0, [stop.message for stop in preview.refusals])
            if agreed != settings:
                preview = _preview(planner, case, agreed, max_calls)
        if preview.refusals:
            return _report(planner, preview.planned, preview, preview.refusals[0], progress)
        return _run(planner, preview, progress)


def _open(reference: str, options: recover.Options) -> tuple[str, Case]:
    """The reference for later rounds, and a first look."""
    packed = is_pack(reference)
    if packed and options.out:
        raise BadUsage("A pack cannot be finished with --out, since later rounds would not find it.\nLeave that out.")
    if not packed:
        _require_the_same_config(reference, options)
    case = recover.open_case(reference, dataclasses.replace(options, only_looking=True))
    recover.require_evidence(case.chain.merged)
    place = find_place(case.chain.merged, options.repo)  # a look puts up with a folder that is gone, and this must not
    live = live_run(case.chain, config_folder(), place.git_dir) if case.live and not options.force else None
    if live and live[1] == CANNOT_TELL:
        raise may_be_live(*live)
    if case.run.kind == "session" and not case.calls:
        raise RescueError(
            f"{case.run.id} is a conversation with no Workflow and no subagent, so there is nothing to finish.\n"
            f"Go on with it in Claude Code: claude --resume {case.run.id}"
        )
    return case.run.id if packed and not options.unpack_in else reference, case  # a pack is unpacked only once


def _preview(planner: Planner, case: Case, settings: Settings, max_calls: int | None) -> Preview:
    history = planner.history
    access = access_for(case, settings)
    can_go_on = case.left in ("relaunch", "brief") and not case.by_default.certain_error
    needs_claude = can_go_on or case.live or history.bound or history.under_way
    found = probe(settings.claude, access, case.launch_dir) if needs_claude else Probe()
    found = replace(found, assumed_version=case.runtime_version)
    if found.init:
        access = replace(access, default_mode=found.init.permissionMode)
    planner.runtime = RetryState(
        version=found.version,
        agent_types=tuple(found.init.agents if found.init else ()),
        enters_worktrees=not found.init or "EnterWorktree" in found.init.tools,
        fork_obstacle=why_a_fork_would_differ(case.launch_dir, None, config_folder(), access.settings),
    )
    version = found.version or case.runtime_version
    limits = decide.Limits(
        until=settings.until,
        max_tokens=settings.max_tokens,
        max_calls=max_calls,
        uncounted=frozenset(() if settings.by_the_guard else history.ours),
        model=access.typed_value("--model"),
        forks=not continues_staged_agents(version),
    )
    planned = planner.preview(case)
    action = decide.next_action(planned.plan, history, limits, time.time())
    if isinstance(action, decide.Wait | decide.Start) and planned.objection:
        action = planned.objection
    # Sessions that are at work need no check, and a reason to stop is better told than a check that failed.
    is_checked = not isinstance(action, Stop) and not history.under_way
    refusals = list(preflight.refusals(case, planned.shown, access, found, settings)) if is_checked else []
    start = decide.start_of(planned.plan, history, limits, time.time())
    proposed = rules.proposed_rules(case, access)
    return Preview(planned, settings, access, found, limits, action, start, refusals, proposed)


def _run(planner: Planner, preview: Preview, progress: Progress) -> FinishReport:
    settings = preview.settings
    runner = Runner(planner, preview.planned, settings, preview.access, preview.probe, preview.limits, progress)
    try:
        with system.kept_awake(not settings.allow_sleep):
            stop = runner.run()
    except (RescueError, GitFailed, OSError) as error:
        if settings.notify:  # whoever is asleep wants to hear of this too
            fact, _, next_step = str(error).partition("\n")
            report = reporting.report_on(runner.planned, Stop("error", fact, next_step), 0, [])
            reporting.notify(settings.notify, report, progress)
        raise
    if stop.reason == "keeps_failing":
        planner.history.excused |= decide.out_of_tries(runner.planned.shown.plan, planner.history)
    return _report(planner, runner.planned, preview, stop, progress, runner.warnings)


def _report(
    planner: Planner,
    planned: Planned,
    preview: Preview,
    stop: Stop,
    progress: Progress,
    warnings: list[str] | None = None,
) -> FinishReport:
    history, case, settings = planner.history, planned.case, preview.settings
    if stop.allow:
        stop = rules.with_the_way_to_allow(stop, case, preview.access, settings)
    tokens = decide.tokens_used(planned.plan, history, preview.limits)
    warnings = [*(warnings or ()), *([] if preview.probe.hooks_run else [NO_HOOKS])]
    report = reporting.report_on(planned, stop, tokens, warnings)
    if report.finished and (len(report.chain) > 1 or history.ours):
        result_file = save_result(case.chain, case.launch_dir)
        report = replace(report, result_file=str(result_file), resume=resume_command(case.chain, result_file))
    history.forget_rounds()
    history.delivered = report.finished
    save_history(planner.folder, history)
    if settings.notify:
        reporting.notify(settings.notify, report, progress)
    return report


@contextmanager
def _chain_folder(original_id: str, is_a_dry_run: bool) -> Iterator[Path]:
    """Lock the chain's folder. A dry run gets a scratch folder, and leaves no trace."""
    folder = chain_folder(original_id)
    at_work = MayBeLive(
        f"Another `rescue finish` is at work on {original_id}.\n"
        "Two would do the work twice. Let it go on, or stop it and run this again."
    )
    if is_a_dry_run:
        if system.is_locked(folder / LOCK):
            raise at_work
        with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
            yield Path(scratch)
        return
    try:
        with system.lock(make_private(folder) / LOCK, patience=0.5):
            try:
                yield folder
            finally:
                (folder / ACTIVITY).unlink(missing_ok=True)
    except system.Locked:
        raise at_work from None


def _require_the_same_config(reference: str, options: recover.Options) -> None:
    archive, files = find(reference, options.config, options.repo)
    if archive.config.resolve() != config_folder().resolve():
        raise RescueError(
            f"{files.id} is under {archive.config}, and Claude Code would put its relaunch under {config_folder()}.\n"
            f"Run this again with CLAUDE_CONFIG_DIR={shell_word(archive.config)}"
        )


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """So that each of them stops the children on its way out. Under `nohup`, SIGHUP stays ignored."""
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
