"""What is on record of the rights, the restrictions and the payer of a chain's first launch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from rescue.claude.accounts import configs_of_chain
from rescue.claude.locate import config_folder
from rescue.claude.needs import steps_that_ran
from rescue.claude.setup import flags as names
from rescue.claude.setup import modes
from rescue.claude.setup.flags import Flag, Flags
from rescue.claude.setup.launch_setup import LaunchingSession, read_launching_session
from rescue.claude.setup.payer import Payer
from rescue.claude.setup.servers import server_of
from rescue.claude.setup.session_notes import SessionNote, read_note
from rescue.journal.model import Run, Setup


class RunHad(Struct, frozen=True):
    mode: str
    effort: str
    flags: Flags
    flags_are_known: bool
    asked_a_person: bool = True  # about what no rule allowed; also where that is not known
    is_of_rescue_run: bool = False
    payer: Payer = Payer()
    servers: frozenset[str] = frozenset()  # that its agents used, as their tools spell them

    @property
    def has_rights(self) -> bool:
        """Return whether --as-before can grant anything."""
        return self.flags.has(*names.RIGHTS, names.SETTINGS) or self.mode in (modes.ACCEPT_EDITS, modes.AUTO)


def what_a_pack_had(setup: Setup) -> RunHad:
    """Return no right and no payer, since nothing in a pack may give one."""
    return RunHad("", setup.effort, Flags(), flags_are_known=False)


def what_the_run_had(original_id: str, runs: Sequence[Run], merged: Run, setup: Setup) -> RunHad:
    """Read the note and the main transcript of the first launch. `merged` has the calls of the whole chain."""
    note = read_note(original_id)
    session = LaunchingSession()
    if runs[0].id == original_id:
        session = read_launching_session(runs[0], _main_transcripts(runs[0]))
    paying = session
    if note.is_of_rescue_run and len(runs) > 1:  # its first record stands for no session
        paying = read_launching_session(runs[1], _main_transcripts(runs[1]))

    flags = note.parsed_flags
    if folders := tuple(folder for folder in setup.folders if folder not in flags.values(names.ADD_DIR)):
        flags = flags.plus([Flag(names.ADD_DIR, folders)])
    if session.command_rules:
        flags = flags.plus([Flag(names.ALLOW, session.command_rules)])
    if session.agent_type:
        flags = flags.without(names.AGENT).plus([Flag(names.AGENT, (session.agent_type,))])

    mode = note.mode or setup.mode
    return RunHad(
        mode=mode,
        effort=setup.effort or flags.last(names.EFFORT),
        flags=flags,
        flags_are_known=note.flags is not None,
        asked_a_person=mode != modes.DONT_ASK and _had_somebody_to_ask(session, note),
        is_of_rescue_run=note.is_of_rescue_run,
        payer=Payer(paying.provider, paying.credential),
        servers=frozenset(server_of(step.name) for step in steps_that_ran(merged.attempts)) - {""},
    )


def _had_somebody_to_ask(session: LaunchingSession, note: SessionNote) -> bool:
    if note.parsed_flags.last(names.PROMPTS) == "none":
        return False
    if note.parsed_flags.has(names.PROMPT_TOOL):
        return True
    return not session.is_headless


def _main_transcripts(run: Run) -> Iterator[Path]:
    for config in dict.fromkeys([config_folder(), *configs_of_chain([run.id])]):
        for session in run.sessions:
            yield from config.glob(f"projects/*/{session}.jsonl")
