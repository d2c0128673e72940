"""The checklist as data. Text that an agent could have shaped is always a `code` span, which no format interprets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from rescue.checklist.playbooks import playbooks_for
from rescue.effects.model import KIND_WORDS, Effect
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.carrying import describe
from rescue.planner.model import STEP_VERBS, Plan, PlannedCall
from rescue.secrets import mask
from rescue.text import count, one_line, some

if TYPE_CHECKING:
    from rescue.status.progress import RescueStatus

_SAFE_LINK = re.compile(r"https?://[\w.:-]+/[\w./#%+-]*", re.ASCII)


class Span(Struct, frozen=True):
    kind: Literal["text", "code", "link"]
    text: str


class Bullet(Struct, frozen=True):
    done: bool | None  # None for a plain remark
    text: str
    spans: tuple[Span, ...]
    command: str = ""


class Section(Struct, frozen=True):
    title: str
    items: tuple[Bullet, ...]


class Checklist(Struct, frozen=True):
    run_id: str
    name: str
    sections: tuple[Section, ...]
    calls: tuple[PlannedCall, ...]


def _code(text: str) -> Span:
    return Span("code", one_line(mask(text), 600))


def _link(url: str) -> Span:
    return Span("link", url) if _SAFE_LINK.fullmatch(url) else _code(url)


def _item(done: bool | None, *parts: str | Span, command: str = "") -> Bullet:
    spans = tuple(it for it in (Span("text", it) if isinstance(it, str) else it for it in parts) if it.text)
    return Bullet(done, "".join(span.text for span in spans), spans, command)


def _about(lead: str, text: str) -> tuple[str | Span, ...]:
    """Nothing when there is no text, as in a shared copy."""
    return (lead, _code(text)) if text else ()


def _advice(line: str) -> Bullet:
    return _item(None, *(Span("code" if place % 2 else "text", part) for place, part in enumerate(line.split("`"))))


def checklist_for(plan: Plan, status: "RescueStatus | None" = None, written: bool = True) -> Checklist:
    """A box is ticked only when `status`, or the plan's having been written, proves it."""
    sections: list[tuple[str, Iterable[Bullet]]] = [
        ("Journal read", _journal(plan)),
        ("Effects that exist", _effects(plan, status)),
        ("Salvage", _salvage(plan, status, written)),
        ("Narrowed script", _script(plan, written)),
        ("Branches freed", _steps(plan, status, destructive=False)),
        ("Agents briefed", _relaunch(plan, status)),
        ("Gates re-run", _gates(status)),
        ("Clean-up (optional, destructive)", _steps(plan, status, destructive=True)),
        *((f"Playbook: {it.title}", map(_advice, it.safe + it.before_relaunch)) for it in playbooks_for(plan)),
    ]
    filled = (Section(title, tuple(items) or (_item(None, "None."),)) for title, items in sections)
    return Checklist(plan.run_id, one_line(plan.name, 80), tuple(filled), plan.calls)


def _journal(plan: Plan) -> Iterator[Bullet]:
    completed = sum(call.state == "completed" for call in plan.calls)
    yield _item(True, f"{completed} of {count(len(plan.calls), 'call')} completed.")
    gaps = [call for call in plan.calls if call.state != "completed"]
    for cause, times in Counter(call.cause for call in gaps).most_common():
        labels = some((call.label for call in gaps if call.cause == cause), 12)
        yield _item(None, f"{times} {CAUSE_WORDS[cause]}: ", _code(labels))
    yield from (_item(None, "Warning: ", _code(warning)) for warning in plan.warnings)


def _effect(effect: Effect, done: bool | None, lead: str = "") -> Bullet:
    state = "the command gave no answer" if effect.certainty == "unknown" else effect.state
    subject = _link(effect.url) if effect.url else _code(effect.subject)
    return _item(
        done,
        lead,
        KIND_WORDS[effect.kind] + " " * bool(effect.subject),
        subject,
        *_about(", ", state),
        *_about(", by ", effect.label),
    )


