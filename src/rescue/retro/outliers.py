"""Runs that took far longer, or far more tool calls, than others of the same name."""

from collections.abc import Iterable
from statistics import median

from msgspec.structs import replace

from rescue.findings.attempts import last_trace
from rescue.findings.check import safe_quote
from rescue.journal.model import Run
from rescue.retro.failures import Failure
from rescue.retro.model import Seen
from rescue.text import duration

_FACTOR = 3
_PEERS_NEEDED = 3
_NOTICEABLE_SECONDS = 60
_NOTICEABLE_TOOL_CALLS = 20


def possible_outlier(run: Run) -> Failure | None:
    """The run's longest attempt, which is the evidence should the run prove to be an outlier."""
    attempts = []
    for call in run.calls:
        for attempt in call.attempts:
            attempts.append((attempt, call.name))
    if not attempts:
        return None

    attempts.sort(key=lambda pair: (pair[0].seconds, len(pair[0].tools)))
    longest, label = attempts[-1]
    quote, spot = last_trace(longest)
    return Failure("outlier", "medium", what="", label=label, quote=safe_quote(quote), file=spot.file, line=spot.line)


def confirmed_outlier(possible: Failure, run: Seen, all_runs: Iterable[Seen]) -> Failure | None:
    peers = [other for other in all_runs if other.name == run.name and other is not run]
    if len(peers) < _PEERS_NEEDED:
        return None

    usual_seconds = median(peer.seconds for peer in peers)
    usual_tool_calls = median(peer.tool_calls for peer in peers)
    if run.seconds >= max(_FACTOR * usual_seconds, _NOTICEABLE_SECONDS):
        what = f"It took {duration(run.seconds)}, not the usual {duration(usual_seconds)}."
    elif run.tool_calls >= max(_FACTOR * usual_tool_calls, _NOTICEABLE_TOOL_CALLS):
        what = f"It took {run.tool_calls} tool calls, not the usual {usual_tool_calls:.0f} tool calls."
    else:
        return None
    lost_seconds = max(round(run.seconds - usual_seconds), 0)
    return replace(possible, what=what, lost_seconds=lost_seconds)
