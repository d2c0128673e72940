"""Note why a session ended, which tells a quit from a crash."""

import os

from rescue.claude import hooks, quits
from rescue.claude.hooks import HookInput
from rescue.claude.paths import SUBAGENTS
from rescue.finish import armed


def after_session(given: HookInput) -> None:
    if given.transcript and os.path.isdir(f"{given.session_folder}/{SUBAGENTS}"):
        quits.note_end(given.session, given.end_reason)
    if given.end_reason not in quits.GOES_ON_IN_THE_SAME_PROCESS:
        armed.note_session_end(hooks.claude_pid(), given.end_reason)
