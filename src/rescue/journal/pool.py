"""Read a large run's transcripts on several cores.

The workers are plain subprocesses. multiprocessing would either fork a process that has threads, or import the
caller's main module again.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import msgspec

from rescue.journal.transcript import Transcript, read_transcript

BYTES_FOR_A_WORKER = 40 * 2**20  # less than this is read sooner than a process starts
_MAX_PROCESSES = 6

Progress = Callable[[int, int], None]


def read_transcripts(paths: Mapping[str, list[str]], progress: Progress | None) -> dict[str, Transcript]:
    """By agent id. Whatever a worker fails to deliver is read here."""
    total = sum(os.path.getsize(path) for group in paths.values() for path in group if os.path.isfile(path))
    processes = max(min(os.cpu_count() or 1, _MAX_PROCESSES, total // BYTES_FOR_A_WORKER), 1)
    # This process reads on while the others start and hand back, so it takes that much more.
    ids, head_start = list(paths), len(paths) * BYTES_FOR_A_WORKER * 2 // max(total, 1)
    ours, *shares = (ids[head_start + start :: processes] for start in range(processes))
    ours += ids[:head_start]
    read: dict[str, Transcript] = {}
    with ExitStack() as stack:
        workers = [_start({it: paths[it] for it in share}, stack) for share in shares if share]
        for done, agent_id in enumerate(ours):
            if progress:
                progress(done * len(paths) // len(ours), len(paths))
            read[agent_id] = _read(paths[agent_id])
        for worker, answers in filter(None, workers):
            worker.wait()
            answers.seek(0)
            for line in answers:
                with suppress(msgspec.DecodeError):
                    agent_id, read[agent_id] = msgspec.json.decode(line, type=tuple[str, Transcript])
    return {agent_id: read.get(agent_id) or _read(group) for agent_id, group in paths.items()}


def _read(paths: list[str]) -> Transcript:
    return read_transcript(list(map(Path, paths)))


def _start(share: dict[str, list[str]], stack: ExitStack) -> "tuple[subprocess.Popen[bytes], IO[bytes]] | None":
    """Through nameless files, so that neither side waits for the other to empty a pipe."""
    with suppress(OSError), tempfile.TemporaryFile() as question:
        question.write(json.dumps(share).encode())
        question.seek(0)
        answers = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = [sys.executable, "-P", "-m", __name__]
        worker = stack.enter_context(
            subprocess.Popen(command, stdin=question, stdout=answers, stderr=subprocess.DEVNULL)
        )
        stack.callback(worker.kill)
        return worker, answers
    return None


if __name__ == "__main__":
    gc.disable()
    for agent_id, group in json.load(sys.stdin).items():
        with suppress(UnicodeEncodeError):  # a lone surrogate
            sys.stdout.buffer.write(msgspec.json.encode((agent_id, _read(group))) + b"\n")
