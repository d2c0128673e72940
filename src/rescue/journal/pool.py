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
from typing import IO, NamedTuple

import msgspec

from rescue.journal.transcript import Transcript, read_transcript

BYTES_FOR_A_WORKER = 40 * 2**20  # less than this is read sooner than a process starts
_MAX_PROCESSES = 6

Progress = Callable[[int, int], None]


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    answers: IO[bytes]  # a line of JSON for each transcript


def read_transcripts(paths: Mapping[str, list[str]], progress: Progress | None) -> dict[str, Transcript]:
    """The transcripts, by agent id. Whatever a worker fails to deliver is read here."""
    own_share, worker_shares = _share_out(paths)
    transcripts: dict[str, Transcript] = {}
    with ExitStack() as stack:
        workers = []
        for share in worker_shares:
            with suppress(OSError):
                workers.append(_start_worker({agent_id: paths[agent_id] for agent_id in share}, stack))
        for done, agent_id in enumerate(own_share):
            if progress:
                progress(done * len(paths) // len(own_share), len(paths))
            transcripts[agent_id] = _read(paths[agent_id])
        for worker in workers:
            transcripts.update(_collect(worker))
    return {agent_id: transcripts.get(agent_id) or _read(paths[agent_id]) for agent_id in paths}


def _share_out(paths: Mapping[str, list[str]]) -> tuple[list[str], list[list[str]]]:
    """The ids of the agents that this process reads, and those that each worker reads."""
    total_bytes = _total_bytes(paths)
    processes = min(os.cpu_count() or 1, _MAX_PROCESSES, total_bytes // BYTES_FOR_A_WORKER)
    processes = max(processes, 1)
    # This process reads on while the others start and hand back, so it takes that much more.
    head_start = len(paths) * BYTES_FOR_A_WORKER * 2 // max(total_bytes, 1)

    agent_ids = list(paths)
    dealt = agent_ids[head_start:]
    shares = [dealt[first::processes] for first in range(processes)]
    own_share = shares[0] + agent_ids[:head_start]
    worker_shares = [share for share in shares[1:] if share]
    return own_share, worker_shares


def _total_bytes(paths: Mapping[str, list[str]]) -> int:
    total = 0
    for paths_of_agent in paths.values():
        total += sum(os.path.getsize(path) for path in paths_of_agent if os.path.isfile(path))
    return total


def _read(paths: list[str]) -> Transcript:
    return read_transcript([Path(path) for path in paths])


def _start_worker(share: dict[str, list[str]], stack: ExitStack) -> _Worker:
    """A worker talks through nameless files, so that neither side waits for the other to empty a pipe."""
    with tempfile.TemporaryFile() as question:
        question.write(json.dumps(share).encode())
        question.seek(0)
        answers = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=question, stdout=answers, stderr=subprocess.DEVNULL)
        stack.enter_context(process)
        stack.callback(process.kill)
        return _Worker(process, answers)


def _collect(worker: _Worker) -> dict[str, Transcript]:
    worker.process.wait()
    worker.answers.seek(0)
    transcripts = {}
    for line in worker.answers:
        with suppress(msgspec.DecodeError):
            agent_id, transcript = msgspec.json.decode(line, type=tuple[str, Transcript])
            transcripts[agent_id] = transcript
    return transcripts


def _work() -> None:
    gc.disable()
    for agent_id, paths in json.load(sys.stdin).items():
        with suppress(UnicodeEncodeError):  # a lone surrogate
            sys.stdout.buffer.write(msgspec.json.encode((agent_id, _read(paths))) + b"\n")


if __name__ == "__main__":
    _work()
