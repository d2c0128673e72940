"""Gather a chain's results."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.api_errors import why_it_is_a_gap
from rescue.claude.locate import find
from rescue.claude.outputs import is_blank
from rescue.generator.handoff import AS_DATA, lessons_of
from rescue.journal.chain import read_chain
from rescue.journal.finishes import last_outcome
from rescue.journal.model import Call, State
from rescue.journal.standing import Standing
from rescue.planner.choices import Choices, select_calls
from rescue.planner.narrowing.model import is_by_hand
from rescue.planner.reading import Reading
from rescue.planner.what_is_left import what_is_left
from rescue.reports.refusals import tools_refused_to
from rescue.reports.standing import standing_of_chain
from rescue.support.grouping import grouped
from rescue.support.secrets import mask
from rescue.support.text import one_line


class PartialFinding(Struct, frozen=True):
    """One thing that an unfinished agent said or saw."""

    title: str  # in Markdown
    text: str
    own_words: bool


class CallResult(Struct, frozen=True):
    number: int
    label: str
    phase: str
    state: State
    result: Any = None
    why_unfinished: str = ""
    found_so_far: tuple[PartialFinding, ...] = ()
    by_hand: bool = False  # the person supplied the result
    earlier_results: tuple[Any, ...] = ()  # those that it gave before it was run again, oldest first
    outdated: bool = False  # it belongs to an earlier launch, and the script has moved past it
    refused: tuple[str, ...] = ()  # the tools that its agent had been refused when it gave the result


class Results(Struct, frozen=True):
    run_id: str
    name: str
    chain: tuple[str, ...]
    returned: bool  # the newest run's script returned, though perhaps with calls missing
    result: Any
    error: str
    calls: tuple[CallResult, ...]
    standing: Standing
    is_whole: bool  # and not only some calls that were asked for
    cautions: tuple[str, ...]  # the refusals and doubts that the last `finish` told of

    @property
    def by_phase(self) -> dict[str, list[CallResult]]:
        return grouped(self.calls, lambda call: call.phase)


def collect(reference: str, patterns: tuple[str, ...]) -> Results:
    """Gather the results. With `patterns`, only those calls are taken, and not what the script returned."""
    archive, files = find(reference)
    chain = read_chain(archive, files)
    run = chain.merged
    narrowing = Reading(chain, Path(run.cwd), archive.config).narrower.by_default
    calls = narrowing.calls
    skipped = {verdict.call.id for verdict in narrowing.verdicts if verdict.action == "skip"}
    outdated = skipped & narrowing.stale
    if patterns:
        wanted = {call.id for pattern in patterns for call in select_calls(pattern, calls)}
        calls = [call for call in calls if call.id in wanted]
    else:
        calls = [call for call in calls if call.origin != "replayed"]
    returned = run.kind == "workflow" and chain.newest.came_to_its_end and not patterns
    return Results(
        run_id=run.id,
        name=run.name,
        chain=tuple(chain.run_ids),
        returned=returned,
        result=chain.newest.result if returned else None,
        error=mask(run.error),
        calls=tuple(_of_call(call, call.id in outdated) for call in calls),
        standing=standing_of_chain(chain, archive, what_is_left(chain, narrowing, Choices()) == "nothing"),
        is_whole=not patterns,
        cautions=_cautions(chain.original_id),
    )


def _cautions(original_id: str) -> tuple[str, ...]:
    outcome = last_outcome(original_id)
    if not outcome:
        return ()
    return tuple(one_line(mask(caution), 600) for caution in outcome.denials + outcome.doubts)


def _of_call(call: Call, outdated: bool) -> CallResult:
    earlier = [attempt.result for attempt in call.attempts if attempt.completed and attempt is not call.standing]
    known = CallResult(
        call.number,
        call.name,
        call.phase,
        call.state,
        earlier_results=tuple(result for result in earlier if result != call.result),
        outdated=outdated,
    )
    if call.completed:
        return replace(known, result=call.whole_result, by_hand=is_by_hand(call), refused=tools_refused_to(call))
    return replace(known, why_unfinished=why_it_is_a_gap(call), found_so_far=tuple(_found_by(call)))


def _found_by(call: Call) -> Iterator[PartialFinding]:
    for lesson in lessons_of(call):
        if not is_blank(lesson.body):
            yield PartialFinding(lesson.title.replace(AS_DATA, ":"), lesson.body, lesson.is_own_words)
