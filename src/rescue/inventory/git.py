"""Run git so that it writes nothing, runs no hook, asks nothing, and cannot mistake one checkout for another."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from rescue.errors import RescueError
from rescue.subprocesses import output_within

_SETTINGS = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "diff.autoRefreshIndex=false",
    "gc.auto=0",
)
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
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "GIT_ASKPASS": "true", "SSH_ASKPASS_REQUIRE": "never"}
LOCAL_SECONDS = 300


class GitFailed(Exception):
    pass


def require_git() -> None:
    if not shutil.which("git"):
        raise RescueError(
            "git is not on PATH, and rescue needs it to see what the run left.\nInstall git and try again."
        )


def revisions(tips: Iterable[str], excluded: Iterable[str]) -> bytes:
    """For --stdin: what `tips` lead to and `excluded` do not."""
    return "".join([*(f"{it}\n" for it in tips), *(f"^{it}\n" for it in excluded)]).encode()


@dataclass(frozen=True)
class Git:
    folder: Path
    git_dir: Path | None = None  # with this, git never searches upwards for a repository
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self, *args: str | Path, stdin: bytes = b"", seconds: float = LOCAL_SECONDS) -> bytes:
        from git.cmd import Git as Command  # slow to import, and it fails without git

        # GitPython can add to the environment but not take from it.
        unset = [word for name in _INHERITED if name in os.environ and name not in self.env for word in ("-u", name)]
        command = [*(["env", *unset] if unset else []), "git", "--no-optional-locks", "-C", str(self.folder)]
        command += [word for setting in _SETTINGS for word in ("-c", setting)]
        command += [f"--git-dir={self.git_dir}", "--work-tree=."] if self.git_dir else []
        # In a session of its own, ssh has no terminal to ask on.
        running = Command("/").execute(
            [*command, *map(str, args)],
            istream=subprocess.PIPE,
            as_process=True,
            env=_QUIET | dict(self.env),
            start_new_session=True,
        )
        process = cast("subprocess.Popen[bytes]", running.proc)
        try:
            output, errors = output_within(seconds, process, stdin)
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git {args[0]} gave no answer in {seconds:.0f} s") from None
        if process.returncode:
            said = errors.decode("utf-8", "replace").strip().splitlines()
            raise GitFailed(
                next((line for line in said if line.startswith("fatal")), said[-1] if said else "git failed")
            )
        return output

    def text(self, *args: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).removesuffix("\n")

    def maybe(self, *args: str | Path) -> str:
        """The output, or nothing where failing is an answer."""
        try:
            return self.text(*args)
        except GitFailed:
            return ""

    def fields(self, *args: str | Path) -> list[str]:
        """Output that is separated by NUL."""
        return self.text(*args).split("\0")[:-1]

    def existing_commits(self, names: list[str]) -> dict[str, str]:
        """The full id of each name that is a commit here."""
        asked = "".join(f"{name}^{{commit}}\n" for name in names).encode()
        answers = self.text("cat-file", "--batch-check=%(objectname)", stdin=asked).split("\n") if names else []
        return {name: answer for name, answer in zip(names, answers, strict=False) if " " not in answer}
