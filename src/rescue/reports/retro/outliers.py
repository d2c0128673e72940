"""Runs that took far longer, or far more tool calls, than others of the same name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median

from msgspec.structs import replace

from rescue.journal.model import Attempt, Run
from rescue.planner.findings.attempts import last_trace
from rescue.planner.findings.check import safe_quote
from rescue.reports.retro.failures import Failure
from rescue.reports.retro.model import Seen
from rescue.support.text import duration

_FACTOR = 3
_PEERS_NEEDED = 3
_NOTICEABLE_SECONDS = 60
_NOTICEABLE_TOOL_CALLS = 20


def possible_outlier(run: Run) -> Failure | None:
    """The run's longest attempt, which is the evidence should the run prove to be an outlier."""
    attempts = []
    for call in run.calls:
        if call.origin == "recorded":
            attempts += [(attempt, call.name) for attempt in call.attempts]
    if not attempts:
        return None

    attempts.sort(key=lambda pair: (pair[0].seconds, len(pair[0].tools)))
    longest, label = attempts[-1]
    quote, spot = last_trace(longest)
    return Failure("outlier", "medium", what="", label=label, quote=safe_quote(quote), file=spot.file, line=spot.line)


def seconds_at_work(attempts: Iterable[Attempt]) -> float:
    """For how long at least one of them was at work. The pauses between them do not count."""
    total = covered_until = 0.0
    for started, ended in sorted((one.started, one.ended) for one in attempts if one.started and one.ended):
        total += max(ended - max(started, covered_until), 0)
        covered_until = max(covered_until, ended)
    return total


def usual_by_name(all_runs: Iterable[Seen]) -> dict[str, tuple[float, float]]:
    """The median seconds and tool calls, for each name that enough runs have."""
    by_name = defaultdict(list)
    for run in all_runs:
        by_name[run.name].append(run)
    return {
        name: (median(run.seconds for run in runs), median(run.tool_calls for run in runs))
        for name, runs in by_name.items()
        if len(runs) > _PEERS_NEEDED
    }


def confirmed_outlier(possible: Failure, run: Seen, usual: Mapping[str, tuple[float, float]]) -> Failure | None:
    if run.name not in usual:
        return None
    usual_seconds, usual_tool_calls = usual[run.name]
    if run.seconds >= max(_FACTOR * usual_seconds, _NOTICEABLE_SECONDS):
        what = f"It took {duration(run.seconds)}, not the usual {duration(usual_seconds)}."
    elif run.tool_calls >= max(_FACTOR * usual_tool_calls, _NOTICEABLE_TOOL_CALLS):
        what = f"It took {run.tool_calls} tool calls, not the usual {usual_tool_calls:.0f} tool calls."
    else:
        return None
    lost_seconds = max(round(run.seconds - usual_seconds), 0)
    return replace(possible, what=what, lost_seconds=lost_seconds)
