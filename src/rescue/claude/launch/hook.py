"""Hold a host to its launch. This runs around every tool call, so it imports little.

The main session may make its one call, which becomes our launch whatever the model wrote. An agent may take its first
step only once we know that it was continued, or was meant to start afresh.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rescue.claude import hooks, markers
from rescue.claude.hooks import HookInput, Json
from rescue.claude.launch.orders import (
    ORDERS,
    PROMPT,
    SECONDS_FOR_A_TURN_TO_BEGIN,
    STAGED,
    HookOrders,
    halt_file,
    halted_work,
    has_mark,
    launches_hosted_by,
    lift_the_halt,
    mark,
    read_orders,
    reopened_folder,
)
from rescue.claude.paths import JOURNAL, RECORDS, RUN_FOLDERS, SUBAGENTS
from rescue.claude.runs.journal_lines import parse_journal_line

_SECONDS_FOR_A_LABEL = 5  # the runtime writes its files a moment after it has called the hook
_ONLY_THAT_CALL = "In this turn only the calls that rescue has listed can be made, in that order."
# These decide who is billed, and where requests go.
_PAYER_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_")

# What a shell answers in our place if Python has gone.
IF_THE_HOOK_CANNOT_RUN = {
    hooks.BEFORE_TOOL: hooks.deny(markers.CANNOT_TELL_IF_CONTINUED) | hooks.stop(markers.CANNOT_TELL_IF_CONTINUED),
    hooks.PROMPT: hooks.refuse_prompt(markers.HOOK_CANNOT_RUN),
}


def answer(given: HookInput, folder: Path) -> Json | None:
    orders = read_orders(folder)
    if given.agent or orders.is_fork:
        return _answer_an_agent(given, orders, folder)
    if orders.host == "launcher":
        return _answer_a_launcher(given, orders, folder)
    return _answer_a_conversation(given, orders, folder)


def answer_in_a_conversation(given: HookInput) -> Json | None:
    """Answer for each launch that the conversation hosts."""
    if given.event == hooks.PROMPT and not given.is_news_of_a_task:
        _lift_halts(given)
    if given.event == hooks.AFTER_TOOLS and _is_halted(given):
        return hooks.stop(markers.HALTED)
    for folder in launches_hosted_by(given.session):
        with suppress(FileNotFoundError):  # its round has just been recorded
            if found := answer(given, folder):
                return found
    return None


def _is_halted(given: HookInput) -> bool:
    """Return whether this is a turn or an agent of ours that has to end after its present step."""
    if not given.agent:
        return halt_file(given.session).exists()
    project = Path(given.session_folder).parent  # after /clear, a run's files are under two sessions
    for work in halted_work(given.session):
        if work == given.agent or any(project.glob(f"*/{RUN_FOLDERS}/{work}/agent-{given.agent}.*")):
            return True
    return False


def _lift_halts(given: HookInput) -> None:
    """Give the conversation back to the person. A run stays halted for as long as it is at work."""
    lift_the_halt(given.session)
    for work in halted_work(given.session):
        is_in_this_process = halt_file(given.session, work).read_text() == str(hooks.claude_pid())
        is_an_open_run = work.startswith("wf_") and not Path(given.session_folder, RECORDS, f"{work}.json").exists()
        if not (is_in_this_process and is_an_open_run):
            lift_the_halt(given.session, work)


def refuse_a_copy(given: HookInput, reopened: str) -> Json | None:
    """Refuse our prompt if Claude Code has given it to a copy of the conversation that we reopened."""
    if given.event == hooks.PROMPT and given.session != reopened and _has_our_words(given, reopened):
        return hooks.refuse_prompt("rescue: this is a copy of a conversation that is open elsewhere.")
    return None


def _has_our_words(given: HookInput, reopened: str) -> bool:
    return given.prompt.split() == (reopened_folder(reopened) / PROMPT).read_text(encoding="utf-8").split()


def payer_in(environment: Mapping[str, str]) -> str:
    """Return a digest of the variables that decide who pays."""
    chosen = sorted(item for item in environment.items() if item[0].startswith(_PAYER_VARIABLES) and item[1])
    return hashlib.sha256(repr(chosen).encode("utf-8", "backslashreplace")).hexdigest()


# The main session


def _answer_a_launcher(given: HookInput, orders: HookOrders, folder: Path) -> Json | None:
    # A turn that a hook ends meets no Stop hook, and one of the person's might commit an agent's half-done work.
    if given.event == hooks.AFTER_TOOLS and has_mark(folder, "pinned"):
        return hooks.stop("rescue has made its launch.")
    if given.event == hooks.PROMPT and given.is_news_of_a_task:
        return hooks.refuse_prompt("rescue reads the result itself.")
    is_entering = given.tool == "EnterWorktree"
    if given.event == hooks.PERMISSION and is_entering:
        return hooks.grant_permission()
    if given.event != hooks.BEFORE_TOOL:
        return None
    if not orders.worktree or Path(given.cwd).resolve().is_relative_to(Path(orders.worktree).resolve()):
        return _pin_the_launch(given, orders, folder)
    if is_entering:
        return hooks.allow_instead({"path": orders.worktree})
    return _deny_other_tools(given)


def _answer_a_conversation(given: HookInput, orders: HookOrders, folder: Path) -> Json | None:
    if given.event == hooks.PROMPT and not given.is_news_of_a_task:
        return _answer_a_prompt(given, orders, folder)
    if given.launched_run == orders.run_id:
        mark(folder, "launched")
    if not has_mark(folder, "prompted"):
        return None
    if given.event in (hooks.TURN_END, hooks.TURN_FAILED):
        mark(folder, "turn-ended")
    is_our_turn = not has_mark(folder, "turn-ended") and not has_mark(folder, "person-wrote")
    if given.event == hooks.BEFORE_TOOL and is_our_turn and orders.launch and not has_mark(folder, "launched"):
        return _pin_the_launch(given, orders, folder)
    return None


def _answer_a_prompt(given: HookInput, orders: HookOrders, folder: Path) -> Json | None:
    if not _is_our_prompt(given, orders, folder):
        mark(folder, "person-wrote")
        return None
    if has_mark(folder, "refused") or has_mark(folder, "person-wrote"):
        return hooks.refuse_prompt("rescue has called this turn off.")
    # The background service gives a session the environment of whoever started the service.
    if payer_in(os.environ) != orders.payer:
        reason = "Claude Code's background service was started with another API key or endpoint than this shell has"
        mark(folder, "refused", reason)
        return hooks.refuse_prompt(f"rescue: {reason}.")
    mark(folder, "prompted")
    return hooks.tell(hooks.PROMPT, claude=orders.context)


def _is_our_prompt(given: HookInput, orders: HookOrders, folder: Path) -> bool:
    """Return whether this is the prompt that we reopened with. Orders outlive a `finish` that was killed."""
    is_reopened = os.environ.get(markers.SESSION_VARIABLE) == markers.REOPENED + given.session
    if orders.host != "reopened" or not is_reopened or has_mark(folder, "prompted"):
        return False
    if _has_our_words(given, given.session):
        return True
    is_due = time.time() < (folder / ORDERS).stat().st_mtime + SECONDS_FOR_A_TURN_TO_BEGIN
    return is_due and not has_mark(folder, "refused")  # the runtime may have altered our words


def _pin_the_launch(given: HookInput, orders: HookOrders, folder: Path) -> Json | None:
    if not given.workflow_call:
        return _deny_other_tools(given)
    if not mark(folder, "pinned"):
        return hooks.deny("The Workflow has been launched already. Do nothing more.")
    try:
        put_in_place(folder, Path(given.session_folder))
    except OSError as error:
        return hooks.deny(f"The conversations to revive could not be written into Claude Code's folder: {error}")
    return hooks.allow_instead(orders.launch)


def _deny_other_tools(given: HookInput) -> Json | None:
    if given.tool == "ToolSearch":  # which loads a tool that is deferred
        return None
    return hooks.deny(_ONLY_THAT_CALL)


def put_in_place(folder: Path, session_folder: Path) -> None:
    """Move the staged run into Claude Code's folder, where `resumeFromRunId` finds it."""
    import shutil

    staged = folder / STAGED
    for path in [*staged.glob("*/*/*.js"), *staged.glob(f"{RUN_FOLDERS}/*")]:
        target = session_folder / path.relative_to(staged)
        for parent in (session_folder, target.parent.parent, target.parent):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(path, target)
    (folder / "staged-at").write_text(str(session_folder), encoding="utf-8", errors="surrogateescape")


