"""Put the plan together."""

import json
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rescue.effects.conduct import Conduct
from rescue.findings.model import Finding
from rescue.inventory.reconcile import duplicates
from rescue.inventory.survey import Inventory
from rescue.journal.chain import Chain
from rescue.journal.model import Call, Run
from rescue.narrowing.narrower import Narrower, Narrowing, Verdict, without_replay
from rescue.planner.aside import set_aside
from rescue.planner.carrying import Carrier
from rescue.planner.cautions import cautions
from rescue.planner.choices import DEFAULT_MAX_PARALLEL, DEFAULT_STOP_AFTER, Choices, overrides_for
from rescue.planner.estimate import peak_parallel, remaining_tokens
from rescue.planner.model import Outcome, Plan, PlannedAttempt, PlannedCall
from rescue.planner.steps import plan_steps
from rescue.salvage.snapshot import Leftover
from rescue.secrets import mask
from rescue.text import file_name


@dataclass
class Case:
    """All that is known of a run before anything is decided."""

    chain: Chain
    launch_dir: Path
    out_dir: Path
    conduct: Conduct
    inventory: Inventory
    leftovers: list[Leftover]
    other_changes: list[str]
    narrower: Narrower | None  # None without a script
    by_default: Narrowing
    findings: list[Finding]
    live: bool
    only_looking: bool
    earlier_folders: list[Path]  # where plans for this run may be, oldest first
    verify_command: str
    script_unchanged: bool  # the file that a built-in resume would read is the script that ran

    @property
    def calls(self) -> list[Call]:
        return [verdict.call for verdict in self.by_default.verdicts]

    @property
    def run(self) -> Run:
        """The whole chain, with the attempts at each task joined into one call."""
        return replace(self.chain.merged, calls=tuple(self.calls))


def narrow(case: Case, choices: Choices) -> Narrowing:
    overrides = overrides_for(choices, case.calls)
    if not overrides:
        return case.by_default
    if not case.narrower:
        return without_replay(case.calls, overrides)
    return case.narrower.narrow(overrides, [call for call in case.calls if call.id.startswith("new:")])


def make_plan(case: Case, choices: Choices, narrowing: Narrowing) -> Plan:
    run, inventory, earlier = case.chain.merged, case.inventory, case.chain.earlier
    outcome = _outcome(case, choices, narrowing)
    verdicts = narrowing.verdicts if outcome != "nothing" else _with_nothing_to_run(narrowing.verdicts)
    inherited = Choices(leave=earlier.header.leave, carry=earlier.header.carry) if earlier else Choices()
    salvage = Carrier(inventory, case.conduct, choices, inherited, case.out_dir).plan(case.leftovers, verdicts)
    restored = {item.branch for item in salvage if item.restore}
    steps, kept = plan_steps(inventory, verdicts, case.leftovers, salvage, case.verify_command)
    reused = [verdict.call for verdict in verdicts if verdict.action == "reuse"]
    reused_attempts = {call.standing.id for call in reused if call.standing}
    outside = None if case.out_dir.resolve().is_relative_to(case.launch_dir.resolve()) else case.out_dir
    warnings = (
        run.damage_messages if outcome == "nothing" else cautions(run, narrowing, case.conduct, inventory, outside)
    )
    will_throw = bool(narrowing.certain_error) and outcome != "nothing"
    return Plan(
        run_id=run.id,
        name=run.name,
        kind=run.kind,
        chain=tuple(it.id for it in case.chain.runs),
        outcome=outcome,
        launch_dir=str(case.launch_dir),
        out_dir=str(case.out_dir),
        started=run.started,
        ended=run.ended,
        resets_at=case.chain.newest.resets_at,
        error=mask(run.error),
        will_throw=will_throw,
        calls=tuple(_planned(verdict, case, restored) for verdict in verdicts),
        effects=tuple(inventory.effects.made),
        unexplained=tuple(inventory.effects.unexplained),
        duplicates=tuple(map(tuple, duplicates([it.call for it in verdicts], inventory.effects))),
        not_checked=inventory.not_checked,
        salvage=tuple(salvage),
        other_changes=tuple(case.other_changes),
        stashes=tuple(inventory.stashes),
        steps=tuple(steps),
        kept=tuple(kept),
        findings=tuple(it for it in case.findings if it.attempt in reused_attempts),
        warnings=tuple(warnings),
        tokens_saved=sum(call.standing.tokens for call in reused if call.standing),
        tokens_remaining=remaining_tokens(verdicts),
        max_parallel=choices.max_parallel or max(DEFAULT_MAX_PARALLEL, peak_parallel(run.attempts)),
        stop_after=DEFAULT_STOP_AFTER if choices.stop_after is None else choices.stop_after,
        choices=replace(choices, note=choices.note or (earlier.header.note if earlier else "")),
        resume=_safe_resume(case, choices, verdicts) if outcome == "relaunch" and not will_throw else None,
        launch={"scriptPath": str(case.out_dir / "narrowed.js")} if outcome == "relaunch" else None,
    )


