"""Where the files of each run lie. One run can span sessions and project folders."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from rescue.errors import RescueError
from rescue.text import one_line, some

_RUN_ID = re.compile(r"wf_[\w-]+", re.ASCII)
_SCRIPT_COPY = re.compile(r".*-(wf_[\w-]+)\.js", re.ASCII)


@dataclass
class RunFiles:
    """Paths are strings here, since making a Path of each would double the time to index a thousand runs."""

    id: str
    folders: list[str] = field(default_factory=list)  # each holds transcripts, and perhaps a journal
    records: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)  # main transcripts, which may be gone
    plain: bool = False  # a session's plain subagents, not a Workflow

    @property
    def journals(self) -> list[Path]:
        return [Path(path) for folder in self.folders if os.path.exists(path := f"{folder}/journal.jsonl")]

    @property
    def touched(self) -> float:
        journals = (f"{folder}/journal.jsonl" for folder in self.folders)
        newest = max(map(modified, (*journals, *self.records)), default=0.0)
        return newest or max(map(modified, self.folders + self.scripts), default=0.0)


def modified(path: str | Path) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def project_name(folder: Path) -> str:
    """What Claude Code calls the project folder of sessions that start in `folder`."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


def names_in(folder: str | Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


class Archive:
    """Every run under one Claude Code configuration folder, indexed by name alone."""

    def __init__(self, config: Path | None = None, project_prefix: str = "") -> None:
        self.config = config or config_folder()
        self.runs: dict[str, RunFiles] = {}
        self.unreadable: list[str] = []
        projects = f"{self.config}/projects"
        for project in self._list(projects):
            for session in self._list(f"{projects}/{project}") if project.startswith(project_prefix) else ():
                if not session.endswith(".jsonl"):
                    self._add_session(f"{projects}/{project}/{session}")

    def _list(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:
            self.unreadable.append(folder)
            return []

    def _add_session(self, session: str) -> None:
        def files_of(run_id: str) -> RunFiles:
            files = self.runs.setdefault(run_id, RunFiles(run_id))
            if (main := f"{session}.jsonl") not in files.sessions:
                files.sessions.append(main)
            return files

        for name in self._list(f"{session}/subagents/workflows"):
            if _RUN_ID.fullmatch(name):
                files_of(name).folders.append(f"{session}/subagents/workflows/{name}")
        for name in self._list(f"{session}/workflows"):
            if name.endswith(".json") and _RUN_ID.fullmatch(name[:-5]):
                files_of(name[:-5]).records.append(f"{session}/workflows/{name}")
        for name in self._list(f"{session}/workflows/scripts"):
            if found := _SCRIPT_COPY.fullmatch(name):
                files_of(found[1]).scripts.append(f"{session}/workflows/scripts/{name}")
        if any(name.startswith("agent-") for name in self._list(f"{session}/subagents")):
            files = files_of(os.path.basename(session))
            files.folders.append(f"{session}/subagents")
            files.plain = True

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
        self.require_runs()
        found = [files for name, files in self.runs.items() if prefix and name.startswith((prefix, f"wf_{prefix}"))]
        if len(found) > 1:
            raise RescueError(
                f"{one_line(prefix)} fits {len(found)} runs: {some(files.id for files in found)}.\nGive more of the id."
            )
        if not found:
            raise RescueError(
                f"No run under {self.config} has an id that starts with {one_line(prefix)}.\n"
                "See them with `rescue list --all`, or give the path of the run's folder."
            )
        return found[0]


def find(reference: str, config: Path | None = None) -> tuple[Archive, RunFiles]:
    """Resolve an id, a unique prefix, or the path of a run's folder, journal or record."""
    path = Path(os.path.abspath(os.path.expanduser(reference)))
    if os.sep not in reference:
        archive = Archive(config)
        if reference in archive.runs or not (reference and os.path.exists(path)):
            return archive, archive.by_prefix(reference)
    if not os.path.exists(path):
        raise RescueError(f"{one_line(reference)} does not exist.\nGive a run's id, its folder or its journal.jsonl.")
    names = [path.stem, path.parent.name]
    for projects in path.parents:
        if projects.name == "projects":
            archive = Archive(projects.parent)
            for name in names:
                if name in archive.runs:
                    return archive, archive.runs[name]
    archive, files = Archive(config), _loose_run(path if path.is_dir() else path.parent)
    archive.runs[files.id] = files
    return archive, files


def _loose_run(folder: Path) -> RunFiles:
    """A run folder that was copied out of its session, perhaps with its record and script in it or beside it."""
    if not any(name == "journal.jsonl" or name.startswith("agent-") for name in names_in(folder)):
        raise RescueError(
            f"{folder} holds no journal.jsonl and no agent transcript.\n"
            "A run's folder is <session>/subagents/workflows/wf_…; `rescue list --all` shows the ids."
        )
    files = RunFiles(re.sub(r"[^\w-]", "_", folder.name, flags=re.ASCII), [str(folder)])
    for place in (folder, folder.parent, folder.parent.parent.parent / "workflows"):
        files.records += map(str, place.glob(f"{files.id}.json"))
        files.scripts += map(str, (*place.glob(f"*{files.id}.js"), *place.glob(f"scripts/*{files.id}.js")))
    return files
