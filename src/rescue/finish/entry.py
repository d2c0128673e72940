"""From a command line to a report: take the lock, ask for consent, and go round."""

import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType

from rescue import recover
from rescue.errors import BadUsage, GitFailed, RescueError
from rescue.finish.desk import Desk
from rescue.finish.loop import Finisher
from rescue.finish.model import FinishReport, Settings, Stop, Voice
from rescue.finish.planning import Planner, Round
from rescue.finish.reporting import notify, report_on
from rescue.inventory.place import find_place
from rescue.journal.locate import config_folder, find
from rescue.pack.unpacking import is_pack
from rescue.planner.choices import Choices
from rescue.text import shell_word

# Given the first plan and the settings, it raises Stop unless the person agrees.
Consent = Callable[[Round, Settings], None]


def find_claude(given: str | None) -> str:
    """As an absolute path, since agents are started in other folders."""
    program = shutil.which(os.path.expanduser(given or "claude"))
    if program:
        return os.path.abspath(program)
    if given:
        raise RescueError(f"{given} is not a program that can be run.\nGive --claude the path of Claude Code.")
    raise RescueError("Claude Code is not on PATH as `claude`.\nGive its path with --claude.")


def finish(
    reference: str,
    choices: Choices,
    options: recover.Options,
    settings: Settings,
    voice: Voice,
    consent: Consent,
    notify_command: str | None = None,
) -> FinishReport:
    planner = Planner(reference, choices, options)
    packed = is_pack(reference)
    if packed and options.out:
        raise BadUsage("A pack cannot be finished with --out, since later rounds would not find it.\nLeave that out.")
    if not packed:
        _require_the_same_config(reference, options)
    case = planner.look()
    if packed and not options.unpack_in:
        planner.reference = case.run.id  # so that it is unpacked only once
    find_place(case.chain.merged, options.repo)  # a look puts up with a folder that is gone, and this must not
    desk = Desk(case)
    # Where there has never been a plan, no other finish can be at work, and a dry run should leave no trace.
    lock = nullcontext() if settings.dry_run and not desk.folder.parent.exists() else desk.locked()
    with lock, _signals_as_interrupts():
        if planner.settle_choices(case, desk):
            case = planner.look()
        first_look = planner.preview(case)
        try:
            if case.live or first_look.plan.outcome != "nothing" or settings.dry_run:
                consent(first_look, settings)
        except Stop as refusal:
            return report_on(first_look, refusal, tokens=0)
        if not desk.were_used_up(choices, case):
            desk.note_given(choices, case.chain.newest.id)

        finisher = Finisher(planner, first_look, desk, settings, voice)
        try:
            report = finisher.finish()
        except (RescueError, GitFailed, OSError) as error:
            if notify_command:  # whoever is asleep wants to hear of this too
                fact, _, next_step = str(error).partition("\n")
                notify(notify_command, report_on(finisher.round, Stop("error", fact, next_step), tokens=0), voice)
            raise
    if notify_command:
        notify(notify_command, report, voice)
    return report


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
    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]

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
