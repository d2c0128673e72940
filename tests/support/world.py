"""A scratch home, a repository with its origin, and the ways to run things there."""

import json
import os
import stat
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import psutil
from click.testing import CliRunner

from rescue.cli.main import cli
from tests.support import github

PROJECT = Path(__file__).parents[2]
RECIPES = PROJECT / "fixtures/repos"
RESCUE = str(Path(sys.executable).with_name("rescue"))
NO_BUS = dict.fromkeys(("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), "unix:path=/nonexistent")
_END_OF_CALL = "(end of call)"


class World:
    def __init__(self, root, recipe=RECIPES / "base.sh", checkout="repo"):
        self.root, self.repo = root, root / checkout
        self.config = root / "claude"
        self._github = None
        for folder in ("home", "bin", "tmp", "claude"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        (root / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        for name in ("caffeinate", "systemd-inhibit"):  # the real ones would keep this machine awake
            self.add_program(name, f"#!/bin/sh\necho $$ >'{root}/kept-awake'\nexec cat\n")
        for name in ("notify-send", "osascript"):  # and these would reach its desktop
            self.add_program(name, f"#!/bin/sh\nprintf '%s\\0' \"$@\" '{_END_OF_CALL}' >>'{root}/notifications'\n")
        git = Path(subprocess.getoutput("command -v git")).parent
        # Built from nothing: `rescue` is not on this PATH, and neither are the machine's settings or tokens.
        self.env = {
            "HOME": str(root / "home"),
            "CLAUDE_CONFIG_DIR": str(self.config),
            "PATH": f"{root / 'bin'}:{git}:/usr/bin:/bin",
            "TMPDIR": str(root / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            **NO_BUS,
        }
        if recipe:
            self.sh(recipe.read_text(), root)

    def add_program(self, name, text):
        """Put a program on this world's PATH."""
        path = self.root / "bin" / name
        path.write_text(text)
        path.chmod(0o755)
        return path

    def log_in(self):
        """Store a made-up login, which the guard needs."""
        login = {"accessToken": "made-up", "expiresAt": 4e12, "scopes": ["user:inference"], "subscriptionType": "max"}
        (self.config / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))

    @property
    def notifications(self):
        """The arguments of each call of the desktop's notifier. The last two are its title and its message."""
        log = self.root / "notifications"
        calls = log.read_text().split(f"\0{_END_OF_CALL}\0") if log.exists() else []
        return [call.split("\0") for call in calls if call]

    @property
    def github(self):
        if not self._github:
            self._github = github.GitHub()
            self.env |= {"GITHUB_API_URL": self._github.url, "GH_REPO": github.REPOSITORY, "GH_TOKEN": github.TOKEN}
            self.add_program("gh", github.GH.format(python=sys.executable, url=self._github.url))
        return self._github

    def close(self):
        self.end_processes()
        if self._github:
            self._github.close()

    def processes(self):
        """Return what was started in this world and still runs, even if it has left its parent."""
        this_test, found = psutil.Process(), []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process == this_test or process.create_time() < this_test.create_time():
                    continue
                if process.environ().get("HOME") == self.env["HOME"]:
                    found.append(process)
        return found

    def end_processes(self, patience=30):
        """End guards, background sessions and their service. One of them can start another meanwhile."""
        deadline = time.monotonic() + patience
        while processes := self.processes():
            assert time.monotonic() < deadline, processes
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.05)

    def try_sh(self, script, cwd=None):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        return subprocess.run(["/bin/sh", "-c", script], cwd=cwd or self.repo, env=self.env, **options)

    def sh(self, script, cwd=None):
        done = self.try_sh("set -e\n" + script, cwd)
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout.strip()

    def rescue(self, *words, status=0, cwd=None, stdin=None):
        """In this process, which is quicker. An exception that is not turned into a message fails the test."""
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            chdir(cwd or (self.repo if self.repo.exists() else self.root)),
        ):
            result = CliRunner().invoke(cli, [str(word) for word in words], input=stdin, catch_exceptions=False)
        assert result.exit_code in (status if isinstance(status, tuple) else [status]), result.output
        return result

    def json(self, *words, **options):
        return json.loads(self.rescue(*words, "--json", **options).stdout)

    def plan(self, run, *words, **options):
        return self.json("plan", getattr(run, "id", run), "--yes", *words, **options)

    def follow_steps(self, plan, destructive=True):
        for step in plan["steps"]:
            if destructive or not step["destructive"]:
                self.sh(step["command"], self.root / "home")

    def fresh_worktree(self, name="fresh"):
        """As the runtime gives one to an isolated agent."""
        self.sh(f"git worktree add -q --no-track -b worktree-{name} .claude/worktrees/{name} origin/main")
        return self.repo / ".claude/worktrees" / name

    def restore(self, salvage, name="fresh"):
        worktree = self.fresh_worktree(name)
        for line in salvage["restore"].split("\n"):
            self.sh(line, worktree)
        return worktree


def tree(folder, skip=(".git",)):
    """The kind, mode and bytes of everything under `folder`."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in skip]
        for path in (Path(parent, name) for name in folders + files if name not in skip):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = ("link", os.readlink(path))
            elif path.is_file():
                found[str(path.relative_to(folder))] = (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
    return found


def actions(plan):
    return {call["label"]: call["action"] for call in plan["calls"]}


def call_named(plan, label):
    return next(call for call in plan["calls"] if call["label"] == label)
