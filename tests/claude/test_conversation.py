"""Whose words are whose in a conversation, and how far Claude has got."""

import json

import pytest

from rescue.claude import markers
from rescue.claude.conversation import read_conversation
from rescue.claude.locate import config_folder
from rescue.finish.conversation import prompt_for
from rescue.finish.telling import NEUTRAL_PROMPT
from tests.support.runs import iso

NOW = 1_800_000_000
LAUNCH = {"type": "user", "message": {"content": [{"type": "tool_result"}]}, "toolUseResult": {"runId": "wf_1"}}


def user(text, **fields):
    return {"type": "user", "message": {"content": text}} | fields


def claude(text="ok", **fields):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}} | fields


def context(text):
    return {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": [text]}}


def queued(text):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": text}}


def command(name):
    return user(f"<command-name>/{name}</command-name>\n<command-args></command-args>")


@pytest.fixture
def read(tmp_path):
    def read(*lines, texts=()):
        stamped = [line | {"timestamp": iso(NOW + place)} for place, line in enumerate(lines)]
        (tmp_path / "s.jsonl").write_text("".join(json.dumps(line) + "\n" for line in stamped))
        return read_conversation(tmp_path / "s.jsonl", ["wf_1"], texts)

    return read


@pytest.mark.parametrize(
    ("later", "written"),
    [
        pytest.param([user("Stop.")], ["Stop."], id="a prompt"),
        pytest.param([queued("Stop.")], ["Stop."], id="typed while Claude was at work"),
        pytest.param([command("deploy"), claude()], ["/deploy"], id="a command of theirs"),
        pytest.param([command("workflows"), user("<local-command-stdout>")], [], id="a local command"),
        pytest.param([user("Audit it."), context(markers.OUR_PROMPT), claude()], [], id="our prompt"),
        pytest.param([user("Stop."), claude(), context(markers.OUR_PROMPT)], ["Stop."], id="our mark too late"),
        pytest.param([user("<task-notification>…"), queued("<task-notification>…")], [], id="the runtime's news"),
        pytest.param([user("Hello", origin={"kind": "peer"}), user("Go", isMeta=True)], [], id="no person"),
    ],
)
def test_what_counts_as_written_since_the_launch(read, later, written):
    conversation = read(user("Audit it."), LAUNCH, claude(), *later)
    assert [words.text for words in conversation.written_since_the_launch] == written


def test_words_that_missed_the_transcript_are_found_in_the_history_of_prompts(read):
    typed = [("Audit it.", -1, "s"), ("Stop.", 9, "s"), ("/exit", 10, "s"), ("Elsewhere, s", 11, "t")]
    config_folder().mkdir()
    lines = [{"display": text, "timestamp": (NOW + at) * 1000, "sessionId": session} for text, at, session in typed]
    (config_folder() / "history.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    assert [words.text for words in read(user("Audit it."), LAUNCH).written_since_the_launch] == ["Stop."]


@pytest.mark.parametrize(
    ("lines", "prompt"),
    [
        pytest.param([user("Hi"), claude(), user("Audit\n  it. "), LAUNCH], "Audit\n  it. ", id="word for word"),
        pytest.param([user("Audit it."), LAUNCH, user("No push."), LAUNCH], "Audit it.\n\nNo push.", id="amended"),
        pytest.param([command("audit"), claude(), LAUNCH], NEUTRAL_PROMPT, id="a slash command"),
        pytest.param([user("x" * 200_000), LAUNCH], NEUTRAL_PROMPT, id="too long for a command line"),
    ],
)
def test_the_prompt_of_a_reopened_conversation(read, lines, prompt):
    assert prompt_for(read(*lines)) == prompt


@pytest.mark.parametrize(
    ("after_it", "is_heard", "last_turn"),
    [
        pytest.param([], False, "unfinished", id="no turn"),
        pytest.param([claude(isApiErrorMessage=True)], False, "failed", id="a limit"),
        pytest.param([user("[Request interrupted by user]")], False, "interrupted", id="Esc"),
        pytest.param([claude()], True, "answered", id="a reply"),
    ],
)
def test_a_notice_is_heard_once_claude_has_had_a_turn_with_it(read, after_it, is_heard, last_turn):
    conversation = read(user("And?"), context("[notice]"), *after_it, texts=["[notice]"])
    assert (bool(conversation.heard), conversation.last_turn) == (is_heard, last_turn)
