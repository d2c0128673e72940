"""Put the plan together, and see whether Claude Code's own resume would do as well."""

from msgspec.structs import replace

from rescue.claude.api_errors import limit_of
from rescue.claude.versions import continues_conversations, run_again_by_resume
from rescue.claude.workflow_options import MODEL, SCRIPT_PATH, resume_input
from rescue.inventory.reconcile import duplicates
from rescue.journal.model import Call
from rescue.planner.call_changes import Steering
from rescue.planner.carry_salvage import Carrier
from rescue.planner.case import Case
from rescue.planner.checkout_steps import checkout_steps, missing_from_reused
from rescue.planner.choices import (
    DEFAULT_MAX_PARALLEL,
    DEFAULT_STOP_AFTER,
    Choices,
    inherited_from,
    laid_over,
    overrides_for,
    that_still_apply,
    with_lasting_names,
)
from rescue.planner.estimate import (
    cost_saved_by_reviving,
    peak_parallel,
    remaining_tokens,
    saved_by_reviving,
    tokens_of,
)
from rescue.planner.model import NOTHING_TO_LAUNCH, Outcome, Plan, PlannedAttempt, PlannedCall
from rescue.planner.narrowing.model import Narrowing, Verdict
from rescue.planner.restore import hints_for
from rescue.planner.revival import RetryState, prompt_is_lost, why_afresh, why_revived
from rescue.planner.steps import plan_steps
from rescue.planner.warnings import (
    about_dropped_choices,
    about_lost_choices,
    about_lost_prompts,
    about_the_relaunch,
    about_the_salvage,
)
from rescue.support.secrets import mask
from rescue.support.text import file_name


def make_plan(case: Case, asked_for: Choices, narrowing: Narrowing, outcome: Outcome, retries: RetryState) -> Plan:
    run, inventory = case.chain.merged, case.inventory
    overrides = overrides_for(asked_for, case.calls)
    inherited, lost = that_still_apply(inherited_from(case.chain.earlier), case.calls, case.chain.original_id)
    # The plan records what was asked for, over what calls have been told before.
    told_before = Choices(note=inherited.note, tell=inherited.tell, model=inherited.model, stall=inherited.stall)
    choices = laid_over(with_lasting_names(asked_for, case.calls, case.chain.original_id), told_before)
    caps = laid_over(choices, inherited)
    verdicts = _with_nothing_to_run(narrowing.verdicts) if outcome == "nothing" else narrowing.verdicts
    salvage = Carrier(inventory, case.activity, asked_for, inherited, case.out_dir).plan(case.leftovers, verdicts)
    steps, kept = plan_steps(case, verdicts, salvage)
    steering = Steering(choices, inherited, verdicts)

    warnings = []
    if outcome != "nothing":
        warnings += [*about_dropped_choices(case, choices), *about_lost_choices(lost), *steering.warnings]
    warnings += [*run.damage_messages, *about_the_salvage(case, salvage)]
    if outcome not in NOTHING_TO_LAUNCH:
        kept_calls = {call_id for call_id, override in overrides.items() if override == "keep"}
        missing = missing_from_reused(case, verdicts, kept_calls)
        steps += checkout_steps(case, narrowing, missing, salvage)
        warnings += about_the_relaunch(case, narrowing, missing, choices)
    steps.sort(key=lambda step: (step.destructive, step.kind == "remove"))

    reused = [verdict.call for verdict in verdicts if verdict.action == "reuse"]
    reused_ids = {call.standing.id for call in reused if call.standing}
    restored_branches = {item.branch for item in salvage if item.restore}
    calls = []
    revived = []
    for verdict in verdicts:
        planned = _planned(verdict)
        if verdict.action == "run":
            why_not_revived = why_afresh(verdict, case, choices, overrides, retries)
            planned = _with_how_it_runs(planned, verdict, case, restored_branches, why_not_revived)
        if planned.start == "revive":
            revived.append(verdict.call)
        calls.append(planned)
    warnings += about_lost_prompts(calls)

    will_throw = bool(narrowing.certain_error) and outcome not in NOTHING_TO_LAUNCH
    launch = None
    if outcome == "relaunch":
        launch = {SCRIPT_PATH: str(case.out_dir / "narrowed.js")}
    resume = None
    if launch and not will_throw and not steps:
        resume = _safe_resume(case, asked_for, verdicts, bool(revived))
    return Plan(
        run_id=run.id,
        name=run.name,
        kind=run.kind,
        chain=tuple(case.chain.run_ids),
        outcome=outcome,
        launch_dir=str(case.launch_dir),
        out_dir=str(case.out_dir),
        started=run.started,
        ended=run.ended,
        resets_at=case.chain.newest.resets_at,
        error=mask(run.error),
        will_throw=will_throw,
        calls=tuple(map(steering.applied_to, calls)),
        effects=tuple(inventory.effects.made),
        unexplained=tuple(inventory.effects.unexplained),
        duplicates=tuple(map(tuple, duplicates([verdict.call for verdict in verdicts], inventory.effects))),
        not_checked=inventory.not_checked,
        salvage=tuple(salvage),
        other_changes=tuple(case.shared.others),
        stashes=tuple(inventory.stashes),
        steps=tuple(steps),
        kept=tuple(kept),
        findings=tuple(finding for finding in case.findings if finding.attempt in reused_ids),
        warnings=tuple(warnings),
        tokens_saved=sum(tokens_of(call, call.standing) for call in reused if call.standing),
        tokens_revival_saves=sum(saved_by_reviving(call, case.revival_checks[call.id]) for call in revived),
        tokens_remaining=remaining_tokens(verdicts),
        max_parallel=caps.max_parallel or max(DEFAULT_MAX_PARALLEL, peak_parallel(run.attempts)),
        stop_after=DEFAULT_STOP_AFTER if caps.stop_after is None else caps.stop_after,
        choices=choices,
        runtime=".".join(map(str, case.runtime_version)),
        given=case.given,
        setup=case.chain.setup,
        certain_error=mask(narrowing.certain_error),
        live=case.live,
        returned=case.chain.newest.came_to_its_end and not case.chain.unseen_results,
        stopped=case.chain.newest.stopped,
        cost_revival_saves=cost_saved_by_reviving([(call, case.revival_checks[call.id]) for call in revived]),
        resume=resume,
        launch=launch,
    )


