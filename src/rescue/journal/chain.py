"""A run and the narrowed runs that continue it, read as one."""

from msgspec import Struct
from msgspec.structs import replace

from rescue.journal.locate import Archive, RunFiles
from rescue.journal.model import Attempt, Call, Damage, Ending, Run, Script
from rescue.journal.narrowed import Narrowed, read_narrowed
from rescue.journal.pool import Progress
from rescue.journal.read import numbered, parent_of, read_run, read_script
from rescue.journal.record import read_records
from rescue.journal.session import read_launches
from rescue.journal.subagents import with_relaunches_joined

_CLOCK_SLACK = 86_400  # copies and restores shuffle modification times


class Chain(Struct, frozen=True):
    runs: tuple[Run, ...]  # oldest first
    merged: Run  # the calls of them all, with the original script, under the newest run's id
    earlier: Narrowed | None = None  # the script of the newest run, if rescue wrote it

    @property
    def newest(self) -> Run:
        return self.runs[-1]


def _parent(files: RunFiles) -> str:
    records = read_records(files.records, [])
    launches = [] if files.plain or (records and records[-1].script) else read_launches(files.sessions, files.id)
    return parent_of(files, read_script(files, records, launches), launches)


def lineage(archive: Archive, files: RunFiles) -> list[RunFiles]:
    """The original run first, then every run that descends from it."""
    family = [files]
    while (parent := _parent(family[0])) and all(parent != member.id for member in family):
        # Even when its files have expired, a parent ties together two launches of one narrowed script.
        family.insert(0, archive.runs.get(parent) or RunFiles(parent))
    since = min(member.touched for member in family if member.touched or member is files) - _CLOCK_SLACK
    like = (it for it in archive.runs.values() if it.plain == files.plain)
    others = [it for it in like if it not in family and it.touched >= since]
    parents = {other.id: _parent(other) for other in others}
    for member in family:
        family += [other for other in others if parents.get(other.id) == member.id and other not in family]
    return [member for member in family if member.id in archive.runs]


def read_chain(archive: Archive, files: RunFiles, progress: Progress | None = None) -> Chain:
    runs = [read_run(member, progress=progress) for member in lineage(archive, files)]
    runs[1:] = sorted(runs[1:], key=lambda run: run.started or run.touched)
    newest = runs[-1]
    if not newest.continues:
        return Chain(tuple(runs), newest)
    earlier = read_narrowed(newest.script.text) if newest.script else None
    original = runs[0] if not runs[0].continues else None
    calls = [replace(call, number=call.number if run is original else 0) for run in runs for call in run.calls]
    damage = [line for run in runs for line in run.damage if run is original or line.kind != "no_script"]
    if earlier:
        calls = _only_in_script(earlier, calls) + calls
    if files.plain:
        calls = numbered(with_relaunches_joined(calls))
    elif not original and not (earlier and earlier.whole):
        damage.append(
            Damage(
                "run_gone", f"{runs[0].continues} is gone, and so are some of its results: those calls will run again."
            )
        )
    merged = replace(
        newest,
        name=(original or newest).name.removesuffix("-rescue"),
        calls=tuple(calls),
        sessions=tuple(session for run in runs for session in run.sessions),
        script=Script(earlier.script, "narrowed") if earlier else original.script if original else None,
        args=earlier.args if earlier and (earlier.whole or not original) else original.args if original else None,
        started=runs[0].started,
        superseded=frozenset(call.id for run in runs[:-1] for call in run.calls) | newest.superseded,
        damage=tuple(damage),
    )
    return Chain(tuple(runs), merged, earlier)


def _only_in_script(earlier: Narrowed, calls: list[Call]) -> list[Call]:
    """Results whose own run has expired or been damaged since they were hard-coded."""
    known = {attempt.id for call in calls for attempt in call.attempts if attempt.completed}
    found = []
    for entry in earlier.completed:
        if "output" in entry and not entry.get("failed") and entry["attempt"] not in known:
            attempt = Attempt(
                entry["attempt"], earlier.header.continues, Ending(), entry["output"], True, arrival=entry["arrived"]
            )
            found.append(
                Call(attempt.id, 0, entry["label"], fingerprint=entry["prompt"], attempts=(attempt,), standing=attempt)
            )
    return found
