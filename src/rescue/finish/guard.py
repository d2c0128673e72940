"""The guard: follow one run in the background, and hand it to `finish` once nobody is at work on it."""

import time
from pathlib import Path

from rescue.claude.api_errors import trouble_of
from rescue.claude.locate import config_folder, find, modified
from rescue.claude.quits import CLOSED_OR_SIGNALLED
from rescue.claude.runs.read import read_run
from rescue.claude.sessions import open_sessions
from rescue.claude.setup.flags import OWN_CAPS
from rescue.claude.setup.session_notes import read_note
from rescue.finish import armed
from rescue.finish import conversation as conversations
from rescue.finish.armed import Consent, Followed
from rescue.finish.decide.facts import GuardFacts
from rescue.finish.decide.stops import why_the_guard_stays_out
from rescue.finish.model import Progress, Settings
from rescue.journal.chain import read_chain
from rescue.journal.finishes import chain_folder
from rescue.journal.model import Run
from rescue.reports.overview import summaries_of_chain
from rescue.support import system
from rescue.support.documents import load, replace_file, to_json
from rescue.support.state import make_private

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_FOR_THE_SESSION_TO_ACT = 5  # on the news that its run has ended
_TAKEOVER = "guard-takeover.json"
_DEADLINE = "guard-deadline.json"  # which a chain that an earlier release took over has instead


def wait_for_a_death(run_id: str, progress: Progress) -> Settings | None:
    """Follow the run to its end. Return the settings to hand it to `finish` with, or None if nothing is left to do."""
    progress.say(f"Following {run_id}")
    quiet_since = time.monotonic()
    while time.monotonic() < quiet_since + _SECONDS_FOR_THE_SESSION_TO_ACT:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        followed = armed.read_followed(run_id)  # a resume brings it up to date
        consent = armed.consent_for(Path(followed["root"])) if followed else None
        if not followed or not consent:
            progress.say("The guard was turned off.")
            return None
        archive, files = find(run_id)
        newest = summaries_of_chain(archive, files)[-1]
        if followed.get("took_over"):  # and was cut off, as by a reboot
            break
        if newest.run_id != run_id or (newest.finished and not _is_answer_owed(run_id, consent)):
            progress.say("It has finished, or has been launched again.")
            return None
        if newest.status == "live" or _is_in_its_process(read_run(files, "endings"), followed):
            quiet_since = time.monotonic()
    return settings_for(run_id, newest.original_id)


def _is_in_its_process(run: Run, followed: Followed) -> bool:
    """Return whether the run may go on after /clear, when it looks dead until it next writes."""
    if run.over or followed["ended"]:
        return False
    process = system.ProcessId.of(followed["claude_pid"])
    return process.is_running and followed.get("claude_start", process.start) == process.start


def _is_answer_owed(run_id: str, consent: Consent) -> bool:
    """Return whether the run has finished, but Claude has not got to the end of the request. Wait while it works."""
    while consent.get("in_conversation"):
        chain = read_chain(*find(run_id))
        conversation = conversations.conversation_of(chain)
        if not conversation or conversation.written_since_the_launch or not conversation.is_from_a_terminal:
            return False
        process = open_sessions(config_folder()).get(conversation.session)
        if not conversations.is_answering(conversation, chain, process):
            return conversations.failure_of(conversation) is not None
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return False


def will_take_over(run_id: str) -> bool:
    """Return whether a guard follows this run, and is about to hand it to `finish`."""
    followed = armed.open_runs().get(run_id)
    if not followed or not armed.consent_for(Path(followed["root"])):
        return False
    return not why_the_guard_stays_out(how_it_ended(run_id))


def how_it_ended(run_id: str) -> GuardFacts:
    followed = armed.read_followed(run_id)
    if not followed or followed.get("took_over"):
        return GuardFacts()
    return facts_of(read_run(find(run_id)[1], "endings"), followed, read_note(run_id).flags or ())


def facts_of(run: Run, followed: Followed, flags: tuple[str, ...]) -> GuardFacts:
    endings = [call.standing.ending for call in run.gaps if call.standing]
    return GuardFacts(
        own_cap=next((flag for flag in flags if flag in OWN_CAPS), ""),
        was_stopped=run.stopped,
        is_over=run.over,
        met_trouble=any(trouble_of(ending) for ending in endings),
        was_at_work=any(ending.cause == "process_killed" for ending in endings),
        person_quit=followed["ended"] not in ("", CLOSED_OR_SIGNALLED),
        may_be_ctrl_c=followed["ended"] == CLOSED_OR_SIGNALLED and followed["is_headless"],
    )


def settings_for(run_id: str, original_id: str) -> Settings | None:
    """Return the settings that the person's consent gives now, or None if they have taken it back."""
    followed = armed.read_followed(run_id)
    consent = armed.consent_for(Path(followed["root"])) if followed else None
    if not consent:
        return None
    took_over_at = time_of_takeover(original_id, consent) or time.time()
    return Settings(
        claude=consent["claude"],
        flags=tuple(consent["flags"]),
        until=took_over_at + consent["max_seconds"],
        max_tokens=consent["max_tokens"],
        as_before=True,
        notify=consent["notify"],
        allow_sleep=consent["allow_sleep"],
        in_conversation=consent.get("in_conversation", False),
        guarded_run=run_id,
        pool="guard" if consent.get("everywhere") else f"guard of {original_id}",
        pool_since=time.time() - consent["max_seconds"],
        command=("rescue", "finish", run_id),
    )


def time_of_takeover(original_id: str, consent: Consent) -> float | None:
    """Return when the guard first took the chain over. Its time runs from then."""
    folder = chain_folder(original_id)
    if deadline := load(folder / _DEADLINE, float):
        return deadline - consent["max_seconds"]
    return load(folder / _TAKEOVER, float)


def note_takeover(run_id: str, original_id: str) -> None:
    followed = armed.read_followed(run_id)
    if followed:
        armed.write_followed(run_id, followed | {"took_over": True})
    file = make_private(chain_folder(original_id)) / _TAKEOVER
    if not file.exists():
        replace_file(file, to_json(time.time()))


def forget_takeover(original_id: str, before: float) -> None:
    """Let the guard's time start anew, since the person has come back and had the run go on."""
    for name in (_TAKEOVER, _DEADLINE):
        file = chain_folder(original_id) / name
        if modified(file) < before:
            file.unlink(missing_ok=True)


def has_time_left(run_id: str, consent: Consent) -> bool:
    """Return whether a guard that was cut off may go on."""
    newest = summaries_of_chain(*find(run_id))[-1]
    began = time_of_takeover(newest.original_id, consent) or newest.ended
    return newest.status == "live" or time.time() < began + consent["max_seconds"]


def guards_at_work(root: Path | None) -> dict[str, system.ProcessId]:
    """Return the process that follows or finishes each run of the repository, or with None of the machine."""
    processes = {}
    for run_id, followed in armed.followed_runs().items():
        process = load(armed.file_of(run_id, ".pid"), system.ProcessId)
        if process and process.is_running and (root is None or followed["root"] == str(root)):
            processes[run_id] = process
    return processes
