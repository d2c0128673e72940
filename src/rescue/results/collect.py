"""Gather a chain's results."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from rescue.effects.conduct import Conduct
from rescue.generator.learned import lessons_of
from rescue.journal.api_errors import why_it_is_a_gap
from rescue.journal.chain import read_chain
from rescue.journal.locate import find
from rescue.journal.model import Call, State
from rescue.narrowing.narrower import Narrower
from rescue.planner.choices import select_calls
from rescue.secrets import mask


class Found(Struct, frozen=True):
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
    found_so_far: tuple[Found, ...] = ()


class Results(Struct, frozen=True):
    run_id: str
    name: str
    chain: tuple[str, ...]
    returned: bool  # the newest run's script returned, though perhaps with calls missing
    result: Any
    error: str
    calls: tuple[CallResult, ...]

    @property
    def by_phase(self) -> dict[str, list[CallResult]]:
        phases: dict[str, list[CallResult]] = {}
        for call in self.calls:
            phases.setdefault(call.phase, []).append(call)
        return phases


def collect(reference: str, patterns: tuple[str, ...]) -> Results:
    """With `patterns`, only those calls, and not what the script returned."""
    archive, files = find(reference)
    chain = read_chain(archive, files)
    run = chain.merged
    # Only a replay can tell which of a chain's records are one call.
    calls = Narrower(chain, Path(run.cwd), archive.config, Conduct(run)).by_default.calls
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
        calls=tuple(map(_of_call, calls)),
    )


def _of_call(call: Call) -> CallResult:
    if call.completed:
        return CallResult(call.number, call.name, call.phase, call.state, call.whole_result)
    found = tuple(Found(lesson.title, lesson.body, lesson.is_own_words) for lesson in lessons_of(call) if lesson.body)
    return CallResult(call.number, call.name, call.phase, call.state, None, why_it_is_a_gap(call), found)
