"""What requests count for under a cap."""

import json

import pytest

from rescue.claude.spending import Meter, price_of_a_cache_read
from tests.support.runs import iso

NOW = 1_800_000_000


def reply(name, at=NOW + 1, model="claude-opus-4-5", **usage):
    return {"type": "assistant", "timestamp": iso(at), "message": {"id": name, "model": model, "usage": usage}}


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


@pytest.mark.parametrize(
    ("model", "price"),
    [
        ("claude-fable-5", 0.1),
        ("claude-fable-5-1", 0.025),
        ("claude-opus-5", 0.1),
        ("us.anthropic.claude-opus-5-6[1m]", 0.05),
        ("claude-sonnet-5-20260901", 0.1),
        ("claude-sonnet-6", 0.05),
        ("a-gateways-alias", 0.1),
    ],
)
def test_a_cache_read_has_the_price_of_its_model(model, price):
    assert price_of_a_cache_read(model) == price


def test_every_request_of_a_session_and_its_agents_counts_once(tmp_path):
    main, agents = tmp_path / "projects/p/s.jsonl", tmp_path / "projects/q/s/subagents"
    write(main, reply("before", at=NOW - 1, input_tokens=7), reply("m", input_tokens=100, output_tokens=1))
    write(main, reply("m", input_tokens=100, output_tokens=20))
    write(agents / "workflows/wf_1/agent-a.jsonl", reply("a", cache_read_input_tokens=50_000))
    write(agents / "agent-b.jsonl", reply("b", cache_creation_input_tokens=3))
    write(tmp_path / "projects/p/another.jsonl", reply("x", input_tokens=9))
    meter = Meter(tmp_path, "s", since=NOW)

    assert meter.read() == 120 + 5000 + 3

    summary = {"preTokens": 10_000, "postTokens": 500}
    write(main, {"type": "system", "uuid": "c", "timestamp": iso(NOW + 9), "compactMetadata": summary})
    with main.open("a") as file:
        file.write('{"type": "assistant", "message": {"usage": {"input_')  # a line that is still being written
    assert meter.read() == 5123 + 1500
    assert meter.read(until=NOW + 5) == 5123
