"""What a plan's checklist says. Text that an agent could have shaped is a `code` span, which no format interprets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rescue.generator import names
from rescue.generator.checklist.playbooks import Playbook, playbooks_for
from rescue.generator.checklist.progress import ARRIVAL_WORDS, RescueStatus
from rescue.generator.step_scripts import script_of
from rescue.journal.effects.model import KIND_WORDS, Effect
from rescue.journal.model import CAUSE_WORDS
from rescue.planner.carry_salvage import describe
from rescue.planner.model import (
    CHECKOUT_KINDS,
    REFUSED,
    STEP_VERBS,
    Plan,
    PlannedCall,
    StepKind,
    why_there_is_no_script,
)
from rescue.support.patterns import regex
from rescue.support.secrets import mask
from rescue.support.text import count, one_line, shell_word, some

# https://github.com/acme/shop/pull/12, with no character that could end a link or an attribute
_SAFE_LINK = regex(r"https?://[\w.:-]+/[\w./#%+-]*", re.ASCII)
_MOST_NAMED = 12

SpanKind = Literal["text", "code", "link"]
_OUTSIDE_AND_INSIDE_BACKTICKS: tuple[SpanKind, ...] = ("text", "code")


class Span(Struct, frozen=True):
    kind: SpanKind
    text: str


class Bullet(Struct, frozen=True):
    done: bool | None  # None for a plain remark
    text: str
    spans: tuple[Span, ...]
    command: str = ""
    script: str = ""  # that holds the command, and that a reader is shown in its place

    @property
    def shown_command(self) -> str:
        return "" if self.script else self.command


class Section(Struct, frozen=True):
    title: str
    items: tuple[Bullet, ...]


class Checklist(Struct, frozen=True):
    run_id: str
    name: str
    sections: tuple[Section, ...]
    calls: tuple[PlannedCall, ...]


def code(text: str) -> Span:
    return Span("code", one_line(mask(text), 600))


def link(url: str) -> Span:
    return Span("link", url) if _SAFE_LINK.fullmatch(url) else code(url)


def detail(lead: str, text: str) -> list[str | Span]:
    """Return the text as code after its lead, or nothing when there is no text, as in a shared copy."""
    return [lead, code(text)] if text else []


def task(done: bool | None, *parts: str | Span, command: str = "") -> Bullet:
    spans = []
    for part in parts:
        span = Span("text", part) if isinstance(part, str) else part
        if span.text:
            spans.append(span)
    return Bullet(done, "".join(span.text for span in spans), tuple(spans), command)


def remark(*parts: str | Span) -> Bullet:
    """Return a bullet with no box."""
    return task(None, *parts)


def checklist_for(plan: Plan, status: RescueStatus | None = None, written: bool = True) -> Checklist:
    """Make the checklist. A box is ticked only when `status`, or the plan's having been written, proves it."""
    sections = [
        _section("Journal read", _journal(plan, status)),
        _section("Effects that exist", _effects(plan, status)),
        _section("Salvage", _salvage(plan, status, written)),
        _section("Narrowed script", _script(plan, written)),
        _section("Branches freed", _steps(plan, status, ("pin", "free", *CHECKOUT_KINDS), written)),
        _section("Agents briefed", _relaunch(plan, status)),
        _section("Gates re-run", _gates(status)),
        _section("Clean-up (optional, destructive)", _steps(plan, status, ("remove",), written)),
    ]
    if status and status.standing:
        standing = status.standing
        next_step = task(None, code(standing.sentence), command=standing.next_step.command)
        sections.append(_section("Next", [next_step]))
    for playbook in playbooks_for(plan):
        sections.append(_section(f"Playbook: {playbook.title}", _advice(playbook)))
    return Checklist(plan.run_id, one_line(mask(plan.name), 80), tuple(sections), tuple(map(_masked, plan.calls)))


def _masked(call: PlannedCall) -> PlannedCall:
    return replace(call, label=mask(call.label), reason=mask(call.reason), told=mask(call.told))


def _section(title: str, bullets: Iterable[Bullet]) -> Section:
    return Section(title, tuple(bullets) or (remark("None."),))


def _journal(plan: Plan, status: RescueStatus | None) -> Iterator[Bullet]:
    gaps = plan.gaps
    completed, calls = len(plan.calls) - len(gaps), len(plan.calls)
    if status and status.standing:
        completed, calls = status.standing.completed, status.standing.calls
    yield task(True, f"{completed} of {count(calls, 'call')} completed.")
    if status and status.relaunches and gaps:
        yield remark("When the plan was made, these were missing:")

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
    parts: list[str | Span] = [KIND_WORDS[effect.kind]]
    if effect.subject:
        parts = [f"{parts[0]} ", link(effect.url) if effect.url else code(effect.subject)]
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
        name = names.BRIEF if plan.outcome == "brief" else names.SCRIPT
        yield task(written, f"Written: {counts}. ", code(plan.out_dir and f"{plan.out_dir}/{name}"))
    elif plan.outcome in REFUSED:
        fact, next_step = why_there_is_no_script(plan)
        yield task(False, f"{fact} ", code(next_step))
    elif plan.outcome != "nothing":
        yield task(False, "Plan again with ", code("--script FILE"), ": the script is missing or throws.")
    for finding in plan.findings:
        yield task(False, "Look at the result of ", code(finding.label), f" ({finding.name}). {finding.message}")


def _steps(plan: Plan, status: RescueStatus | None, kinds: tuple[StepKind, ...], written: bool) -> Iterator[Bullet]:
    """Yield a box for each step, and then the scripts that take them. A step's own command can fill a screen."""
    scripts = []
    for index, step in enumerate(plan.steps):
        if step.kind not in kinds:
            continue
        done = status is not None and status.steps[index].done
        bullet = task(done, f"{STEP_VERBS[step.kind]} ", code(step.subject), command=step.command)
        yield replace(bullet, script=script_of(step))
        scripts.append(script_of(step))

    if not plan.out_dir:  # a shared copy
        return
    for script in dict.fromkeys(scripts):
        if written:
            yield task(None, "The commands are in a script:", command=f"sh {shell_word(Path(plan.out_dir, script))}")
        else:
            yield remark(code(f"rescue plan {plan.run_id}"), " writes the commands into ", code(script))


def _relaunch(plan: Plan, status: RescueStatus | None) -> Iterator[Bullet]:
    if plan.outcome == "nothing":
        return
    launched = bool(status and status.relaunches)
    finished = bool(status and launched and status.relaunches[-1].state == "finished")
    missing = some(status.missing, _MOST_NAMED) if status and launched else ""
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
        for kind, text in zip(cycle(_OUTSIDE_AND_INSIDE_BACKTICKS), line.split("`"), strict=False):
            spans.append(Span(kind, text))
        yield remark(*spans)
