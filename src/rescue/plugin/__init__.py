"""What the Claude Code plugin calls. A hook never fails a turn, and imports nothing slow until it has work to do."""

import json
import os
import sys
from pathlib import Path

from rescue import __version__
from rescue.claude import hooks, markers
from rescue.claude.hooks import HookInput, Json
from rescue.claude.launch.orders import hosted_folder


def run_hook(event: str) -> None:
    """Answer one event. `event` is its name, or that of one of the hooks that take any event."""
    try:
        if answer := _answer(event, hooks.read_input(event)):
            print(json.dumps(answer))
    except Exception as error:
        # Claude Code shows the stderr of a hook that exits 0 only in its debug log.
        print(f"rescue hook {event}: {error!r}", file=sys.stderr)
        if event == hooks.OWN_SESSION:  # there our hook holds agents back, so the shell's answer takes its place
            sys.exit(1)


def _answer(event: str, given: HookInput) -> Json | None:
    own_session = os.environ.get(markers.SESSION_VARIABLE, "")
    if event == hooks.SESSION_START and (proof := os.environ.get(markers.PROOF_VARIABLE)):
        Path(proof).write_text(__version__)
        return None
    if event == hooks.OWN_SESSION:
        return _answer_our_own_session(given, own_session)
    if own_session:  # `rescue` started this session, and gave it a hook of its own
        return None
    if event == hooks.WAKE:
        from rescue.plugin.waker import wait_to_wake

        wait_to_wake(given)
        return None
    if event == hooks.HOSTED:
        is_for_the_other_hook = given.event == hooks.BEFORE_TOOL and given.workflow_call
        return None if is_for_the_other_hook else _answer_for_a_hosted_launch(given)
    return _answer_a_conversation(given)


def _answer_our_own_session(given: HookInput, own_session: str) -> Json | None:
    from rescue.claude.launch import hook

    if own_session == markers.PROBE:
        return hooks.tell(given.event, person=markers.HOOK_RAN)
    if own_session.startswith(markers.REOPENED):
        return hook.refuse_a_copy(given, own_session.removeprefix(markers.REOPENED)) or _answer_a_conversation(given)
    return hook.answer(given, Path(own_session))


def _answer_for_a_hosted_launch(given: HookInput) -> Json | None:
    if not given.session or not hosted_folder(given.session).is_dir():
        return None
    from rescue.claude.launch import hook

    return hook.answer_in_a_conversation(given)


def _answer_a_conversation(given: HookInput) -> Json | None:
    if answer := _answer_for_a_hosted_launch(given):
        return answer
    if given.event == hooks.BEFORE_TOOL:
        from rescue.plugin.before_launch import answer_a_call

        return answer_a_call(given)
    if given.event == hooks.AFTER_TOOL and given.launched_run:
        from rescue.plugin.after_launch import after_workflow

        return after_workflow(given)
    if given.event == hooks.TURN_FAILED and not given.agent:
        from rescue.plugin.after_launch import note_how_it_was_started

        note_how_it_was_started(given.session, given)  # so that it can be reopened as it was
    elif given.event == hooks.SESSION_END:
        from rescue.plugin.session_end import after_session

        after_session(given)
    # Claude Code ignores what a hook says of a turn that has failed.
    elif given.event in (hooks.SESSION_START, hooks.PROMPT, hooks.TURN_END):
        return _news(given)
    return None


def _news(given: HookInput) -> Json | None:
    from rescue.plugin import notices, session_start, turn_end

    if given.transcript and hosted_folder(given.session).is_dir():
        from rescue.plugin.rounds import record_ended_rounds

        record_ended_rounds(given)
    for_person, for_claude = [], []
    if given.event != hooks.TURN_END and given.transcript:  # what that hook says does not reach Claude
        for notice in notices.due_in(given):
            for_person.append(notice.for_person)
            for_claude.append(notice.for_claude)
    if given.event == hooks.SESSION_START:
        lines = session_start.news(given.cwd)
        for_person += lines
        for_claude += lines
    elif (line := turn_end.news_of(given)) and not any(for_person):
        for_person.append(line)
    return hooks.tell(given.event, "\n".join(filter(None, for_person)), "\n\n".join(filter(None, for_claude)))
