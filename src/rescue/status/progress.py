"""How far a rescue has come, from evidence alone."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.errors import RescueError
from rescue.folder.reading import read_plan
from rescue.inventory.reconcile import duplicates
from rescue.inventory.survey import Inventory
from rescue.journal.model import Attempt, Run
from rescue.planner.model import Plan, Salvage, Step
from rescue.planner.plan import Case
from rescue.status.arrival import Arrival, arrival_of, restored_at
from rescue.status.gates import Gate, gate_seen
from rescue.text import local_time, shell_word


class StepState(Struct, frozen=True):
    title: str
    command: str
    destructive: bool
    done: bool


class Relaunch(Struct, frozen=True):
    run_id: str
    state: Literal["running", "finished", "interrupted"]


class RescueStatus(Struct, frozen=True):
    run_id: str
    out_dir: str
    steps: tuple[StepState, ...]
    relaunches: tuple[Relaunch, ...]
    missing: tuple[str, ...]
    duplicates: tuple[tuple[str, ...], ...]
    salvage: tuple[Arrival, ...]
    gates: tuple[Gate, ...]
    briefed: bool  # every call that had a handoff or a restore has been started by a narrowed script
    not_checked: dict[str, str]
    done: bool
    next: str
    error: str = ""  # what the relaunch threw


def stored_plan(case: Case) -> Plan | None:
    """The newest plan that asked for a relaunch, or failing that the newest."""
    plans = [plan for folder in (*case.earlier_folders, case.out_dir) if (plan := read_plan(folder))]
    plans = [plan for plan in plans if any(run.id == plan.run_id for run in case.chain.runs) or case.chain.earlier]
    return max(reversed(plans), key=lambda plan: (plan.outcome != "nothing", len(plan.chain)), default=None)


def require_plan(case: Case) -> Plan:
    if plan := stored_plan(case):
        return plan
    run_id = case.chain.merged.id
    raise RescueError(f"{run_id} has no plan in {case.out_dir.parent}.\nMake one with: rescue plan {run_id}")


def status_of(case: Case, plan: Plan, gates: Sequence[str]) -> RescueStatus:
    planned = {attempt.id for call in plan.calls for attempt in call.attempts}
    successors = [it for call in case.calls for it in call.attempts if it.id not in planned]
    # A built-in resume goes on in the same run, and so may the relaunch of plain subagents.
    later = [
        run for run in case.chain.runs if run.id not in plan.chain or any(it.run_id == run.id for it in successors)
    ]
    carried = [item for item in plan.salvage if item.has_work and _is_carried(item, plan)]
    heirs = {item.name: _heirs(case, plan, item, successors) for item in carried}
    arrivals = [arrival_of(item, heirs[item.name], case) for item in carried]
    seen = [gate_seen(gate, it.label, heirs[it.name], partial(restored_at, it)) for gate in gates for it in carried]
    seen = seen or [gate_seen(gate, "", successors, lambda _: -1) for gate in gates]
    finished = bool(later) and plan.kind == "workflow" and case.chain.newest.finished
    to_run = [it.call.name for it in case.by_default.verdicts if it.action == "run"]
    missing = () if finished else tuple(to_run if later else (call.label for call in plan.having("run")))
    started = {it.id for call in case.calls if any(a in successors for a in call.attempts) for it in call.attempts}
    waiting = [
        call for call in plan.having("run") if call.handoff and not any(it.id in started for it in call.attempts)
    ]
    steps = [StepState(it.title, it.command, it.destructive, _is_done(it, case.inventory)) for it in plan.steps]
    doubled = duplicates(case.calls, case.inventory.effects)
    relaunched = (bool(later) and not case.live and not missing) or plan.outcome == "nothing"
    done = relaunched and not doubled and all(it.arrived for it in arrivals) and all(it.passed for it in seen)
    return RescueStatus(
        run_id=plan.run_id,
        out_dir=plan.out_dir,
        steps=tuple(steps),
        relaunches=tuple(Relaunch(run.id, _state(run, case, bool(missing))) for run in later),
        missing=missing,
        duplicates=tuple(map(tuple, doubled)),
        salvage=tuple(arrivals),
        gates=tuple(seen),
        briefed=bool(later) and not waiting,
        not_checked=case.inventory.not_checked,
        done=done,
        next=_next(plan, case, steps, bool(later), bool(missing), done),
    )


def _is_carried(item: Salvage, plan: Plan) -> bool:
    return bool(item.restore) or (item.kind == "checkout" and any(it.id == item.call for it in plan.having("run")))


def _heirs(case: Case, plan: Plan, item: Salvage, successors: list[Attempt]) -> list[Attempt]:
    """Later attempts at the same call, and any other that ran its restore commands."""
    earlier = {attempt.id for call in plan.calls if call.id == item.call for attempt in call.attempts}
    same_call = {it.id for call in case.calls if any(a.id in earlier for a in call.attempts) for it in call.attempts}
    return [it for it in successors if it.id in same_call or (item.restore and restored_at(item, it) is not None)]


def _is_done(step: Step, inventory: Inventory) -> bool:
    worktree = inventory.worktrees.get(Path(step.worktree).name)
    return inventory.repository is not None and (not worktree or not (step.destructive or worktree.holds_branch))


def _state(run: Run, case: Case, missing: bool) -> Literal["running", "finished", "interrupted"]:
    if run is case.chain.newest and case.live:
        return "running"
    return "finished" if run.finished or (run is case.chain.newest and run.over and not missing) else "interrupted"


def _next(plan: Plan, case: Case, steps: list[StepState], started: bool, missing: bool, done: bool) -> str:
    if case.live:
        return f"It is running. Follow it with: rescue watch {case.chain.newest.id}"
    if started and missing:
        return f"Plan the rest with: rescue plan {case.chain.newest.id}"
    if not started and any(not step.done and not step.destructive for step in steps):
        return f"Free the branches with: sh {shell_word(f'{plan.out_dir}/free-branches.sh')}"
    if not started and plan.will_throw:
        return f"Mend the script, which would throw again, and give it to: rescue plan {plan.run_id} --script FILE"
    if not started and plan.launch_sentence:
        waiting = plan.resets_at and plan.resets_at > time.time()
        when = f"After the limit resets at {local_time(plan.resets_at or 0)}, start" if waiting else "Start"
        return f"{when} Claude Code in {plan.launch_dir} and paste, only once: {plan.launch_sentence}"
    if not done:
        return "Look at what is not ticked above before you remove anything."
    return "Only the optional clean-up is left." if not all(step.done for step in steps) else "Nothing is left to do."
