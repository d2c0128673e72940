"""Read a large run's transcripts on several cores.

Workers read from the front of the list and this process from the back, until they meet. So nobody waits, and whatever
a worker fails to deliver is read here.

The workers are plain subprocesses. multiprocessing would either fork a process that has threads, or import the
caller's main module again.
"""

import gc
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec.structs import force_setattr

from rescue.claude.transcripts.model import Transcript
from rescue.claude.transcripts.reader import read_transcript

BYTES_FOR_A_WORKER = 40 * 2**20  # less than this is read sooner than a process starts
_MAX_PROCESSES = 6

Progress = Callable[[int, int], None]

_decode_answer = msgspec.json.Decoder(tuple[str, Transcript]).decode


def read_transcripts(paths: Mapping[str, list[str]], progress: Progress | None) -> dict[str, Transcript]:
    """Return the transcripts, by agent id."""
    transcripts: dict[str, Transcript] = {}
    with ExitStack() as stack:
        workers = []
        for share in _shares_of_workers(paths):
            with suppress(OSError):
                workers.append(_Worker(share, stack))
        for agent_id in reversed(list(paths)):
            if agent_id in transcripts:
                continue
            if progress:
                progress(len(transcripts), len(paths))
            transcripts[agent_id] = read_transcript(paths[agent_id])
            for worker in workers:
                transcripts.update(worker.new_answers())
    return transcripts


def _shares_of_workers(paths: Mapping[str, list[str]]) -> list[dict[str, list[str]]]:
    files = [path for paths_of_agent in paths.values() for path in paths_of_agent]
    total_bytes = sum(os.path.getsize(path) for path in files if os.path.isfile(path))
    workers = min(os.cpu_count() or 1, _MAX_PROCESSES, len(paths), total_bytes // BYTES_FOR_A_WORKER) - 1
    return [dict(list(paths.items())[first::workers]) for first in range(workers)]


class _Worker:
    """A worker talks through files, so that neither side waits for the other to empty a pipe."""

    def __init__(self, share: dict[str, list[str]], stack: ExitStack) -> None:
        self._answers = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "answers")
        self._bytes_taken = 0
        with tempfile.TemporaryFile() as question, self._answers.open("wb") as answers:
            question.write(json.dumps(share).encode())
            question.seek(0)
            command = [sys.executable, "-P", "-m", __name__]
            process = subprocess.Popen(command, stdin=question, stdout=answers, stderr=subprocess.DEVNULL)
        stack.enter_context(process)
        stack.callback(process.kill)

    def new_answers(self) -> Iterator[tuple[str, Transcript]]:
        with self._answers.open("rb") as answers:
            answers.seek(self._bytes_taken)
            arrived = answers.read()
        for line in io.BytesIO(arrived):
            if not line.endswith(b"\n"):  # the rest is still to come
                return
            self._bytes_taken += len(line)
            with suppress(msgspec.DecodeError):
                agent_id, transcript = _decode_answer(line)
                for call in transcript.tools:  # decoding gave each its own copy of the same long path
                    force_setattr(call, "file", sys.intern(call.file))
                yield agent_id, transcript


def _work() -> None:
    gc.disable()
    for agent_id, paths in json.load(sys.stdin).items():
        with suppress(UnicodeEncodeError):  # a lone surrogate
            sys.stdout.buffer.write(msgspec.json.encode((agent_id, read_transcript(paths))) + b"\n")


if __name__ == "__main__":
    _work()
