"""A slash command's request is shown as it was typed."""

import pytest

from rescue.claude.requests import as_typed

MESSAGE = "<command-message>audit is running…</command-message>"
NAME = "<command-name>/audit</command-name>"


@pytest.mark.parametrize(
    ("recorded", "typed"),
    [
        pytest.param(f"{MESSAGE}\n{NAME}\n<command-args>src</command-args>", "/audit src", id="with arguments"),
        pytest.param(f"{NAME}\n      {MESSAGE}\n      <command-args></command-args>", "/audit", id="with none"),
        pytest.param(f"{NAME}<command-args>a <b>\nc</b></command-args>", "/audit a <b>\nc</b>", id="tags in arguments"),
        pytest.param("<command-name>tools:audit</command-name>", "/tools:audit", id="with no slash"),
        pytest.param(f"{NAME}\n\nAudit it all.", "/audit\n\nAudit it all.", id="followed by its text"),
        pytest.param(f"Why does {NAME} show?", f"Why does {NAME} show?", id="only quoted"),
        pytest.param("", "", id="empty"),
    ],
)
def test_a_request_reads_as_it_was_typed(recorded, typed):
    assert as_typed(recorded) == typed
