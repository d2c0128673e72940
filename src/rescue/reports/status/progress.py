"""How far a rescue has come, from evidence alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from rescue.errors import RescueError
from rescue.generator.checklist.progress import Gate, Relaunch, RelaunchState, RescueStatus, StepState
from rescue.generator.store import read_plan
from rescue.inventory.reconcile import duplicates
from rescue.inventory.trash import prune_candidates_in, read_pins
from rescue.journal.model import Attempt, Run
from rescue.planner.case import Case
from rescue.planner.checkout_steps import SET_ASIDE
from rescue.planner.model import Plan, PlannedCall, Salvage, Step
from rescue.reports.standing import standing_of_case
from rescue.reports.status.gates import gate_seen
from rescue.reports.status.next_step import next_step_in_words
from rescue.reports.status.salvage_arrival import arrival_of, restored_at
from rescue.support.secrets import mask


def stored_plan(case: Case) -> Plan | None:
    """Return the newest plan that asked for a relaunch, or failing that the newest."""
    plans = []
    for folder in (*case.earlier_folders, case.out_dir):
        plan = read_plan(folder)
        # With an earlier script in the chain, the plan may be for a run whose files have expired.
        if plan and (plan.run_id in case.chain.run_ids or case.chain.earlier):
            plans.append(plan)
    return max(reversed(plans), key=lambda plan: (plan.outcome != "nothing", len(plan.chain)), default=None)


def require_plan(case: Case) -> Plan:
    if plan := stored_plan(case):
        return plan
    standing = standing_of_case(case)
    message = f"{standing.run_id} has no plan in {case.out_dir.parent}.\n{standing.sentence}."
    if standing.verdict != "being_finished":
        message += f"\nNext: {standing.next_step.command}"
    if standing.next_step.action == "finish":
        message += f"\nOr, for a plan alone: rescue plan {standing.run_id}"
    raise RescueError(message)


def status_of(case: Case, plan: Plan, gates: Sequence[str]) -> RescueStatus:
    since = _SincePlan(case, plan)
    standing = standing_of_case(case)
    steps = [
        StepState(step.title, step.command, step.destructive, _is_done(step, plan, case), step.kind)
        for step in plan.steps
    ]
    arrivals = [arrival_of(item, since.heirs_of(item), case) for item in since.carried]
    gates_seen = since.gates_seen(gates)
    doubled = duplicates(case.calls, case.inventory.effects)

    run_is_complete = (since.launched and case.finished) or plan.outcome == "nothing"
    work_arrived = all(arrival.arrived for arrival in arrivals)
    gates_passed = all(gate.passed for gate in gates_seen)
    done = run_is_complete and work_arrived and gates_passed and not doubled
    return RescueStatus(
        run_id=plan.run_id,
        out_dir=plan.out_dir,
        steps=tuple(steps),
        relaunches=tuple(Relaunch(run.id, _state_of(run, case)) for run in since.relaunches),
        missing=since.missing_calls(),
        duplicates=tuple(map(tuple, doubled)),
        salvage=tuple(arrivals),
        gates=tuple(gates_seen),
        briefed=since.launched and since.every_handoff_was_taken(),
        not_checked=case.inventory.not_checked,
        done=done,
        next=next_step_in_words(standing, plan, steps, since.launched, done),
        error=mask(case.chain.newest.error) if since.launched else "",
        left_behind=_left_behind(case) if done else {},
        standing=standing,
    )


class _SincePlan:
    """What has happened in the chain since the plan was written."""

    def __init__(self, case: Case, plan: Plan) -> None:
        self.case = case
        self.plan = plan
        known_then = _attempt_ids(plan.calls)
        self.successors = [attempt for attempt in case.run.attempts if attempt.id not in known_then]
        # A built-in resume goes on in the same run, and so may the relaunch of plain subagents.
        went_on = {attempt.run_id for attempt in self.successors}
        self.relaunches = [run for run in case.chain.runs if run.id not in plan.chain or run.id in went_on]
        self.launched = bool(self.relaunches)
        self.carried = [item for item in plan.salvage if item.has_work and self._is_carried(item)]

    def _is_carried(self, item: Salvage) -> bool:
        if item.kind == "checkout":
            return any(call.id == item.call for call in self.plan.having("run"))
        return bool(item.restore)

    def successors_of(self, call_id: str) -> list[Attempt]:
        """Return the call's new attempts. Its id may change from plan to plan, so it is known by its earlier ones."""
        earlier = _attempt_ids(call for call in self.plan.calls if call.id == call_id)
        for call in self.case.calls:
            if any(attempt.id in earlier for attempt in call.attempts):
                return [attempt for attempt in call.attempts if attempt in self.successors]
        return []

    def heirs_of(self, item: Salvage) -> list[Attempt]:
        """Return the later attempts at the same call, and any other that ran its restore commands."""
        of_same_call = self.successors_of(item.call)
        restorers = [it for it in self.successors if item.restore and restored_at(item, it) is not None]
        return [attempt for attempt in self.successors if attempt in of_same_call + restorers]

    def gates_seen(self, gates: Sequence[str]) -> list[Gate]:
        if not self.carried:  # with no restore to wait for, any run of a gate counts
            return [gate_seen(gate, "", self.successors, lambda _: -1) for gate in gates]
        seen = []
        for gate in gates:
            for item in self.carried:
                seen.append(gate_seen(gate, item.label, self.heirs_of(item), partial(restored_at, item)))
        return seen

    def missing_calls(self) -> tuple[str, ...]:
        if not self.launched:
            return tuple(call.label for call in self.plan.having("run"))
        if self.case.left == "nothing":
            return ()
        return tuple(verdict.call.name for verdict in self.case.by_default.verdicts if verdict.action == "run")

    def every_handoff_was_taken(self) -> bool:
        return all(self.successors_of(call.id) for call in self.plan.having("run") if call.handoff)


def _attempt_ids(calls: Iterable[PlannedCall]) -> set[str]:
    ids = set()
    for call in calls:
        ids |= {attempt.id for attempt in call.attempts}
    return ids


def _is_done(step: Step, plan: Plan, case: Case) -> bool:
    inventory = case.inventory
    if not inventory.repository:
        return False
    if step.kind == "pin":
        pins = read_pins(inventory.repository)
        known_then = _attempt_ids(plan.calls)
        used_then = {attempt.worktree for attempt in case.run.attempts if attempt.id in known_then}
        pinned = [worktree for name, worktree in inventory.worktrees.items() if name in used_then and worktree.head]
        return all(worktree.head in pins.get(worktree.name, ()) for worktree in pinned)
    if step.kind == "switch":
        return not case.left_branch
    if step.kind == "bring_back":
        return not case.unpacked_commits and not any(work.recoverable for work in case.shared.missing.values())
    if step.kind == "set_aside":
        return any(stash.message.endswith(SET_ASIDE + case.chain.runs[0].id) for stash in inventory.stashes)
    worktree = inventory.worktrees.get(Path(step.worktree).name)
    if not worktree:
        return True
    return step.kind == "free" and not worktree.holds_branch


def _left_behind(case: Case) -> dict[str, int]:
    repository = case.inventory.repository
    if not repository:
        return {}
    own = {attempt.worktree for attempt in case.run.attempts}
    left = [it for it in prune_candidates_in(repository) if it.run_id in case.chain.run_ids or it.worktree in own]
    return dict(Counter(item.kind for item in left))


def _state_of(run: Run, case: Case) -> RelaunchState:
    if run is not case.chain.newest:
        return "finished" if run.lost_nothing else "interrupted"
    if case.live:
        return "running"
    return "finished" if case.finished else "interrupted"
