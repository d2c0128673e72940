import os
import tempfile
import time

import pytest

from tests.support.world import World


@pytest.fixture(autouse=True)
def sealed(tmp_path, monkeypatch):
    """No test can reach the real home folder, the real Claude folder, or a token."""
    for name in list(os.environ):
        if name.startswith(
            ("GH_", "GITHUB_", "GITLAB_", "GLAB_", "GL_", "OAUTH_", "GIT_", "XDG_", "ANTHROPIC_", "CLAUDE")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "no-home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "no-home"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "no-claude"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TZ", "UTC")
    if hasattr(time, "tzset"):  # not on Windows
        time.tzset()


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve() / "w")
    yield world
    world.close()
