"""Whole nights, simulated: `next_action` against a made-up script, limits, outages, crashes and kills of `finish`."""

import json
import os
import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from rescue.finish.decide import next_action, tries, waits
from rescue.finish.decide.actions import Finished, Follow, StartRound, Stop, Wait
from rescue.finish.decide.facts import Facts
from rescue.finish.history import History, Round
from rescue.planner.narrowing.model import HELD
from rescue.support.documents import to_json
from tests.support.plans import NOW, attempt, call, plan

STEPS = 3


class Night:
    """A call comes after some others, and the script makes it only if their results do not rule it out."""

    def __init__(self, rng):
        self.rng, self.now, self.resets_at, self.returned = rng, NOW, 0, False
        self.names = [f"c{number}" for number in range(rng.randint(1, 8))]
        self.after = {name: rng.sample(self.names[:place], min(place, 2)) for place, name in enumerate(self.names)}
        self.ruled_out = {name for name in self.names if self.after[name] and rng.random() < 0.2}
        self.isolated = {name for name in self.names if rng.random() < 0.4}
        self.flaw = {name: rng.choice(["", "", "", "", "", "fails", "crashes"]) for name in self.names}
        self.skipped = {name for name in self.names if rng.random() < 0.1}
        self.attempts = {name: [attempt("process_killed")] * rng.randint(0, 1) for name in self.names}
        self.steps = Counter((name, 0) for name in self.names if self.attempts[name])
        self.started = []

    def is_done(self, name):
        return bool(self.attempts[name]) and not self.attempts[name][-1].cause

    def is_settled(self, name, held):
        return self.is_done(name) or name in held or name in self.skipped or self.is_ruled_out(name, held)

    def is_reached(self, name, held):
        return all(self.is_settled(earlier, held) for earlier in self.after[name])

    def is_ruled_out(self, name, held):
        return name in self.ruled_out and self.is_reached(name, held)

    def plan(self, held=()):
        calls = []
        for name in self.names:
            attempts = self.attempts[name]
            fields = {"ready": self.is_reached(name, held), "worktree": name * (name in self.isolated)}
            if attempts and attempts[-1].cause:
                fields["start"] = "revive" if attempts[-1].trouble or attempts[-1].cause != "api_error" else "afresh"
            if not self.is_done(name) and self.is_settled(name, held):
                fields |= {"action": "skip", "start": "", "reason": HELD if name in held else ""}
            calls.append(call(name, *attempts, **fields))
        has_finished = self.returned and all(self.is_settled(name, ()) for name in self.names)
        return plan(*calls, outcome="nothing" if has_finished else "relaunch", returned=self.returned)

    def work(self, name, start_kind):
        self.started.append(name)
        self.now += 2
        done = sum(self.steps[name, step] > 0 for step in range(STEPS)) if start_kind == "revive" else 0
        if self.now < self.resets_at:
            return attempt(at=self.now, tool_calls=0, resets_at=self.resets_at)
        if self.flaw[name]:
            return attempt({"fails": "api_error", "crashes": "process_killed"}[self.flaw[name]], at=self.now, tokens=10)
        luck = self.rng.random()
        reaches = self.rng.randint(done, STEPS) if luck < 0.4 else STEPS
        self.steps.update((name, step) for step in range(done, reaches))
        did = {"at": self.now, "tool_calls": reaches - done, "tokens": 10}
        if luck < 0.2:
            self.resets_at = self.now + 3600
            return attempt(resets_at=self.resets_at, **did)
        return attempt("api_error", trouble="outage", **did) if luck < 0.4 else attempt("", **did)

    def play(self, start, held):
        assert self.now >= self.resets_at, "it started before the reset"
        new = []
        for planned in (*start.apart, *start.in_launch):
            assert self.is_reached(planned.label, held) and not self.is_settled(planned.label, held)
            new.append(self.work(planned.label, planned.start))
            self.attempts[planned.label].append(new[-1])
        self.returned = bool(start.host) and not start.apart and all(self.is_settled(name, held) for name in self.names)
        return new


def record(history, new, now):
    killed = {it.id for it in new if it.cause == "process_killed"}
    ids = tuple(it.id for it in new)
    failures = tuple(waits.failure_of(it) for it in new if it.trouble)
    history.rounds.append(Round(now, ids, any(it.tool_calls or not it.cause for it in new), bool(killed), failures))
    history.ours |= set(ids)
    history.known |= set(ids)
    history.crashed |= killed
    history.under_way = False


def finish(night, limits):
    history, unrecorded = History(), []
    history.begin({"wf_1", *(it.id for attempts in night.attempts.values() for it in attempts)}, 0)
    for _ in range(400):
        if night.rng.random() < 0.3:  # killed, and started again with only what is on disk
            history = msgspec.convert(json.loads(to_json(history)), History)
            history.begin({"wf_1", *(it.id for attempts in night.attempts.values() for it in attempts)}, 0)
        held = set()
        while more := tries.out_of_tries(night.plan(held), history):
            held |= {name for name in night.names if night.attempts[name] and night.attempts[name][-1].id in more}
        tokens = sum(it.tokens for it in tries.attempts_in(night.plan()) if it.id in history.ours)
        facts = replace(limits, tokens=tokens, calls_started=len(history.ours))
        match next_action(night.plan(held), history, facts, night.now):
            case Finished():
                return Stop(""), history
            case Stop() as stop:
                return stop, history
            case Wait(until):
                assert not limits.until or until < limits.until
                night.now = until
            case Follow("round"):
                record(history, unrecorded, night.now)
            case StartRound() as start:
                assert not limits.until or night.now < limits.until
                assert not limits.max_tokens or tokens < limits.max_tokens
                history.under_way, unrecorded = True, night.play(start, held)
    raise AssertionError("it does not end")


@pytest.mark.parametrize("batch", range(int(os.environ.get("RESCUE_SEEDS", 10))))
def test_a_night_ends_repeats_nothing_and_keeps_its_caps(batch):
    for seed in range(batch * 50, batch * 50 + 50):
        rng = random.Random(seed)
        night = Night(rng)
        caps = [{}, {}, {"max_calls": rng.randint(1, 6)}, {"max_tokens": rng.randint(1, 60)}, {"until": NOW + 5000}]
        limits = Facts(forks=rng.random() < 0.2, **rng.choice(caps))

        stop, history = finish(night, limits)

        assert max(night.steps.values(), default=0) <= 1, seed
        assert len(history.ours) <= (limits.max_calls or 1000), seed
        for name in (name for name in night.names if night.flaw[name]):
            assert sum(it.tokens > 0 for it in night.attempts[name]) <= tries.TRIES, seed
        assert not night.skipped & set(night.started) and not night.ruled_out & set(night.started), seed
        unfinished = [name for name in night.names if not night.is_settled(name, ())]
        assert stop.reason in ("", "keeps_failing", "no_progress", "max_calls", "max_tokens", "until"), seed
        assert stop.reason or not unfinished, seed
        if stop.reason == "keeps_failing":
            assert all(night.flaw[name] or name in night.ruled_out for name in unfinished), seed
