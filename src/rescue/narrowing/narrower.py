"""Decide, for each call, whether it is reused, run or left as it failed."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rescue.effects.conduct import Conduct
from rescue.journal.chain import Chain
from rescue.journal.model import CAUSE_WORDS, Call, joined
from rescue.narrowing.counterparts import Fallbacks, counterparts
from rescue.planner.choices import Override
from rescue.planner.model import Action
from rescue.replay.history import History
from rescue.replay.retries import holds_prompt, proven_retries
from rescue.replay.sandbox import Ask, Entry, Trace
from rescue.replay.table import failure, identities

_MAX_ROUNDS = 8


class Verdict(Struct, frozen=True):
    call: Call
    action: Action
    reason: str
    after_gap: bool = False  # it was made only after a gap had given the script nothing
    unproven: bool = False  # the replay could not confirm this
    foreseen: bool = False  # it follows a gap, so its prompt and even its existence depend on results to come
    site: str = ""


@dataclass
class Narrowing:
    verdicts: list[Verdict]
    table: list[Entry] = field(default_factory=list)
    identities: dict[str, Entry] = field(default_factory=dict)  # how a note finds its call
    distrusted: list[str] = field(default_factory=list)
    trace: Trace = field(default_factory=Trace)  # the relaunch, with a stand-in for each live result
    certain_error: str = ""  # what the script throws before any live result has come


def without_replay(calls: list[Call], overrides: Mapping[str, Override]) -> Narrowing:
    """With no script, the states are all there is to go by."""

    def verdict(call: Call) -> Verdict:
        if overrides.get(call.id) == "skip":
            return Verdict(call, "skip", "you chose to leave it as it failed")
        if not call.completed:
            return Verdict(call, "run", CAUSE_WORDS[call.cause])
        if overrides.get(call.id) == "rerun":
            return Verdict(call, "run", "you chose to run it again")
        return Verdict(call, "reuse", "completed")

    return Narrowing([verdict(call) for call in calls])


class Narrower:
    def __init__(self, chain: Chain, history: History, conduct: Conduct) -> None:
        self.run, self.history, self.earlier, self.conduct = chain.merged, history, chain.earlier, conduct
        self.were = history.trace.reached
        self.retried = proven_retries(history)
        self.distrusted = set(chain.earlier.header.distrusted if chain.earlier else ())
        run = self.run
        changed_since = run.resumed or (run.script is not None and run.script.origin == "given")
        # A call that the replay misses is out of date if the run has moved on. If not, it is the replay that is wrong.
        self.stale = {
            call.id
            for call in history.calls
            if call.id not in self.were and (changed_since or call.id in run.superseded or call.id.endswith("+"))
        }
        self.calls = self._join_twins(history.calls)

    def trusts(self, call: Call) -> bool:
        return call.completed and call.standing is not None and call.standing.id not in self.distrusted

    def may_be_a_repeat(self, call: Call) -> bool:
        return call.id in self.stale or bool(self.run.continues and not call.completed and call.id not in self.were)

    def _join_twins(self, calls: list[Call]) -> list[Call]:
        """A resume or a rescue records a task once more. A spare result stays apart while it may yet be asked for."""
        by_id = {call.id: call for call in calls}
        twins = defaultdict(list)
        for call in calls:
            if call.id in self.were:
                twins[call.fingerprint].append(call.id)
        for call in calls:
            spare = self.trusts(call) and self.history.trace.how != "returned"
            if self.may_be_a_repeat(call) and twins[call.fingerprint] and not spare:
                twin = min(
                    (by_id[it] for it in twins[call.fingerprint]),
                    key=lambda it: (it.label != call.label, it.id in self.run.superseded, len(it.attempts)),
                )
                by_id[twin.id] = joined(twin, by_id.pop(call.id))
        return list(by_id.values())

    def narrow(self, overrides: Mapping[str, Override], unstarted: list[Call]) -> Narrowing:
        """`unstarted` are the calls that an earlier answer from here added, which `overrides` may name."""
        attempt = _Draft(self, self.calls + [call for call in unstarted if overrides.get(call.id) == "skip"], overrides)
        for _ in range(_MAX_ROUNDS):
            attempt.rehearse()
            if not attempt.revise():
                break
        return attempt.conclude({call.id: call.number for call in unstarted})


class _Draft:
    """One table, rehearsed and revised until it holds."""

    def __init__(self, narrower: Narrower, calls: list[Call], overrides: Mapping[str, Override]) -> None:
        self.known, self.calls, self.overrides = narrower, calls, overrides
        self.identities = identities(calls, narrower.history.trace)
        self.fallbacks: dict[str, dict[str, Any]] = {}
        self.keep = {it for it, override in overrides.items() if override == "keep"}
        self.skip = {it: "you chose to leave it as it failed" for it, wish in overrides.items() if wish == "skip"}
        self.rerun = {it: "you chose to run it again" for it, override in overrides.items() if override == "rerun"}
        self.in_place = False
        self.table: list[Entry] = []
        self.pending = self.filled = Trace()
        self.becomes: dict[str, Ask] = {}
        names = {call.id: call.name for call in calls}
        for gap, retry in narrower.retried.items():
            if gap not in overrides and retry in names:
                self.skip[gap] = f"the script retried it, and {names[retry]} did the work"
        self._inherit()
        redone = {call.fingerprint for call in calls if call.id in self.rerun}
        self.rerun |= {it.id: "" for it in calls if it.id in narrower.stale and it.fingerprint in redone}

    def _inherit(self) -> None:
        """What was decided for an earlier rescue of this run still holds."""
        entries = {entry["attempt"]: entry for entry in self.known.earlier.completed} if self.known.earlier else {}
        for call in list(self.calls):
            entry = entries.pop(call.standing.id if call.standing else call.id, None)
            if call.id in self.overrides:
                continue
            if call.completed and not self.known.trusts(call):
                self.rerun[call.id] = "an earlier plan set its result aside"
            elif entry and entry.get("failed"):
                self.skip.setdefault(call.id, "an earlier plan left it as it failed")
            elif entry and (not call.completed or "fallback" in entry):
                self.keep.add(call.id)
            if entry and "fallback" in entry:
                self.fallbacks[call.id] = entry["fallback"]
        for call_id, entry in entries.items():
            if entry.get("failed") and call_id.startswith("new:") and call_id not in self.overrides:
                self.calls.append(Call(call_id, 0, entry["label"], fingerprint=entry["prompt"]))
                self.identities[call_id] = {it: entry[it] for it in ("label", "prompt", "fallback") if it in entry}
                self.skip[call_id] = "an earlier plan left it as it failed"

    def _entry(self, call: Call) -> Entry:
        entry = {"call": call.id} | self.identities[call.id]
        if call.id in self.skip:
            entry |= failure(call)
        elif (call.completed or call.id in self.keep) and call.id not in self.rerun:
            entry["output"] = call.result
        else:
            return entry | {"live": True}
        entry["attempt"] = call.standing.id if call.standing else call.id
        entry["arrived"] = self.known.history.arrived.get(call.id, len(self.calls) + 1)
        return entry | ({"fallback": self.fallbacks[call.id]} if call.id in self.fallbacks else {})

    def _build(self, in_place: bool) -> list[Entry]:
        entries = [self._entry(call) for call in self.calls if call.fingerprint or call.id in self.fallbacks]
        if not in_place:
            entries.sort(key=lambda entry: "live" in entry)
        return [entry | {"turn": turn} for turn, entry in enumerate(entries)]

    def rehearse(self) -> None:
        history = self.known.history
        self.table = self._build(self.in_place)
        if history.trace.broken:
            self.pending = self.filled = history.trace
            return
        self.filled = history.replayer.play(self.table, fill_gaps=True)
        answered = {entry["call"]: entry["prompt"] for entry in self.table if "live" not in entry}
        live = {entry["prompt"] for entry in self.table if "live" in entry}
        if not self.in_place and live & set(answered.values()) and answered.keys() - self.filled.reached.keys():
            # Later prompts may say which of several equal calls gave which result.
            table = self._build(in_place=True)
            trace = history.replayer.play(table, fill_gaps=True)
            if len(answered.keys() & trace.reached.keys()) > len(answered.keys() & self.filled.reached.keys()):
                self.in_place, self.table, self.filled = True, table, trace
        self.pending = self._with_gaps_pending(answered)
        reached = self.filled.reached
        self.becomes = counterparts([it for it in self.calls if it.id not in reached], self.known.were, self.filled)

    def _with_gaps_pending(self, answered: Container[str]) -> Trace:
        """Live results are released last. So unless timers come between, this is how the filled replay began."""
        filled = self.filled
        if filled.uses_timers or filled.missing_children:
            return self.known.history.replayer.play(self.table)
        first_live = min((it.settled for it in filled.asks if it.call not in answered and it.settled), default=None)
        return filled if first_live is None else Trace([ask for ask in filled.asks if ask.turn < first_live])

    def revise(self) -> bool:
        """Whether the rehearsal showed that the table must change."""
        before = len(self.fallbacks) + len(self.rerun)
        fallbacks = Fallbacks(self.calls, self.filled)
        chosen = self.keep | {it for it in self.skip if it not in self.known.retried}
        for call in self.calls:
            may_change = call.id in self.becomes or call.id not in self.pending.reached
            if call.id in chosen and may_change and (fallback := fallbacks.of(call, self.becomes.get(call.id))):
                self.fallbacks.setdefault(call.id, fallback)
        self.rerun |= dict.fromkeys(
            self._outdated_checks(), "it checked a checkout that a gap has yet to finish editing"
        )
        return len(self.fallbacks) + len(self.rerun) > before

    def _outdated_checks(self) -> list[str]:
        """Reviews and test runs with an unchanged prompt, whose real input was the state of the shared checkout."""
        were, known = self.known.were, self.known
        made = [call for call in self.calls if call.id in were]
        later = self.filled.reached.keys() - self.pending.reached.keys() - self.keep
        checks = [call for call in made if call.completed and call.id in later]
        gaps = [were[it.id] for it in made if not it.completed and it.id not in self.skip and it.id not in self.keep]
        sites = {gap.site for gap in gaps if checks and gap.settled is not None}
        siblings = (it for it in made if were[it.id].site in sites)
        editing = {were[it.id].site for it in siblings if any(map(known.conduct.edited_checkout, it.attempts))}
        gaps = [gap for gap in gaps if gap.site in editing and gap.settled is not None]
        return [
            call.id
            for call in checks
            if any((gap.settled or 0) <= were[call.id].turn and gap.site != were[call.id].site for gap in gaps)
            if not any(attempt.worktree or known.conduct.changed_anything(attempt) for attempt in call.attempts)
        ]

    def conclude(self, numbers: Mapping[str, int]) -> Narrowing:
        calls = self._join_unmade(self.calls)
        reached, undisturbed = self.filled.reached, self.pending.reached
        verdicts = [self._verdict(call, call.id in reached, call.id in undisturbed) for call in calls]
        verdicts = _renumbered(verdicts + self._unstarted(), numbers, self.known.history)
        fallbacks = Fallbacks(calls, self.filled)
        for call in calls:
            if fallback := fallbacks.of(call, self.becomes.get(call.id)):
                self.identities[call.id] = self.identities[call.id] | {"fallback": fallback}
        set_aside = {it.id for call in self.calls if call.id in self.rerun for it in call.attempts if it.completed}
        trusted = {it.id for call in self.calls if call.id in self.keep for it in call.attempts}
        distrusted = sorted((self.known.distrusted | set_aside) - trusted)
        error = self.pending.error if self.pending.how == "threw" else ""
        return Narrowing(verdicts, self.table, self.identities, distrusted, self.filled, error)

    def _join_unmade(self, calls: list[Call]) -> list[Call]:
        """Give what an unmade call left behind to the call that does its job: a failed retry's to the first try."""
        reached, stale = self.filled.reached, self.known.stale
        made = {call.id: call for call in calls if call.id in reached or call.id in self.becomes}
        rest = []
        for call in calls:
            if call.id in made:
                continue
            if self.known.may_be_a_repeat(call):
                heirs = [it for it in made.values() if it.fingerprint == call.fingerprint]
                if not heirs and call.label and call.id in stale:
                    heirs = [it for it in made.values() if it.label == call.label]
                heirs = heirs if len(heirs) == 1 or (heirs and heirs[0].fingerprint == call.fingerprint) else []
            elif not call.completed and call.id in self.known.were and call.id not in self.skip:
                heirs = [it for it in made.values() if not it.completed and holds_prompt(call.prompt, it.prompt)]
            else:
                heirs = []
            if heirs:
                made[heirs[0].id] = joined(heirs[0], call)
            else:
                rest.append(call)
        return [*made.values(), *rest]

    def _verdict(self, call: Call, reached: bool, undisturbed: bool) -> Verdict:
        known = self.known
        ask, stale = known.were.get(call.id), call.id in known.stale
        broken = known.history.trace.broken
        after_gap = call.completed and not undisturbed and (ask is not None or reached) and not broken

        def verdict(action: Action, reason: str, unproven: bool = False) -> Verdict:
            return Verdict(call, action, reason, after_gap, unproven, site=ask.site if ask else "")

        if call.id in self.skip:
            return verdict("skip", self.skip[call.id])
        if stale and not reached and call.id not in self.becomes and self.filled.how == "returned":
            return verdict("skip", "it belongs to an earlier launch, and the script no longer makes it")
        if not call.completed and call.id not in self.keep:
            return verdict("run", CAUSE_WORDS[call.cause], unproven=not reached and call.id not in self.becomes)
        if call.id in self.rerun:
            return verdict("run", self.rerun[call.id] or "you chose to run it again")
        if reached:
            return verdict("reuse", "you chose to keep it" if call.id in self.keep else "completed")
        if not call.fingerprint:
            return verdict("run", "its prompt is lost, so its result cannot be matched to a call", unproven=True)
        if call.id in self.becomes and (ask or stale):
            return verdict("run", "its prompt will be different")
        return verdict("reuse", "completed, but the replay did not reach it", unproven=True)

    def _unstarted(self) -> list[Verdict]:
        taken = {ask.index for ask in self.becomes.values()}
        certain = {ask.fingerprint for ask in self.pending.asks}
        seen: dict[str, int] = defaultdict(int)
        verdicts = []
        for ask in self.filled.asks:
            foreseen = ask.fingerprint not in certain
            if ask.call or ask.index in taken or self.filled.broken or (foreseen and self.filled.how == "runaway"):
                continue
            seen[ask.fingerprint] += 1
            call_id = f"new:{ask.fingerprint}:{seen[ask.fingerprint]}"
            call = Call(call_id, 0, ask.label, ask.phase, ask.prompt, fingerprint=ask.fingerprint)
            reason = "follows a call that has yet to run" if foreseen else "never started"
            verdicts.append(Verdict(call, "run", reason, foreseen=foreseen, site=ask.site))
        return verdicts


def _renumbered(verdicts: list[Verdict], numbers: Mapping[str, int], history: History) -> list[Verdict]:
    """Recorded calls keep their numbers, and so does a call that the user has already seen."""
    taken: set[int] = set()
    spare = max([0, *numbers.values(), *(call.number for call in history.calls)])
    numbered = []
    for verdict in verdicts:
        number = verdict.call.number or numbers.get(verdict.call.id, 0)
        if not number or number in taken:
            number = spare = spare + 1
        taken.add(number)
        numbered.append(replace(verdict, call=replace(verdict.call, number=number)))
    return sorted(numbered, key=lambda verdict: verdict.call.number)
