"""Where the files of each run lie. One run can span sessions and project folders."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from rescue.claude.markers import STAGED, owners_of_side_run
from rescue.claude.paths import (
    JOURNAL,
    PACKED_SESSIONS,
    PLANS,
    RECORDS,
    RUN_FOLDERS,
    SCRIPT_COPIES,
    SUBAGENTS,
    UNPACKED,
    checkout_root,
    names_in,
)
from rescue.errors import RescueError
from rescue.support.patterns import regex
from rescue.support.text import one_line, some

_RUN_ID = regex(r"wf_[\w-]+", re.ASCII)  # wf_1c9e02aa-4f1
_SECONDS_OF_ROUNDING = 1
_SHORTEST_AGENT_NAME = len("agent-a1b2c3")
_LONGEST_RUN_SECONDS = 8 * 86_400  # a weekly limit can pause one
_SCRIPT_COPY = regex(r".*-(wf_[\w-]+)\.js", re.ASCII)  # ship-wf_1c9e02aa-4f1.js


@dataclass
class RunFiles:
    """Paths are strings here, since making a Path of each would double the time to index a thousand runs."""

    id: str
    folders: list[str] = field(default_factory=list)  # each holds transcripts, and perhaps a journal
    records: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)  # main transcripts, which may be gone
    plain: bool = False  # a session's plain subagents, not a Workflow
    pack: Path | None = None  # the unpacked pack that holds it
    unpacked_for: str = ""  # and the folder that stands in for the one that it was launched from
    side_runs: list["RunFiles"] = field(default_factory=list)  # in which `rescue finish` took its agents on
    all_sessions: list[str] = field(default_factory=list, repr=False, compare=False)  # of every project folder

    def sessions_that_may_have_launched_it(self) -> list[str]:
        """Return the other recent sessions.

        A session that changes its folder, or is cleared, leaves its transcript apart from the run's files.
        """
        since = self.touched - _LONGEST_RUN_SECONDS
        return [session for session in self.all_sessions if session not in self.sessions and modified(session) >= since]

    @property
    def journals(self) -> list[Path]:
        paths = [Path(folder, JOURNAL) for folder in self.folders]
        return list(filter(os.path.exists, paths))

    @property
    def touched(self) -> float:
        """When its journal or record last changed, or failing those its folder or script."""
        journals = [f"{folder}/{JOURNAL}" for folder in self.folders]
        return _last_modified(journals + self.records) or _last_modified(self.folders + self.scripts)

    @property
    def last_activity(self) -> float:
        """Like `touched`, but a session's own turns count too."""
        return max(self.touched, _last_modified(self.sessions) if self.plain else 0.0)

    def transcripts_of(self, agent_id: str) -> list[Path]:
        paths = (Path(folder, f"agent-{agent_id}.jsonl") for folder in self.folders)
        return [path for path in paths if path.exists()]


def _is_only_staged(files: RunFiles) -> bool:
    """Return whether `rescue` staged the run and nobody launched it, as when the person declined the dialog."""
    if files.records or files.plain or not files.journals:
        return False
    try:
        with files.journals[0].open("rb") as journal:
            return STAGED.encode() in journal.readline() and all(STAGED.encode() in line for line in journal)
    except OSError:
        return False


def _last_modified(paths: list[str]) -> float:
    return max(map(modified, paths), default=0.0)


def modified(path: str | Path) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def project_name(folder: Path) -> str:
    """Return what Claude Code calls the project folder of sessions that start in `folder`."""
    # JavaScript replaces UTF-16 units, and an emoji is two.
    return re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", str(folder))


def is_agents_transcript(name: str) -> bool:
    is_a_compaction_summary = name.startswith("agent-acompact-")
    return name.startswith("agent-") and name.endswith(".jsonl") and not is_a_compaction_summary


