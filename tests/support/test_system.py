"""Our processes stay ours, and the machine is said to be kept awake only when it is."""

import os
import sys

import psutil
import pytest

from rescue.support import system


def test_a_process_stays_the_same_after_the_clock_is_set(monkeypatch):
    monkeypatch.setattr(system, "start_ticks", lambda pid: "")  # as on macOS
    ours = system.ProcessId.current()
    unshifted = psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: unshifted(process) + 3600)
    assert ours.is_running


def test_a_process_that_took_over_a_pid_is_another(monkeypatch):
    monkeypatch.setattr(system, "start_ticks", lambda pid: "")
    assert not system.ProcessId(os.getpid(), system.ProcessId.of(1).start).is_running


@pytest.mark.skipif(sys.platform == "win32", reason="Windows needs no helper")
@pytest.mark.parametrize(
    ("helper", "holds"),
    [
        pytest.param("exit 0", True, id="it works"),
        pytest.param("echo 'Failed to connect to bus' >&2; exit 1", False, id="no logind"),
        pytest.param('[ "$1" = --what=idle ]', True, id="only idle sleep may be held off"),
    ],
)
def test_the_machine_is_kept_awake_only_by_a_helper_that_works(tmp_path, monkeypatch, helper, holds):
    program = tmp_path / "systemd-inhibit"
    program.write_text(f"#!/bin/sh\n{helper}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert system.can_keep_awake() == holds
    with system.kept_awake(True) as is_awake:
        assert is_awake == holds