# Its agents


def _answer_an_agent(given: HookInput, orders: HookOrders, folder: Path) -> Json | None:
    if given.event == hooks.AGENT_START and given.agent in orders.wake_up:
        (folder / f"known-{given.agent}").touch()
        return hooks.tell(hooks.AGENT_START, claude=orders.wake_up[given.agent])
    if given.event == hooks.BEFORE_TOOL and given.agent and (reason := _why_it_may_not_start(given, orders, folder)):
        return hooks.deny(reason) | hooks.stop(reason)
    if given.event == hooks.AFTER_TOOLS and (orders.host == "launcher" or _is_known(given.agent, folder)):
        from rescue.claude.launch.refusals import reason_to_stop

        if reason := reason_to_stop(given.fields, orders.refusal_rules):
            return hooks.stop(reason)
    return None


def _why_it_may_not_start(given: HookInput, orders: HookOrders, folder: Path) -> str:
    """Return the marker to stop the agent with, or "" if it may take a step."""
    if not has_mark(folder, "pinned") or (folder / f"other-{given.agent}").exists():
        return ""
    if orders.host != "launcher" and not _is_known(given.agent, folder) and _is_of_another_run(given, orders):
        (folder / f"other-{given.agent}").touch()
        return ""
    if orders.wake_up and given.agent not in orders.wake_up and not _is_known(given.agent, folder):
        label = _label_of(given.agent, orders, folder)
        if markers.is_label_of_a_revival(label):
            return markers.NOT_CONTINUED
        # Once every staged agent has gone on, no other can have been started in place of one.
        if not label and not all(_is_known(staged, folder) for staged in orders.wake_up):
            return markers.CANNOT_TELL_IF_CONTINUED
    (folder / f"known-{given.agent}").touch()
    return _take_steps(orders, folder)


