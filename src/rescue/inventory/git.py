"""Run git so that it writes nothing, runs no hook, asks nothing, and cannot mistake one checkout for another."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from rescue.errors import GitFailed, RescueError
from rescue.support.subprocesses import output_within
from rescue.support.system import IS_WINDOWS, detached

# With these, git runs no hook or monitor, and leaves the index and the object store as they are.
_SETTINGS = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.longpaths=true",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "diff.autoRefreshIndex=false",
    "gc.auto=0",
)
# These would point git at another repository, or change how it reads a path or writes a patch.
_INHERITED = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
)
_IN_ENGLISH = {"LANGUAGE": "C", "LC_ALL": "C"}
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "true",
    "SSH_ASKPASS_REQUIRE": "never",
}
# In a partial clone, almost any command would fetch the objects that it lacks.
_NO_NETWORK = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
LOCAL_SECONDS = 300
_STARTING = threading.Lock()


def require_git() -> None:
    if not shutil.which("git"):
        raise RescueError(
            "git is not on PATH, and rescue needs it to see what the run left.\nInstall git and try again."
        )


@contextmanager
def _without_inherited_variables() -> Iterator[None]:
    """Hide the variables that would lead git to another repository.

    GitPython can only add to the environment. It is not safe in threads either, so they take turns.
    """
    with _STARTING:
        removed = {name: os.environ.pop(name) for name in _INHERITED if name in os.environ}
        try:
            yield
        finally:
            os.environ.update(removed)


def revisions(tips: Iterable[str], excluded: Iterable[str] = ()) -> bytes:
    """Return the input for --stdin that selects what `tips` lead to and `excluded` do not."""
    return "".join(f"{line}\n" for line in [*tips, *(f"^{commit}" for commit in excluded)]).encode()


def nul_terminated(entries: Iterable[str]) -> bytes:
    """Return the input for a command that was given -z."""
    return b"".join(os.fsencode(entry) + b"\0" for entry in entries)


def in_records(fields: list[str], size: int) -> list[list[str]]:
    """Split fields into records. With -z, git marks where a field ends but not where a record of `size` fields does."""
    return [fields[start : start + size] for start in range(0, len(fields), size)]


class Git(Struct, frozen=True):
    folder: Path
    git_dir: Path | None = None  # with this, git never searches upwards for a repository
    env: Mapping[str, str] = {}

    def run(self, *args: str | Path, stdin: bytes = b"", seconds: float = LOCAL_SECONDS, online: bool = False) -> bytes:
        from git.cmd import Git as GitPython  # slow to import, and many commands need no git

        env = _IN_ENGLISH | _NO_PROMPTS | ({} if online else _NO_NETWORK) | dict(self.env)
        no_terminal = {} if IS_WINDOWS else detached()  # for ssh to ask on; on Windows GitPython sees to that
        with _without_inherited_variables():
            # The current folder may be gone. The handle is kept, since it ends its process when it is dropped.
            handle = GitPython(os.path.abspath(os.sep)).execute(
                self._command_line(args), istream=subprocess.PIPE, as_process=True, env=env, **no_terminal
            )
        process = handle.proc
        try:
            output, errors = output_within(seconds, process, stdin)
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git {args[0]} gave no answer in {seconds:.0f} s") from None
        if process.returncode:
            raise GitFailed(_line_to_show(errors))
        return output

    def text(self, *args: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).removesuffix("\n")

    def maybe(self, *args: str | Path, stdin: bytes = b"") -> str:
        """Return the output, or nothing where failing is an answer."""
        try:
            return self.text(*args, stdin=stdin)
        except GitFailed:
            return ""

    def fields(self, *args: str | Path, stdin: bytes = b"") -> list[str]:
        """Return output in which each field ends with NUL."""
        *fields, _after_the_last = self.text(*args, stdin=stdin).split("\0")
        return fields

    def pairs(self, *args: str | Path, stdin: bytes = b"") -> list[tuple[str, str]]:
        """Return each line of the output, split at its first space. There are none if git fails."""
        return [line.partition(" ")[::2] for line in self.maybe(*args, stdin=stdin).split("\n") if line]

    def file_in(self, commit: str, path: str) -> bytes | None:
        try:
            return self.run("cat-file", "blob", f"{commit}:{path}")
        except GitFailed:
            return None

    def files_changed(self, old: str, new: str, *options: str) -> list[str]:
        return self.fields("diff-tree", "-r", "-z", "--name-only", *options, old, new)

    def existing_commits(self, names: list[str]) -> dict[str, str]:
        """Return the full id of each name that is a commit here."""
        if not names:
            return {}
        questions = "".join(name + "^{commit}\n" for name in names).encode()
        answers = self.text("cat-file", "--batch-check=%(objectname)", stdin=questions).split("\n")
        # One with a space is "NAME missing" or "NAME ambiguous".
        return {name: answer for name, answer in zip(names, answers, strict=False) if " " not in answer}

    def commits_leading_to(self, tips: Iterable[str], excluded: Iterable[str]) -> tuple[str, ...]:
        """Return the history of `tips`, without that of `excluded`."""
        return tuple(self.text("rev-list", "--stdin", stdin=revisions(tips, excluded)).split())

    def files_changed_since_fork(self, tip: str, other: str) -> list[str]:
        """Return the files that `tip` has changed since its history parted from that of `other`."""
        fork = self.maybe("merge-base", other, tip)
        if not fork:
            return []
        return self.files_changed(fork, tip)

    def _command_line(self, args: Iterable[str | Path]) -> list[str]:
        command = ["git", "--no-optional-locks", "-C", os.path.abspath(self.folder)]
        for setting in _SETTINGS:
            command += ["-c", setting]
        if self.git_dir:
            command += [f"--git-dir={self.git_dir}", "--work-tree=."]
        return [*command, *map(str, args)]


def _line_to_show(errors: bytes) -> str:
    """Return the line of git's complaint that tells a person most. Nothing is decided by it."""
    lines = errors.decode("utf-8", "replace").strip().splitlines()
    return next((line for line in lines if line.startswith("fatal")), lines[-1] if lines else "git failed")
