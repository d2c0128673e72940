"""Run a plan's harmless steps, and launch its script with nobody there."""

import subprocess
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from rescue.finish.children import POLL_SECONDS, Children
from rescue.finish.desk import Desk
from rescue.finish.model import Stop, Voice
from rescue.journal.headless import Headless, Start
from rescue.journal.locate import config_folder
from rescue.planner.model import Plan, Step
from rescue.text import count, one_line

_SECONDS_AFTER_THE_RECORD = 1
_ONLY_THAT = (
    "The user started `rescue finish`, which wrote this and is waiting for it. Do it exactly once, and use no other "
    "tool. Whatever comes of it, retry nothing, resume nothing and do none of the work yourself: `rescue` deals with "
    "failures. Reply with one word."
)


def run_harmless_steps(steps: Sequence[Step], voice: Voice) -> None:
    for step in steps:
        if step.destructive:
            continue
        done = subprocess.run(
            ["/bin/sh", "-c", step.command], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            message = f'The step "{step.title}" failed: {one_line(done.stderr, 300)}'
            raise Stop("step", message, f"Mend that, or run the step yourself: {step.command}")
        voice.say(f"Done: {step.title}")


def launch(plan: Plan, desk: Desk, children: Children, voice: Voice) -> Headless:
    start = Start(str(uuid.uuid4()), str(config_folder()), time.time())
    message = f"{plan.launch_sentence}\n\n{_ONLY_THAT}\n"
    voice.say(f"Launching: {count(len(plan.having('reuse')), 'call')} reused, {len(plan.having('run'))} to run")
    return children.start(desk.folder_for_a_launch(), start, message, Path(plan.launch_dir), flags=(), env={})


def wait_for_launch(child: Headless, children: Children, check_limits: Callable[[], None]) -> None:
    while child in children.running():
        check_limits()
        if child.has_run_record:
            # Claude would now be shown the run's failures, and could set about mending them itself.
            time.sleep(_SECONDS_AFTER_THE_RECORD)
            children.stop_all()
        time.sleep(POLL_SECONDS)


def why_nothing_was_launched(child: Headless) -> Stop:
    if denied := list(dict.fromkeys(child.denied_tools())):
        tools = ",".join(denied)
        message = (
            f"Claude Code was denied {tools}, so nothing was launched. `rescue finish` grants no permission itself."
        )
        return Stop("denied", message, f"Run this again with the flag after two dashes: -- --allowedTools {tools}")
    message = f"Claude Code launched nothing: {one_line(child.last_complaint(), 400)}"
    return Stop(
        "launch_failed", message, f"Check --claude and the flags after --. All that it said is in {child.folder}"
    )
