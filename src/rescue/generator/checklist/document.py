"""What a plan's checklist says, section by section, whichever format it is shown in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rescue.generator.checklist.model import Bullet, Checklist, Section, Span, code, detail, link, remark, task
from rescue.generator.checklist.playbooks import Playbook, playbooks_for
from rescue.generator.folder import names
from rescue.generator.progress.arrival import ARRIVAL_WORDS
from rescue.journal.effects.model import KIND_WORDS, Effect
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.carrying import describe
from rescue.planner.model import CHECKOUT_KINDS, REFUSED, STEP_VERBS, Plan, PlannedCall, StepKind
from rescue.planner.refusals import why_there_is_no_script
from rescue.support.secrets import mask
from rescue.support.text import count, one_line, some

if TYPE_CHECKING:
    from rescue.generator.progress.status import RescueStatus


_MOST_NAMED = 12


def checklist_for(plan: Plan, status: RescueStatus | None = None, written: bool = True) -> Checklist:
    """A box is ticked only when `status`, or the plan's having been written, proves it."""
    sections = [
        _section("Journal read", _journal(plan)),
        _section("Effects that exist", _effects(plan, status)),
        _section("Salvage", _salvage(plan, status, written)),
        _section("Narrowed script", _script(plan, written)),
        _section("Branches freed", _steps(plan, status, ("pin", "free", *CHECKOUT_KINDS))),
        _section("Agents briefed", _relaunch(plan, status)),
        _section("Gates re-run", _gates(status)),
        _section("Clean-up (optional, destructive)", _steps(plan, status, ("remove",))),
    ]
    for playbook in playbooks_for(plan):
        sections.append(_section(f"Playbook: {playbook.title}", _advice(playbook)))
    return Checklist(plan.run_id, one_line(mask(plan.name), 80), tuple(sections), tuple(map(_masked, plan.calls)))


def _masked(call: PlannedCall) -> PlannedCall:
    return replace(call, label=mask(call.label), reason=mask(call.reason), told=mask(call.told))


def _section(title: str, bullets: Iterable[Bullet]) -> Section:
    return Section(title, tuple(bullets) or (remark("None."),))


def _journal(plan: Plan) -> Iterator[Bullet]:
    gaps = [call for call in plan.calls if call.state != "completed"]
    completed = len(plan.calls) - len(gaps)
    yield task(True, f"{completed} of {count(len(plan.calls), 'call')} completed.")

    for cause, times in Counter(call.cause for call in gaps).most_common():
        labels = [call.label for call in gaps if call.cause == cause]
        yield remark(f"{times} {CAUSE_WORDS[cause]}: ", code(some(labels, _MOST_NAMED)))
    for warning in plan.warnings:
        yield remark("Warning: ", code(warning))


def _effects(plan: Plan, status: RescueStatus | None) -> Iterator[Bullet]:
    for effect in plan.effects:
        yield task(effect.certainty == "confirmed", *_effect_in_words(effect))
    for effect in plan.unexplained:
        yield remark("Made during the run, by no agent that we can see: ", *_effect_in_words(effect))

    duplicates = status.duplicates if status else plan.duplicates
    for urls in duplicates:
        parts: list[str | Span] = [f"Close all but one of these {len(urls)}:"]
        for url in urls:
            parts += [" ", link(url)]
        yield task(False, *parts)

    for what, reason in plan.not_checked.items():
        yield task(False, f"Not checked: {what}: ", code(reason))


def _effect_in_words(effect: Effect) -> list[str | Span]:
    kind = KIND_WORDS[effect.kind]
    parts: list[str | Span]
    if effect.url:
        parts = [f"{kind} ", link(effect.url)]
    elif effect.subject:
        parts = [f"{kind} ", code(effect.subject)]
    else:
        parts = [kind]

    state = "the command gave no answer" if effect.certainty == "unknown" else effect.state
    return parts + detail(", ", state) + detail(", by ", effect.label)


def _salvage(plan: Plan, status: RescueStatus | None, written: bool) -> Iterator[Bullet]:
    for work in plan.salvage:
        saved_in = detail(", saved in ", work.folder)
        yield task(written, code(work.label), ": ", code(describe(work)), *saved_in, command=work.restore)
        withheld = [file for file in work.files if file.secret and not file.carried]
        if withheld:
            yield remark(f"{count(len(withheld), 'file')} of these may hold secrets: saved, but not restored.")
        if work.lost:
            yield remark("Lost with the worktree: ", code(some(work.lost, _MOST_NAMED, width=100)))

    if status:
        for arrival in status.salvage:
            yield task(arrival.arrived, "What ", code(arrival.label), f" left {ARRIVAL_WORDS[arrival.state]}.")
    for kept in plan.kept:
        yield remark("Kept: ", code(kept.path), ", since ", code(kept.reason))
    for stash in plan.stashes:
        yield remark("Stash ", code(f"{stash.commit[:12]} {stash.message}"))


def _script(plan: Plan, written: bool) -> Iterator[Bullet]:
    if plan.outcome in ("relaunch", "brief"):
        counts = f"reuse {len(plan.having('reuse'))}, run {len(plan.having('run'))}"
        yield task(written, f"Written: {counts}. ", code(_path_to_launch(plan)))
    elif plan.outcome in REFUSED:
        fact, next_step = why_there_is_no_script(plan)
        yield task(False, f"{fact} ", code(next_step))
    elif plan.outcome != "nothing":
        yield task(False, "Plan again with ", code("--script FILE"), ": the script is missing or throws.")
    for finding in plan.findings:
        yield task(False, "Look at the result of ", code(finding.label), f" ({finding.name}). {finding.message}")


def _path_to_launch(plan: Plan) -> str:
    if not plan.out_dir:
        return ""
    name = names.BRIEF if plan.outcome == "brief" else names.SCRIPT
    return f"{plan.out_dir}/{name}"


def _steps(plan: Plan, status: RescueStatus | None, kinds: tuple[StepKind, ...]) -> Iterator[Bullet]:
    for index, step in enumerate(plan.steps):
        if step.kind in kinds:
            done = status is not None and status.steps[index].done
            yield task(done, f"{STEP_VERBS[step.kind]} ", code(step.subject), command=step.command)


def _relaunch(plan: Plan, status: RescueStatus | None) -> Iterator[Bullet]:
    if plan.outcome == "nothing":
        return
    launched = False
    finished = False
    missing = ""
    if status and status.relaunches:
        launched = True
        finished = status.relaunches[-1].state == "finished"
        missing = some(status.missing, _MOST_NAMED)

    command = plan.launch_sentence if plan.out_dir else ""
    yield task(launched, "Launched once", *detail(" from ", plan.launch_dir), ".", command=command)
    yield task(bool(status and status.briefed), "Each successor was started with its note.")
    yield task(finished, "No call is missing.", *detail(" Still missing: ", missing))


def _gates(status: RescueStatus | None) -> Iterator[Bullet]:
    if not status or not status.gates:
        yield task(False, "Run the repository's tests on the salvaged work. ", code("--gate CMD"), " checks for that.")
        return
    for gate in status.gates:
        yield task(gate.passed, code(gate.command), *detail(" for ", gate.label), f": {gate.detail}.")


def _advice(playbook: Playbook) -> Iterator[Bullet]:
    for line in playbook.safe + playbook.before_relaunch:
        spans = []
        for index, text in enumerate(line.split("`")):
            between_backticks = index % 2 == 1
            spans.append(Span("code" if between_backticks else "text", text))
        yield remark(*spans)
