"""The guard: follow one run in the background, and hand it to `finish` if it dies and nobody will go on with it."""

import time
from pathlib import Path

from rescue.claude.api_errors import trouble_of
from rescue.claude.locate import find
from rescue.claude.runs.read import read_run
from rescue.claude.setup.flags import OWN_CAPS
from rescue.claude.setup.session_notes import read_note
from rescue.finish import armed
from rescue.finish.armed import Consent, Followed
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
_DEADLINE = "guard-deadline.json"


def wait_for_a_death(run_id: str, progress: Progress) -> Settings | None:
    """Follow the run to its end. Return the settings to finish it with, or None if the guard stays out."""
    progress.say(f"Following {run_id}")
    quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < _SECONDS_FOR_THE_SESSION_TO_ACT:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        followed: Followed = armed.read_followed(run_id)  # a resume brings it up to date
        consent = armed.consent_for(Path(followed["root"]))
        archive, files = find(run_id)
        run, chain = read_run(files, "endings"), summaries_of_chain(archive, files)
        if not consent or chain[-1].status == "clean" or chain[-1].run_id != run_id:
            progress.say("It has finished, or has been launched again." if consent else "The guard was turned off.")
            return None
        # After /clear a run goes on in the same process, and looks dead until it next writes.
        is_in_its_process = not run.over and not followed["ended"] and system.running_process(followed["claude_pid"])
        if is_in_its_process or chain[-1].status == "live":
            quiet_since = time.monotonic()

    if why := why_it_stays_out(run, followed, read_note(run_id).flags or ()):
        progress.say(f"Staying out, since {why}. To finish it all the same: rescue finish {run_id}")
        return None
    assert consent
    return _settings(run_id, read_chain(archive, files).original_id, consent)


def why_it_stays_out(run: Run, followed: Followed, flags: tuple[str, ...]) -> str:
    """For a run that is neither live nor finished. Empty if the guard takes it over."""
    endings = [call.standing.ending for call in run.gaps if call.standing]
    met_trouble = any(map(trouble_of, endings))
    was_paused = met_trouble and not any(ending.cause == "process_killed" for ending in endings)
    if caps := [flag for flag in flags if flag in OWN_CAPS]:
        return f"you capped it with {caps[0]}"
    if run.stopped:
        return "it was stopped on purpose"
    if run.over:
        return "" if met_trouble else "no limit or outage ended it"
    if was_paused or not followed["ended"]:
        return ""
    if followed["ended"] != "other":
        return "you quit while it was at work"
    # A closed terminal gives this reason, and so does Ctrl-C in `claude -p`.
    return "you may have interrupted it" if followed["is_headless"] else ""


def _settings(run_id: str, original_id: str, consent: Consent) -> Settings:
    """The time allowed runs from the first takeover in the chain."""
    deadline_file = make_private(chain_folder(original_id)) / _DEADLINE
    deadline = load(deadline_file, float) or time.time() + consent["max_seconds"]
    replace_file(deadline_file, to_json(deadline))
    return Settings(
        claude=consent["claude"],
        flags=tuple(consent["flags"]),
        until=deadline,
        max_tokens=consent["max_tokens"],
        as_before=True,
        notify=consent["notify"],
        allow_sleep=consent["allow_sleep"],
        by_the_guard=True,
        command=("rescue", "finish", run_id),
    )


def guards_at_work(root: Path) -> dict[str, system.ProcessId]:
    """The process that follows or finishes each run of the repository."""
    ours = [run_id for run_id, followed in armed.followed_runs().items() if followed["root"] == str(root)]
    processes = {run_id: load(armed.file_of(run_id, ".pid"), system.ProcessId) for run_id in ours}
    return {run_id: process for run_id, process in processes.items() if process and process.is_running}
