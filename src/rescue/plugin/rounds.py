"""See that a round which has ended in this conversation is on record, before anything is said of it."""

import time
from pathlib import Path

from rescue.claude import hooks
from rescue.claude.conversation import read_conversation
from rescue.claude.hooks import HookInput
from rescue.claude.launch.hosted import Hosted
from rescue.claude.launch.orders import launches_hosted_by

_SECONDS_FOR_FINISH_TO_RECORD_IT = 15


def record_ended_rounds(given: HookInput) -> None:
    for folder in launches_hosted_by(given.session):
        hosted = Hosted.open(folder)
        if not hosted or not _has_ended(hosted):
            continue
        from rescue.finish.asked import record_round_of

        record_round_of(hosted, read_conversation(Path(given.transcript)))
        deadline = time.monotonic() + _SECONDS_FOR_FINISH_TO_RECORD_IT
        while given.event == hooks.PROMPT and folder.exists() and time.monotonic() < deadline:
            time.sleep(0.1)


def _has_ended(hosted: Hosted) -> bool:
    if hosted.was_launched:
        return not hosted.is_at_work
    # These hooks fire between turns, so the dialog of an offer has been declined by now.
    return hosted.orders.host == "asked"
