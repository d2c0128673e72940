"""A world that needs no POSIX shell, since Wine has none."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drill.night import Night

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


class WindowsWorld:
    def __init__(self, root):
        self.root, self.repo, self.config = root, root / "my widgets", root / "claude"
        for folder in ("home", "tmp", "claude", "my widgets"):
            (root / folder).mkdir(parents=True)
        (root / "home/.gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n[core]\nautocrlf = true\n")
        system, python = Path(os.environ["SYSTEMROOT"]), Path(sys.executable).parent
        path = [Path(shutil.which("git")).parent, python, python / "Library/bin", system / "system32"]
        self.env = {
            **dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(root / "home")),
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(root / "tmp")),
            **{name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT", "COMPUTERNAME")},
            "CLAUDE_CONFIG_DIR": str(self.config),
            "PATH": os.pathsep.join(map(str, path)),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        (self.repo / "README.md").write_text("# Widgets\n")
        for words in ("init -qb main", "add .", "commit -qm first"):
            self.git(*words.split())

    def git(self, *words, cwd=None):
        return subprocess.check_output([shutil.which("git"), *words], cwd=cwd or self.repo, env=self.env, text=True)

    def rescue(self, *words, status=0, env=None, cwd=None, stdin=""):
        command = [sys.executable, "-m", "rescue", *map(str, words)]
        options = {"capture_output": True, "encoding": "utf-8", "timeout": 600, "input": stdin}
        done = subprocess.run(command, cwd=cwd or self.repo, env=env or self.env, **options)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr + done.stdout
        return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr


@pytest.fixture
def world(tmp_path):
    return WindowsWorld(tmp_path.resolve() / "w")


@pytest.fixture
def night(world):
    night = Night(world)
    yield night
    night.close()
