"""A run and the narrowed runs that continue it, read as one."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.locate import Archive, RunFiles
from rescue.claude.runs.read import parent_run_id, read_run
from rescue.claude.runs.subagents import with_relaunches_joined
from rescue.claude.setup.launch_setup import read_setup
from rescue.claude.transcripts.pool import Progress
from rescue.journal.model import Attempt, Call, Damage, Ending, Run, Script, Setup
from rescue.journal.narrowed import Narrowed, in_lines_of_the_original, read_narrowed
from rescue.journal.numbering import numbered
from rescue.support.grouping import grouped

_CLOCK_SLACK = 86_400  # copies and restores shuffle modification times


class Chain(Struct, frozen=True):
    runs: tuple[Run, ...]  # oldest first
    merged: Run  # the calls of them all, with the original script, under the newest run's id
    earlier: Narrowed | None = None  # the script of the newest run, if rescue wrote it
    setup: Setup = Setup()  # of the first launch

    @property
    def newest(self) -> Run:
        return self.runs[-1]

    @property
    def run_ids(self) -> list[str]:
        return [run.id for run in self.runs]

    @property
    def original_id(self) -> str:
        """The id of the first run, even if its files have expired."""
        return self.runs[0].continues or self.runs[0].id

    @property
    def unseen_results(self) -> set[str]:
        """The revived attempts that completed, and whose results no script has been given yet."""
        given = {entry.attempt for entry in self.earlier.answered} if self.earlier else set()
        return {attempt.id for attempt in self.merged.attempts if attempt.apart and attempt.completed} - given

    @property
    def distrusted(self) -> set[str]:
        """The attempts whose results an earlier plan set aside."""
        if not self.earlier:
            return set()
        return set(self.earlier.header.distrusted)


def read_chain(
    archive: Archive, files: RunFiles, progress: Progress | None = None, moved_to: Path | None = None
) -> Chain:
    family = lineage(archive, files)
    chain = chain_of([read_run(member, "all", progress, moved_to) for member in family])
    return replace(chain, setup=_setup_of(chain, family[0]))


def _setup_of(chain: Chain, oldest: RunFiles) -> Setup:
    """Return how the first launch was set up. Rights are taken only from this machine's own record of that."""
    first_run_has_expired = bool(chain.runs[0].continues)
    if first_run_has_expired and chain.earlier:
        return chain.earlier.header.setup.without_rights()
    if first_run_has_expired:
        return Setup()
    setup = read_setup(chain.runs[0], oldest.sessions)
    if oldest.pack:
        return setup.without_rights()
    return setup


def lineage(archive: Archive, files: RunFiles) -> list[RunFiles]:
    """Return the original run first, then every run that descends from it."""
    if files.plain and not files.folders:  # a session with no subagent has nothing for a rescue to continue
        return [files]
    family = _ancestry(archive, files)
    since = min(member.touched for member in family if member.touched or member is files) - _CLOCK_SLACK
    others = []
    for other in archive.runs.values():
        if other.plain == files.plain and other not in family and other.touched >= since:
            others.append(other)
    children = grouped(others, parent_run_id)
    for member in family:  # the list grows, and so grandchildren are found too
        family += children.pop(member.id, [])
    return [member for member in family if member.id in archive.runs]


def _ancestry(archive: Archive, files: RunFiles) -> list[RunFiles]:
    family = [files]
    parent = parent_run_id(files)
    while parent and all(parent != member.id for member in family):
        # Even when its files have expired, a parent ties together two launches of one narrowed script.
        family.insert(0, archive.runs.get(parent) or RunFiles(parent))
        parent = parent_run_id(family[0])
    return family


def chain_of(family: list[Run]) -> Chain:
    """Join runs into a chain. `family` starts with the oldest run that is left."""
    oldest, *rescues = family
    runs = (oldest, *sorted(rescues, key=lambda run: run.started or run.touched))
    newest = runs[-1]
    if not newest.continues:
        return Chain(runs, newest)
    earlier = None
    error = newest.error
    if newest.script:
        earlier = read_narrowed(newest.script.text)
        error = in_lines_of_the_original(error, newest.script.text)
    original = None if oldest.continues else oldest
    sessions: list[str] = []
    superseded = set(newest.superseded)
    for run in runs:
        sessions += run.sessions
        if run is not newest:
            superseded.update(call.id for call in run.calls)
    script, args = _original_input(original, earlier)
    merged = replace(
        newest,
        name=(original or newest).name.removesuffix("-rescue"),
        calls=tuple(_all_calls(runs, original, earlier)),
        sessions=tuple(sessions),
        script=script,
        error=error,
        args=args,
        args_are_lost=oldest.args_are_lost and not earlier,
        started=oldest.started,
        superseded=frozenset(superseded),
        damage=tuple(_all_damage(runs, original, earlier)),
    )
    return Chain(runs, merged, earlier)


def _original_input(original: Run | None, earlier: Narrowed | None) -> tuple[Script | None, str | None]:
    """Return the script and args that were narrowed. The narrowed script comes first, since it has any mending."""
    if not earlier:
        if original:
            return (original.script, original.args)
        return (None, None)
    script = Script(earlier.script, "narrowed")
    if original and not earlier.whole:  # the args may have been in a data script
        return script, original.args
    return script, earlier.args


def _all_calls(runs: tuple[Run, ...], original: Run | None, earlier: Narrowed | None) -> list[Call]:
    calls: list[Call] = []
    for run in runs:
        # A rescue numbers only the calls that it starts, so its numbers mean nothing in the chain.
        if run is original:
            calls += run.calls
        else:
            calls += [replace(call, number=0) for call in run.calls]
    if earlier:
        calls = _only_in_script(earlier, calls) + calls
    if runs[0].kind == "session":
        return numbered(with_relaunches_joined(calls))
    return calls


def _all_damage(runs: tuple[Run, ...], original: Run | None, earlier: Narrowed | None) -> list[Damage]:
    damage = []
    for run in runs:
        damage += [harm for harm in run.damage if run is original or harm.kind != "no_script"]
    results_survive = original or (earlier and earlier.whole)
    if runs[0].kind == "workflow" and not results_survive:
        message = f"{runs[0].continues} is gone, and so are some of its results: those calls will run again."
        damage.append(Damage("run_gone", message))
    return damage


def _only_in_script(earlier: Narrowed, calls: list[Call]) -> list[Call]:
    """Return results whose own run has expired or been damaged since they were hard-coded."""
    known = {attempt.id for call in calls for attempt in call.attempts if attempt.completed}
    found = []
    for entry in earlier.answered:
        if entry.answer.failed or entry.attempt in known:
            continue
        run_id, result = earlier.header.continues, entry.answer.output
        attempt = Attempt(entry.attempt, run_id, Ending(), result, journalled=True, arrival=entry.arrived)
        label, prompt = entry.identity.label, entry.identity.prompt
        found.append(Call(attempt.id, 0, label, fingerprint=prompt, attempts=(attempt,), standing=attempt))
    return found
