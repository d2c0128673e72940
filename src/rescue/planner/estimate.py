"""What the relaunch is likely to cost, and how wide the first run went."""

from collections import defaultdict
from itertools import accumulate
from statistics import median

from rescue.journal.model import Attempt
from rescue.narrowing.model import Verdict


def remaining_tokens(verdicts: list[Verdict]) -> int | None:
    """For each call to run, the median of completed calls from its place in the script, its phase, or the run."""
    costs: dict[tuple[str, str], list[int]] = defaultdict(list)
    for verdict in verdicts:
        standing = verdict.call.standing
        if standing and standing.completed and standing.tokens:
            for group in _groups(verdict):
                costs[group].append(standing.tokens)
    medians = {group: median(tokens) for group, tokens in costs.items()}
    to_run = [verdict for verdict in verdicts if verdict.action == "run"]
    if not medians or not to_run:
        return None
    total = 0.0
    for verdict in to_run:
        total += next(medians[group] for group in _groups(verdict) if group in medians)
    return round(total)


def _groups(verdict: Verdict) -> list[tuple[str, str]]:
    """The groups of like calls that it belongs to, closest first."""
    groups = [("site", verdict.site), ("phase", verdict.call.phase), ("run", "all")]
    return [(kind, name) for kind, name in groups if name]


def peak_parallel(attempts: list[Attempt]) -> int:
    changes = []
    for attempt in attempts:
        if attempt.started and attempt.ended:
            changes += [(attempt.started, 1), (attempt.ended, -1)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