def _outcome(case: Case, choices: Choices, narrowing: Narrowing) -> Outcome:
    run, newest = case.chain.merged, case.chain.newest
    to_run = any(verdict.action == "run" for verdict in narrowing.verdicts)
    if run.kind == "session":
        return "brief" if to_run else "nothing"
    asked_for = bool(choices.rerun) or (run.script is not None and run.script.origin == "given")
    # The evidence outranks the replay: a run that lost nothing needs nothing, whatever the replay makes of it.
    if newest.finished and not asked_for:
        return "nothing"
    if not run.script:
        return "needs_script"
    if to_run or asked_for or choices.skip or choices.keep:
        return "relaunch"
    if narrowing.trace.how in ("threw", "syntax"):
        return "script_error"
    # With no agent left to run, a relaunch still delivers the result that the run never returned.
    made_good_elsewhere = case.narrower and any(call.id in case.narrower.stale for call in newest.gaps)
    return "nothing" if newest.over and not (newest.stopped or newest.error or made_good_elsewhere) else "relaunch"


def _with_nothing_to_run(verdicts: list[Verdict]) -> list[Verdict]:
    def settled(verdict: Verdict) -> Verdict:
        if verdict.call.completed:
            return replace(verdict, action="reuse", reason="completed")
        return replace(verdict, action="skip", reason="a later run finished without it")

    return [settled(it) if it.action == "run" else it for it in verdicts if it.call.standing]


def _planned(verdict: Verdict, case: Case, restored_branches: set[str]) -> PlannedCall:
    call = verdict.call
    aside = set_aside(call, case.conduct, case.inventory, restored_branches) if verdict.action == "run" else ()
    ending = call.standing.ending if call.standing else None
    stem = f"{call.number:03d}-{file_name(call.name)}"
    worked = any(attempt.tools or attempt.last_words for attempt in call.attempts)
    return PlannedCall(
        id=call.id,
        number=call.number,
        label=call.name,
        phase=call.phase,
        state=call.state,
        action=verdict.action,
        reason=verdict.reason,
        cause=call.cause,
        detail=mask(ending.message[:1000]) if ending else "",
        resets_at=ending.resets_at if ending else None,
        tokens=sum(attempt.tokens for attempt in call.attempts),
        after_gap=verdict.after_gap,
        unproven=verdict.unproven,
        foreseen=verdict.foreseen,
        attempts=tuple(
            PlannedAttempt(it.id, it.run_id, it.started, it.ended, it.ending.cause, len(it.tools))
            for it in call.attempts
        ),
        set_aside=tuple(dict.fromkeys(aside)),
        fact=f"facts/{stem}.{'md' if isinstance(call.result, str) else 'json'}" if call.completed else "",
        handoff=f"handoff/{stem}.md" if worked and verdict.action == "run" else "",
    )


def _safe_resume(case: Case, choices: Choices, verdicts: list[Verdict]) -> dict[str, object] | None:
    """The built-in resume repeats calls and briefs nobody, which is harmless only if no attempt did anything."""
    run = case.chain.merged
    if choices != Choices() or run.continues or not (case.script_unchanged and run.script and run.sessions):
        return None
    effects = case.inventory.effects
    if effects.made or effects.unexplained or any(leftover.snapshot.has_work for leftover in case.leftovers):
        return None
    attempts = [attempt for verdict in verdicts for attempt in verdict.call.attempts]
    if not all(attempt.transcripts for attempt in attempts) or any(map(case.conduct.changed_anything, attempts)):
        return None
    call = {"scriptPath": run.script.path, "resumeFromRunId": run.id}
    return {"session": run.sessions[0], "input": call | ({} if run.args is None else {"args": json.loads(run.args)})}