def _with_nothing_to_run(verdicts: list[Verdict]) -> list[Verdict]:
    settled = []
    for verdict in verdicts:
        if not verdict.call.standing:
            continue
        if verdict.action != "run":
            settled.append(verdict)
        elif verdict.call.completed:
            settled.append(replace(verdict, action="reuse", reason="completed"))
        else:
            settled.append(replace(verdict, action="skip", reason="a later run finished without it"))
    return settled


def _planned(verdict: Verdict) -> PlannedCall:
    call = verdict.call
    planned = PlannedCall(
        id=call.id,
        number=call.number,
        label=call.name,
        phase=call.phase,
        state=call.state,
        action=verdict.action,
        reason=verdict.reason,
        cause=call.cause,
        tokens=sum(attempt.tokens for attempt in call.attempts),
        after_gap=verdict.after_gap,
        unproven=verdict.unproven,
        foreseen=verdict.foreseen,
        edit=verdict.edit,
        changed_options=verdict.changed_options,
        attempts=tuple(map(PlannedAttempt.of, call.attempts)),
    )
    if call.standing and not call.completed:
        ending = call.standing.ending
        planned = replace(
            planned, detail=mask(ending.message[:1000]), resets_at=ending.resets_at, limit=limit_of(ending)
        )
    if call.completed:
        suffix = "md" if isinstance(call.result, str) else "json"
        planned = replace(planned, fact=f"facts/{_file_stem(call)}.{suffix}")
    return planned


def _with_how_it_runs(
    planned: PlannedCall, verdict: Verdict, case: Case, restored_branches: set[str], why_not_revived: str
) -> PlannedCall:
    call = verdict.call
    is_lost = prompt_is_lost(verdict, case)
    out_of_sight = hints_for(call, case.activity, case.inventory, restored_branches)
    planned = replace(
        planned,
        set_aside=tuple(dict.fromkeys(out_of_sight)),
        ready=not verdict.foreseen and not verdict.waits_for_a_gap and not is_lost,
        model=str(verdict.options.get(MODEL, "")),
        prompt_is_lost=is_lost,
    )
    if any(attempt.tools or attempt.last_words for attempt in call.attempts):
        planned = replace(planned, handoff=f"handoff/{_file_stem(call)}.md")
    if why_not_revived:
        return replace(planned, start="afresh", start_reason=why_not_revived)

    planned = replace(planned, start="revive", start_reason=why_revived(verdict, case))
    if worktree := case.inventory.worktrees.get(case.revival_checks[call.id].attempt.worktree):
        planned = replace(planned, worktree=worktree.path, worktree_is_plain=worktree.is_plain)
    return planned


def _file_stem(call: Call) -> str:
    return f"{call.number:03d}-{file_name(mask(call.name))}"


def _safe_resume(case: Case, choices: Choices, verdicts: list[Verdict], revives: bool) -> dict[str, object] | None:
    """Return the session to resume and the Workflow tool's input, or None where that would be worse."""
    run = case.chain.merged
    if choices != Choices() or run.continues or not case.script_unchanged or not run.script or not run.sessions:
        return None
    if _anything_was_changed(case, verdicts):
        return None
    repeated = run_again_by_resume([verdict.call for verdict in verdicts], case.runtime_version)
    not_to_repeat = {verdict.call.id for verdict in verdicts if verdict.action != "run"}
    if any(call.id in not_to_repeat for call in repeated) or case.chain.unseen_results:
        return None
    if revives and not continues_conversations(case.runtime_version):
        return None
    return {"session": run.sessions[0], "input": resume_input(run.script.path, run.id, run.args)}


def _anything_was_changed(case: Case, verdicts: list[Verdict]) -> bool:
    """Return whether any attempt had an effect.

    The resume briefs nobody, which is harmless only if no attempt did anything.
    """
    effects = case.inventory.effects
    if effects.made or effects.unexplained or any(leftover.snapshot.has_work for leftover in case.leftovers):
        return True
    attempts = [attempt for verdict in verdicts for attempt in verdict.call.attempts]
    return any(not attempt.transcripts or case.activity.changed_anything(attempt) for attempt in attempts)
