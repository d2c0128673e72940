"""Which of Claude Code's files tell of a run, and where each goes in a pack."""

import os
from collections.abc import Iterator
from pathlib import Path

from rescue.claude.launch.headless import OUTPUT, START, TRANSCRIPT
from rescue.claude.locate import RunFiles
from rescue.claude.paths import CLAUDE_FOLDER, PACKED_SESSIONS, REVIVED, SCRIPT_COPIES, plan_folder
from rescue.claude.runs.launches import lines_about
from rescue.claude.runs.revivals import forks_of
from rescue.journal.model import Run

Member = tuple[str, Path | bytes]  # its name in the pack, and a file or the content


def evidence_of(files: RunFiles, run: Run, launch_dir: Path) -> Iterator[Member]:
    """Yield the files of a run, of its side runs, and of the forked sessions in which its agents went on."""
    yield from _own_files(files, run)
    for side_files, side_run in zip(files.side_runs, run.side_runs, strict=False):
        yield from _own_files(side_files, side_run)
    for fork in forks_of(run.id, [files.pack or "", launch_dir]):
        packed = plan_folder("", run.id) / REVIVED / fork.folder.name
        for name, path in (START, fork.folder / START), (OUTPUT, fork.folder / OUTPUT), (TRANSCRIPT, fork.transcript):
            if path and path.exists():
                yield (packed / name).as_posix(), path


def _own_files(files: RunFiles, run: Run) -> Iterator[Member]:
    paths = list(map(Path, files.records))
    for folder in files.folders:
        paths += filter(Path.is_file, sorted(Path(folder).iterdir()))

    for main_transcript in files.sessions:
        session = Path(main_transcript.removesuffix(".jsonl"))
        packed = f"{PACKED_SESSIONS}/{session.name}"
        for path in paths:
            if path.is_relative_to(session):
                yield f"{packed}/{path.relative_to(session)}", path
        # Of the person's own conversation, only the lines that launched this run or told of its end
        if os.path.exists(main_transcript) and not files.plain:
            lines = lines_about(Path(main_transcript), run.id)
            yield f"{packed}.jsonl", b"".join(line.rstrip(b"\n") + b"\n" for line in lines)
        if run.script:
            script = run.script.text.encode("utf-8", "backslashreplace")
            yield f"{packed}/{SCRIPT_COPIES}/script-{run.id}.js", script


def keep_forks_inside(unpacked: Path) -> None:
    """Give each forked session a transcript, or that would be looked for in a folder which the pack names."""
    for start in unpacked.glob(f"{CLAUDE_FOLDER}/**/{START}"):
        start.with_name(TRANSCRIPT).touch()
