"""Runs that took far longer than others of their name in their project."""

from collections.abc import Iterable
from statistics import median

from msgspec.structs import replace

from rescue.findings.attempts import last_trace
from rescue.findings.check import safe_label, safe_quote
from rescue.journal.model import Attempt, Run
from rescue.reports.retro.failures import CaughtFailure
from rescue.reports.retro.shortlist import Candidate, Seen
from rescue.support.grouping import grouped
from rescue.support.text import duration

_FACTOR = 3
_RUNS_NEEDED = 4
_NOTICEABLE_SECONDS = 60
_NOTICEABLE_TOOL_CALLS = 20


def possible_outlier(run: Run) -> CaughtFailure | None:
    """Return the run's longest attempt, which is the evidence should the run prove to be an outlier."""
    attempts = []
    for call in run.calls:
        if call.origin == "recorded":
            attempts += [(attempt, call) for attempt in call.attempts]
    if not attempts:
        return None
    longest, call = max(attempts, key=lambda pair: (pair[0].seconds, len(pair[0].tools)))
    quote, spot = last_trace(longest)
    return CaughtFailure("outlier", "medium", "", safe_label(call), safe_quote(quote), spot.file, spot.line)


def confirmed_outliers(possible: list[Candidate], seen: dict[str, Seen]) -> list[Candidate]:
    peers_of = grouped(seen.values(), lambda run: (run.project, run.name))
    outliers = []
    for candidate in possible:
        run = seen[candidate.run_id]
        peers = peers_of[run.project, run.name]
        if len(peers) >= _RUNS_NEEDED and (failure := _compared(candidate.failure, run, peers)):
            outliers.append(replace(candidate, failure=failure))
    return outliers


def _compared(possible: CaughtFailure, run: Seen, peers: list[Seen]) -> CaughtFailure | None:
    usual_seconds = median(peer.seconds for peer in peers)
    usual_tool_calls = median(peer.tool_calls for peer in peers)
    if run.seconds >= max(_FACTOR * usual_seconds, _NOTICEABLE_SECONDS):
        what = f"It took {duration(run.seconds)}, not the usual {duration(usual_seconds)}."
    elif run.tool_calls >= max(_FACTOR * usual_tool_calls, _NOTICEABLE_TOOL_CALLS):
        what = f"It took {run.tool_calls} tool calls, not the usual {usual_tool_calls:.0f} tool calls."
    else:
        return None
    return replace(possible, what=what, lost_seconds=max(round(run.seconds - usual_seconds), 0))


def seconds_at_work(attempts: Iterable[Attempt]) -> float:
    """Return for how long at least one of them was at work. The pauses between them do not count."""
    total = covered_until = 0.0
    for started, ended in sorted((one.started, one.ended) for one in attempts if one.started and one.ended):
        total += max(ended - max(started, covered_until), 0)
        covered_until = max(covered_until, ended)
    return total
