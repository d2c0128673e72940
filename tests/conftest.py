import os
import tempfile
import time

import pytest

from tests.drill.night import Night
from tests.drill.runtime import STAND_IN
from tests.support.world import NO_BUS, World

_OF_FORGES = ("GH_", "GITHUB_", "GITLAB_", "GLAB_", "GL_", "OAUTH_", "GIT_")
_OF_THIS_MACHINE = (*_OF_FORGES, "XDG_", "ANTHROPIC_", "CLAUDE", "DISPLAY", "WAYLAND_")


@pytest.fixture(autouse=True)
def sealed(tmp_path, monkeypatch):
    """No test can reach the real home folder, the real Claude folder, a token or the desktop."""
    for name in list(os.environ):
        if name.startswith(_OF_THIS_MACHINE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "no-home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "no-home"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "no-claude"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name, nowhere in NO_BUS.items():
        monkeypatch.setenv(name, nowhere)
    monkeypatch.setenv("TZ", "UTC")
    if hasattr(time, "tzset"):  # not on Windows
        time.tzset()


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve() / "w")
    yield world
    world.close()


@pytest.fixture
def night(world, request):
    """The scripted model, and the stand-in for Claude Code unless the test names a version."""
    night = Night(world, getattr(request, "param", STAND_IN))
    yield night
    night.close()