class Archive:
    """Every run under one Claude Code configuration folder, indexed by name alone."""

    def __init__(
        self, config: Path | None = None, project_prefix: str = "", near: Path | None = None, alone: bool = False
    ) -> None:
        """Index the folder.

        Unless it is to be read `alone`, two more kinds of run count: those in packs that were unpacked for the folder
        `near`, by default this one, and those with which another account went on with one of its chains.
        """
        self.config = config or config_folder()
        self.runs: dict[str, RunFiles] = {}
        self._side_runs: dict[str, RunFiles] = {}
        self._project_prefix = project_prefix
        self.unreadable: list[str] = []
        self.sessions: list[str] = []  # every main transcript
        projects = f"{self.config}/projects"
        for project in self._list(projects):
            if project.startswith(project_prefix):
                self._add_project(f"{projects}/{project}")
        self.runs = {run_id: files for run_id, files in self.runs.items() if not _is_only_staged(files)}
        self._give_side_runs_to_their_owners()
        if alone:
            return
        if not config or near:
            self._add_packs_near((near or Path()).absolute())
        self._add_runs_of_other_accounts()

    def _add_packs_near(self, folder: Path) -> None:
        for launch_dir in dict.fromkeys([checkout_root(folder), folder]):
            for pack in sorted((launch_dir / PLANS).glob(f"[!.]*/{UNPACKED}")):
                self._add_pack(pack, launch_dir)

    def add_pack(self, pack: Path, launch_dir: Path) -> None:
        """Add the runs of an unpacked pack, wherever it lies."""
        self._add_pack(pack, launch_dir)
        self._add_runs_of_other_accounts()

    def _add_pack(self, pack: Path, launch_dir: Path) -> None:
        own, self.runs = self.runs, {}
        own_sessions = len(self.sessions)
        self._add_project(f"{pack}/{PACKED_SESSIONS}")
        del self.sessions[own_sessions:]  # a pack has only the lines of a session that launched the run
        for run_id, files in self.runs.items():
            files.pack = pack
            files.unpacked_for = str(launch_dir)
            files.all_sessions = []
            has_gone_on_here = run_id in own and own[run_id].touched > files.touched + _SECONDS_OF_ROUNDING
            if not has_gone_on_here:
                own[run_id] = files
        self.runs = own
        self._give_side_runs_to_their_owners()

    def _add_runs_of_other_accounts(self) -> None:
        from rescue.claude.accounts import shared_chains  # most hooks import this module, and index nothing

        own_config = os.path.realpath(self.config)
        others: dict[str, Archive] = {}
        for chain in shared_chains():
            if own_config not in chain.configs and self.runs.keys().isdisjoint(chain.run_ids):
                continue
            for config in chain.configs:
                if config != own_config and config not in others:
                    others[config] = Archive(Path(config), self._project_prefix, alone=True)
            self._add_chain(chain.run_ids, chain.at, [others[config] for config in chain.configs if config in others])

    def _add_chain(self, run_ids: list[str], remembered_at: float, others: list["Archive"]) -> None:
        """Add what other accounts hold of a chain: the runs that are remembered, and those that descend from them."""
        from rescue.claude.runs.read import parent_run_id  # slow to import, and few people have a second account

        members = list(run_ids)
        children: dict[str, list[str]] = {}
        for archive in (self, *others):
            for files in archive.runs.values():
                if files.id not in members and files.touched >= remembered_at - _SECONDS_OF_ROUNDING:
                    children.setdefault(parent_run_id(files), []).append(files.id)
        for run_id in members:  # the list grows, and so grandchildren are found too
            members += children.pop(run_id, [])

        for archive in others:
            for run_id in archive.runs.keys() & members:
                self.runs.setdefault(run_id, archive.runs[run_id])
            self._side_runs = archive._side_runs | self._side_runs
        self._give_side_runs_to_their_owners()

    def _give_side_runs_to_their_owners(self) -> None:
        for run_id in list(filter(owners_of_side_run, self.runs)):
            self._side_runs[run_id] = self.runs.pop(run_id)
        for side_run in self._side_runs.values():
            for owner_id in self.runs.keys() & owners_of_side_run(side_run.id):
                owner = self.runs[owner_id]
                owner.side_runs = [other for other in owner.side_runs if other.id != side_run.id]
                owner.side_runs.append(side_run)

    def _list(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:
            self.unreadable.append(folder)
            return []

    def _add_project(self, project: str) -> None:
        for name in self._list(project):
            if name.endswith(".jsonl"):
                self.sessions.append(f"{project}/{name}")
            else:
                self._add_session(f"{project}/{name}")

    def _add_session(self, session: str) -> None:
        # The start hook waits for this, and most sessions have neither folder.
        in_subagents = self._list(f"{session}/{SUBAGENTS}")
        in_workflows = self._list(f"{session}/{RECORDS}")
        if in_subagents:
            for name in filter(_RUN_ID.fullmatch, self._list(f"{session}/{RUN_FOLDERS}")):
                self._add_run(name, session).folders.append(f"{session}/{RUN_FOLDERS}/{name}")
        for name in in_workflows:
            run_id = name.removesuffix(".json")
            if name.endswith(".json") and _RUN_ID.fullmatch(run_id):
                self._add_run(run_id, session).records.append(f"{session}/{RECORDS}/{name}")
        if in_workflows:
            for name in self._list(f"{session}/{SCRIPT_COPIES}"):
                if found := _SCRIPT_COPY.fullmatch(name):
                    self._add_run(found[1], session).scripts.append(f"{session}/{SCRIPT_COPIES}/{name}")
        if any(map(is_agents_transcript, in_subagents)):
            files = self._add_run(os.path.basename(session), session)
            files.folders.append(f"{session}/{SUBAGENTS}")
            files.plain = True

    def _add_run(self, run_id: str, session: str) -> RunFiles:
        """Note that `session` holds a part of this run, and return all that is known of its files."""
        files = self.runs.setdefault(run_id, RunFiles(run_id, all_sessions=self.sessions))
        main_transcript = f"{session}.jsonl"
        if main_transcript not in files.sessions:
            files.sessions.append(main_transcript)
        return files

    def with_whole_sessions(self) -> list[RunFiles]:
        """Return every run, and every session that has started no subagent."""
        return [*self.runs.values(), *self._sessions_alone().values()]

    def _sessions_alone(self) -> dict[str, RunFiles]:
        paths = {os.path.basename(path).removesuffix(".jsonl"): path for path in self.sessions}
        alone = [name for name in paths if name not in self.runs and not name.startswith("agent-")]
        return {name: RunFiles(name, sessions=[paths[name]], plain=True) for name in alone}

    def newest_first(self) -> list[RunFiles]:
        return sorted(self.runs.values(), key=lambda files: files.touched, reverse=True)

    def require_runs(self) -> None:
        if not self.runs:
            raise RescueError(
                f"There are no runs under {self.config}.\n"
                "If Claude Code keeps its files elsewhere, set CLAUDE_CONFIG_DIR. To try rescue, run: rescue demo"
            )

    def by_prefix(self, prefix: str) -> RunFiles:
        if prefix in self.runs:
            return self.runs[prefix]
        found = self._named_by(prefix) if prefix else []
        if not found:
            self.require_runs()
        if len(found) > 1:
            raise RescueError(
                f"{one_line(prefix)} fits {len(found)} runs: {some(files.id for files in found)}.\nGive more of the id."
            )
        if not found:
            raise RescueError(
                f"No run under {self.config} has an id that starts with {one_line(prefix)}.\n"
                "See them with `rescue list --all`. For a run of another account, give the path of the run's folder."
            )
        return self.runs.setdefault(found[0].id, found[0])

    def _named_by(self, prefix: str) -> list[RunFiles]:
        """Return the runs whose id starts so, or failing that the sessions, or the runs of such an agent."""
        runs = [files for run_id, files in self.runs.items() if run_id.startswith((prefix, f"wf_{prefix}"))]
        if runs:
            return runs
        sessions = [files for session, files in self._sessions_alone().items() if session.startswith(prefix)]
        transcript = f"agent-{prefix.removeprefix('agent-')}"
        if sessions or len(transcript) < _SHORTEST_AGENT_NAME:
            return sessions
        return [files for files in self.runs.values() if _has_a_file_that_starts(transcript, files)]


def _has_a_file_that_starts(start: str, files: RunFiles) -> bool:
    return any(name.startswith(start) for folder in files.folders for name in names_in(folder))


def find(reference: str, config: Path | None = None, near: Path | None = None) -> tuple[Archive, RunFiles]:
    """Resolve an id, a unique prefix, or the path of a run's folder, journal or record."""
    path = Path(os.path.abspath(os.path.expanduser(reference)))
    if os.sep not in reference and "/" not in reference:
        archive = Archive(config, near=near)
        names_a_file = reference != "" and os.path.exists(path)
        if reference in archive.runs or not names_a_file:
            return archive, archive.by_prefix(reference)
    if not os.path.exists(path):
        raise RescueError(f"{one_line(reference)} does not exist.\nGive a run's id, its folder or its journal.jsonl.")
    if path.is_file() and path.suffix not in (".jsonl", ".json", ".js"):
        raise RescueError(
            f"{one_line(reference)} is no journal, record or transcript.\n"
            "If it is a pack, unpack it with `rescue plan`, and then give the run's id."
        )
    archived = _archived_run_at(path)
    if archived:
        return archived

    archive = Archive(config)
    if path.suffix == ".jsonl" and path.name != JOURNAL and not path.name.startswith("agent-"):
        files = RunFiles(re.sub(r"[^\w-]", "_", path.stem, flags=re.ASCII), sessions=[str(path)], plain=True)
    else:
        files = _loose_run(path if path.is_dir() else path.parent)
    archive.runs[files.id] = files
    return archive, files


def _archived_run_at(path: Path) -> tuple[Archive, RunFiles] | None:
    """Return the run that `path` is part of, if it lies in a configuration folder, be that the user's or a copy."""
    for parent in path.parents:
        if parent.name != "projects":
            continue
        archive = Archive(parent.parent)
        for run_id in (path.stem, path.parent.name):
            if run_id in archive.runs:
                return archive, archive.runs[run_id]
        if path in map(Path, archive.sessions):
            return archive, archive.by_prefix(path.stem)
    return None


def _loose_run(folder: Path) -> RunFiles:
    """Return a run folder that was copied out of its session, perhaps with its record and script in it or beside it."""
    if not any(name == JOURNAL or name.startswith("agent-") for name in names_in(folder)):
        raise RescueError(
            f"{folder} holds no journal.jsonl and no agent transcript.\n"
            "A run's folder is <session>/subagents/workflows/wf_…; `rescue list --all` shows the ids."
        )
    run_id = re.sub(r"[^\w-]", "_", folder.name, flags=re.ASCII)
    files = RunFiles(run_id, folders=[str(folder)])
    session = folder.parent.parent.parent  # if the whole of <session>/subagents/workflows/<run> was copied
    for place in (folder, folder.parent, session / RECORDS):
        files.records += map(str, place.glob(f"{run_id}.json"))
        files.scripts += map(str, place.glob(f"*{run_id}.js"))
        files.scripts += map(str, place.glob(f"scripts/*{run_id}.js"))
    return files
