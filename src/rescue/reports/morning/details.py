"""What one chain published, met and cost. It takes the whole of its transcripts, so few chains get it."""

import copy
from collections.abc import Iterator

from msgspec import Struct

from rescue.claude.locate import Archive
from rescue.findings.check import at_least
from rescue.inventory.reconcile import Effects, duplicates
from rescue.journal.effects.model import Effect
from rescue.journal.model import Call, Run
from rescue.journal.standing import Standing
from rescue.reports.check import Examination, examine
from rescue.reports.refusals import tools_refused_to
from rescue.support.secrets import mask
from rescue.support.text import count, one_line, some

# The verdict, the restarts and the refusals already tell of these.
_TOLD_OTHERWISE = ("never-returned", "restarted", "command-denied")


class Cost(Struct, frozen=True):
    tokens: int  # that the rescue's agents used
    tokens_saved: int  # that starting over would have used again


class Details(Struct, frozen=True):
    published: tuple[Effect, ...]  # by the transcripts; no forge is asked
    refused: tuple[str, ...]
    doubts: tuple[str, ...]
    waits_for_you: tuple[str, ...]
    missing_evidence: tuple[str, ...]
    cost: Cost | None  # None while no rescue has been tried


def details_of(standing: Standing, archive: Archive) -> Details:
    chain_alone = copy.copy(archive)  # so that no other run is searched for a rescue of this one again
    chain_alone.runs = {run_id: archive.runs[run_id] for run_id in standing.chain}
    examination = examine(chain_alone, archive.runs[standing.run_id], offline=True, repo=None)
    run = examination.run

    effects = _effects(examination)
    refused = tuple(_refusals(run))
    doubts = (*_duplicates(run, effects, standing), *_findings(examination))
    cost = _cost(run, standing)
    if outcome := standing.outcome:
        refused = outcome.denials or refused
        doubts = outcome.doubts + doubts
        cost = Cost(outcome.tokens, outcome.tokens_saved)
    return Details(
        published=_each_once(effects),
        refused=tuple(map(mask, refused)),
        doubts=tuple(dict.fromkeys(map(mask, doubts))),
        waits_for_you=tuple(_waits_for_you(standing)),
        missing_evidence=run.damage_messages,
        cost=cost,
    )


def _agents_calls(run: Run) -> list[Call]:
    """Leave out a session's own turns, which the person watched."""
    return [call for call in run.calls if call.origin != "turn"]


def _effects(examination: Examination) -> list[Effect]:
    effects = []
    for call in _agents_calls(examination.run):
        for attempt in call.attempts:
            effects += examination.activity.published[attempt.id].effects
    return effects


def _each_once(effects: list[Effect]) -> tuple[Effect, ...]:
    """Return each thing once, however many times it was pushed or reported, with the branches last."""
    distinct = {effect.describe(): effect for effect in effects}
    return tuple(sorted(distinct.values(), key=lambda effect: effect.kind == "push"))


def _refusals(run: Run) -> Iterator[str]:
    for call in _agents_calls(run):
        if tools := tools_refused_to(call):
            yield f"{one_line(call.name, 40)} gave its result after it was refused {some(tools)}."


def _duplicates(run: Run, effects: list[Effect], standing: Standing) -> Iterator[str]:
    told = " ".join(standing.outcome.doubts) if standing.outcome else ""
    for urls in duplicates(list(run.calls), Effects(made=effects)):
        if not all(url in told for url in urls):
            yield f"These look like duplicates: {' and '.join(urls)}"


def _findings(examination: Examination) -> Iterator[str]:
    agents = {call.number for call in _agents_calls(examination.run)}
    for finding in at_least(examination.findings.shown, "medium"):
        if finding.number in agents and finding.name not in _TOLD_OTHERWISE:
            yield f"{one_line(finding.label, 40)}: {one_line(finding.message)}"


def _waits_for_you(standing: Standing) -> Iterator[str]:
    if standing.verdict == "waiting":
        yield "A permission prompt, in the conversation that launched the run."
    if standing.verdict in ("interrupted", "redone") and standing.worktrees_at_risk:
        yield f"{count(standing.worktrees_at_risk, 'worktree')}, whose work is not saved yet: do not remove any."
    if standing.outcome and standing.outcome.last_words:
        yield f"Claude's answer to the result: {one_line(mask(standing.outcome.last_words), 300)}"


def _cost(run: Run, standing: Standing) -> Cost | None:
    """Work it out from the transcripts, for a chain that no `finish` has left its own figures for."""
    spent = saved = 0
    was_tried = standing.run_id != standing.original_id
    for call in _agents_calls(run):
        for attempt in call.attempts:
            if attempt.apart or attempt.run_id != standing.original_id:
                spent += attempt.tokens
                was_tried = True
            elif attempt.completed and attempt is call.standing:
                saved += attempt.tokens
    return Cost(spent, saved) if was_tried else None
