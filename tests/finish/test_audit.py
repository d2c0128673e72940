"""What the audit makes of a round, from the transcripts alone."""

import json

import pytest

from rescue.finish.audit import departures
from rescue.finish.history import Promise
from rescue.journal.model import Attempt, Call, Ending, ToolCall

STEP = ToolCall("Bash", "ls", "", 1, "ok")
REFUSED = ToolCall("Bash", "ls", "", 1, "error", fate="denied")
KILLED = Attempt("old", "wf_1", Ending("usage_limit"), tools=(STEP,))
COMPLETED = Attempt("old", "wf_1", Ending(), "done")


def new(cause="", tools=(STEP,), **fields):
    return Attempt(fields.pop("id", "new"), "wf_2", Ending(cause), tools=tools, **fields)


def call(*attempts, **fields):
    return Call(attempts[0].id, 1, "a", fingerprint="f", attempts=attempts, standing=attempts[-1], **fields)


def audit(fate, *calls, more=(), **fields):
    return departures([Promise("a", "f", fate, "old", **fields), *more], list(calls), {"new", "staged"})


@pytest.mark.parametrize(
    ("fate", "calls", "found"),
    [
        pytest.param("revive", [call(KILLED, new(revives="old"))], "", id="went on"),
        pytest.param("revive", [call(KILLED)], "", id="never reached"),
        pytest.param("revive", [call(KILLED, new("not_continued", (REFUSED,)))], "", id="stopped in time"),
        pytest.param("revive", [call(KILLED, new())], "started afresh", id="started afresh"),
        pytest.param("revive", [call(KILLED), call(new())], "started afresh", id="as another call"),
        pytest.param(
            "revive",
            [call(KILLED, new("process_killed", (), id="staged", revives="old"), new())],
            "started afresh",
            id="beside its declined copy",
        ),
        pytest.param("reuse", [call(COMPLETED, new())], "ran again", id="not reused"),
        pytest.param("reuse", [call(COMPLETED), call(new(), origin="spare_result")], "ran again", id="a spare result"),
        pytest.param("reuse", [call(COMPLETED), call(new())], "", id="the same prompt again in a loop"),
        pytest.param("skip", [call(KILLED, new())], "but ran", id="not skipped"),
        pytest.param("afresh", [call(KILLED, new())], "", id="meant to start afresh"),
    ],
)
def test_a_fresh_start_is_a_departure_unless_it_was_meant(fate, calls, found):
    assert [found in sentence for sentence in audit(fate, *calls)] == ([True] if found else [])


def test_a_second_call_with_the_same_prompt_may_start_afresh():
    assert not audit("revive", call(KILLED), call(new()), more=[Promise("a", "f", "afresh")])


@pytest.mark.parametrize(("prompt", "is_told"), [("Task.\n  Never touch\n  prod", True), ("Task.", False)])
def test_what_was_to_be_told_is_looked_for_in_the_transcript(tmp_path, prompt, is_told):
    transcript = tmp_path / "agent.jsonl"
    lines = [{"type": "user", "message": {"content": prompt}}, {"type": "assistant", "text": "Never touch prod"}]
    transcript.write_text("".join(json.dumps(line) + "\n" for line in lines))

    found = audit("afresh", call(KILLED, new(transcripts=(str(transcript),))), told="Never touch\nprod")

    assert found == ([] if is_told else ["a ran without what --tell was to tell it."])


@pytest.mark.parametrize(("used", "departs"), [("claude-haiku-5", False), ("gw-small", False), ("claude-opus-5", True)])
def test_a_chosen_model_is_compared_by_its_family(used, departs):
    assert bool(audit("afresh", call(KILLED, new(model=used)), model="haiku")) == departs