def _is_known(agent: str, folder: Path) -> bool:
    return (folder / f"known-{agent}").exists()


def _is_of_another_run(given: HookInput, orders: HookOrders) -> bool:
    """A conversation may have subagents and other Workflows at work beside our launch."""
    session, files = Path(given.session_folder), f"agent-{given.agent}.*"
    found = [*session.glob(f"{SUBAGENTS}/{files}"), *session.glob(f"{RUN_FOLDERS}/*/{files}")]
    return any(path.parent.name != orders.run_id for path in found)


def _label_of(agent: str, orders: HookOrders, folder: Path) -> str:
    """Return the label that the runtime has journalled for the agent, or "" if none comes."""
    session = (folder / "staged-at").read_text(encoding="utf-8", errors="surrogateescape")
    journal = Path(session, RUN_FOLDERS, orders.run_id, JOURNAL)
    deadline = time.monotonic() + _SECONDS_FOR_A_LABEL
    while time.monotonic() < deadline:
        for raw in journal.read_bytes().splitlines():
            if agent.encode() in raw and (line := parse_journal_line(raw)):
                return line.label
        time.sleep(0.05)
    return ""


def _take_steps(orders: HookOrders, folder: Path) -> str:
    """Run the steps that had to wait for the person's approval. Return a marker if one fails."""
    if not orders.steps or has_mark(folder, "steps-taken"):
        return ""
    from rescue.support.subprocesses import complaint_of
    from rescue.support.system import lock

    with lock(folder / "steps.lock"):
        if has_mark(folder, "steps-taken"):
            return ""
        for command in orders.steps:
            if complaint := complaint_of(command):
                return f"{markers.LACKED_TOOL}a branch that could not be freed ({complaint})"
        mark(folder, "steps-taken")
    return ""
