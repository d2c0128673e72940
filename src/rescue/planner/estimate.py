"""What the relaunch is likely to cost, and how wide the first run went."""

from collections import defaultdict
from itertools import accumulate
from statistics import median

from rescue.journal.model import Attempt
from rescue.narrowing.narrower import Verdict


def remaining_tokens(verdicts: list[Verdict]) -> int | None:
    """For each call to run, the median of completed calls from its place in the script, its phase, or the run."""
    like: dict[tuple[str, str], list[int]] = defaultdict(list)

    def groups(verdict: Verdict) -> list[tuple[str, str]]:
        return [it for it in (("site", verdict.site), ("phase", verdict.call.phase), ("run", "all")) if it[1]]

    for verdict in verdicts:
        if (standing := verdict.call.standing) and standing.completed and standing.tokens:
            for group in groups(verdict):
                like[group].append(standing.tokens)
    medians = {group: median(tokens) for group, tokens in like.items()}
    to_run = [verdict for verdict in verdicts if verdict.action == "run"]
    if not medians or not to_run:
        return None
    return round(sum(next(medians[it] for it in groups(verdict) if it in medians) for verdict in to_run))


def peak_parallel(attempts: list[Attempt]) -> int:
    events = sorted(event for it in attempts if it.started and it.ended for event in ((it.started, 1), (it.ended, -1)))
    return max(accumulate(change for _, change in events), default=0)