def _effects(plan: Plan, status: "RescueStatus | None") -> Iterator[Bullet]:
    yield from (_effect(effect, effect.certainty == "confirmed") for effect in plan.effects)
    yield from (
        _effect(effect, None, "Made during the run, by no agent that we can see: ") for effect in plan.unexplained
    )
    for group in status.duplicates if status else plan.duplicates:
        yield _item(
            False, f"Close all but one of these {len(group)}:", *(it for url in group for it in (" ", _link(url)))
        )
    yield from (_item(False, f"Not checked: {what}: ", _code(why)) for what, why in plan.not_checked.items())


def _salvage(plan: Plan, status: "RescueStatus | None", written: bool) -> Iterator[Bullet]:
    for item in plan.salvage:
        where = _about(", saved in ", item.folder)
        yield _item(written, _code(item.label), ": ", _code(describe(item)), *where, command=item.restore)
        if secrets := sum(file.secret and not file.carried for file in item.files):
            yield _item(None, f"{count(secrets, 'file')} of these may hold secrets: saved, but not restored.")
        if item.lost:
            yield _item(None, "Lost with the worktree: ", _code(some(item.lost, 12, 100)))
    for arrival in status.salvage if status else ():
        yield _item(arrival.arrived, "The work of ", _code(arrival.label), f" has arrived. So far: {arrival.state}.")
    yield from (_item(None, "Kept: ", _code(kept.path), ", since ", _code(kept.reason)) for kept in plan.kept)
    yield from (_item(None, "Stash ", _code(f"{it.commit[:12]} {it.message}")) for it in plan.stashes)


def _script(plan: Plan, written: bool) -> Iterator[Bullet]:
    counts = f"reuse {len(plan.having('reuse'))}, run {len(plan.having('run'))}"
    if plan.outcome in ("relaunch", "brief"):
        path = plan.out_dir and f"{plan.out_dir}/{'BRIEF.md' if plan.outcome == 'brief' else 'narrowed.js'}"
        yield _item(written, f"Written: {counts}. ", _code(path))
    elif plan.outcome != "nothing":
        yield _item(False, "Plan again with ", _code("--script FILE"), ": the script is missing or throws.")
    for finding in plan.findings:
        yield _item(False, "Look at the result of ", _code(finding.label), f" ({finding.name}). {finding.message}")


def _steps(plan: Plan, status: "RescueStatus | None", destructive: bool) -> Iterator[Bullet]:
    done = [step.done for step in status.steps] if status else [False] * len(plan.steps)
    for step, is_done in zip(plan.steps, done, strict=True):
        if step.destructive == destructive:
            yield _item(is_done, f"{STEP_VERBS[step.kind]} ", _code(step.subject), command=step.command)


def _relaunch(plan: Plan, status: "RescueStatus | None") -> Iterator[Bullet]:
    if plan.outcome == "nothing":
        return
    relaunches = status.relaunches if status else ()
    where = _about(" from ", plan.launch_dir)
    yield _item(bool(relaunches), "Launched once", *where, ".", command=plan.launch_sentence if plan.out_dir else "")
    yield _item(bool(status and status.briefed), "Each successor was started with its note.")
    missing = some(status.missing, 12) if status and relaunches else ""
    finished = bool(relaunches) and relaunches[-1].state == "finished"
    yield _item(finished, "No call is missing.", *_about(" Still missing: ", missing))


def _gates(status: "RescueStatus | None") -> Iterator[Bullet]:
    for gate in status.gates if status else ():
        yield _item(gate.passed, _code(gate.command), *_about(" for ", gate.label), f": {gate.detail}.")
    if not (status and status.gates):
        yield _item(
            False, "Run the repository's tests on the salvaged work. ", _code("--gate CMD"), " checks for that."
        )
