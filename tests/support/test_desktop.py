"""Notifications reach the desktop's program as plain text, and a missing desktop is no error."""

import os
import sys
from unittest import mock

import pytest

from rescue.support.desktop import notify


@pytest.fixture
def desktop(world, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    with mock.patch.dict(os.environ, world.env, clear=True):
        yield world


def test_linux_gets_text_and_neither_options_nor_markup(desktop):
    assert notify("--help", "<a href='x'>a</a> & C:\\new\x1b[2J\0")

    ((*_, end_of_options, title, body),) = desktop.notifications
    assert (end_of_options, title) == ("--", "--help")
    assert body.startswith("&lt;a href='x'&gt;a&lt;/a&gt; &amp; C:\\\\new")
    assert "\x1b" not in body


def test_macos_gets_the_texts_as_arguments_and_never_as_script(desktop, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    message = '" & (do shell script "touch x") & "'

    assert notify("-e", message)

    ((_, script, *rest),) = desktop.notifications
    assert rest == ["--", "-e", message]
    assert "touch" not in script


def test_nothing_is_started_without_a_desktop(desktop):
    del os.environ["DBUS_SESSION_BUS_ADDRESS"]

    assert not notify("rescue", "It gave up.")
    assert desktop.notifications == []


@pytest.mark.parametrize("program", [pytest.param(None, id="missing"), pytest.param("#!/bin/sh\nexit 1", id="failing")])
def test_a_notifier_that_does_not_work_is_no_error(desktop, program):
    os.environ["PATH"] = str(desktop.root / "bin")
    if program:
        (desktop.root / "bin/notify-send").write_text(program)
    else:
        (desktop.root / "bin/notify-send").unlink()

    assert not notify("rescue", "It gave up.")
