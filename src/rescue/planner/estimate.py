"""What the relaunch is likely to cost, and how wide the first run went."""

from collections import defaultdict
from itertools import accumulate
from statistics import median

from rescue.claude.spending import CACHE_READ
from rescue.inventory.revival_checks import RevivalCheck
from rescue.journal.model import Attempt, Call
from rescue.planner.narrowing.model import Verdict

_Group = tuple[str, str]

# Prices, in tokens of plain input. Agents use the 5-minute cache. A read is given its usual price on every model.
CACHE_WRITE = 1.25
OUTPUT = 5.0
# A launcher writes its prompt to the cache, reads it once more, and says little. `make bench` measures it.
LAUNCHER = round(7_000 * (CACHE_WRITE + CACHE_READ) + 200 * OUTPUT)


def remaining_tokens(verdicts: list[Verdict]) -> int | None:
    """Return what the calls that run will take if each starts afresh.

    Each is taken to cost what like calls did: those from its place in the script, else its phase, else the run. A dead
    attempt shows the least that its own call costs, and speaks for its like where none has completed.
    """
    completed: dict[_Group, list[int]] = defaultdict(list)
    dead: dict[_Group, list[int]] = defaultdict(list)
    for verdict in verdicts:
        costs = completed if verdict.call.completed else dead
        if tokens := _longest_conversation(verdict.call):
            for group in _groups(verdict):
                costs[group].append(tokens)
    typical = {group: median(tokens) for group, tokens in dead.items()}
    for group, of_completed in completed.items():
        # An attempt that died early says nothing, and one that had already used more than is usual does.
        usual = median(of_completed)
        typical[group] = median(of_completed + [tokens for tokens in dead[group] if tokens > usual])

    to_run = [verdict for verdict in verdicts if verdict.action == "run"]
    if not typical or not to_run:
        return None
    total = 0.0
    for verdict in to_run:
        like_calls = next(typical[group] for group in _groups(verdict) if group in typical)
        total += max(like_calls, _longest_conversation(verdict.call))
    return round(total)


def tokens_of(call: Call, attempt: Attempt) -> int:
    """Return what the attempt's whole conversation has taken."""
    return sum(part.tokens for part in call.conversation_of(attempt))


def saved_by_reviving(call: Call, check: RevivalCheck) -> int:
    """Return the tokens that reviving saves.

    A revived agent repeats no work, but the cache has expired, so its conversation is paid for once more.
    """
    return max(tokens_of(call, check.attempt) - check.setup.context_tokens, 0)


def cost_saved_by_reviving(revived: list[tuple[Call, RevivalCheck]]) -> int:
    """Return what the work that is not repeated cost, less one fresh reading of each conversation and the extra
    launchers.
    """
    saved = 0.0
    for call, check in revived:
        saved += sum(map(cost_of, call.conversation_of(check.attempt)))
        saved -= check.setup.context_tokens * CACHE_WRITE
    worktrees = sum(bool(check.attempt.worktree) for _, check in revived)
    # Each worktree takes a session, and its result takes one more launch.
    return max(round(saved - (worktrees + bool(worktrees)) * LAUNCHER), 0)


def _longest_conversation(call: Call) -> int:
    return max((tokens_of(call, attempt) for attempt in call.attempts), default=0)


def _groups(verdict: Verdict) -> list[_Group]:
    """Return the groups of like calls that it belongs to, closest first."""
    groups = [("site", verdict.site), ("phase", verdict.call.phase), ("run", "all")]
    return [(kind, name) for kind, name in groups if name]


def peak_parallel(attempts: list[Attempt]) -> int:
    changes = []
    for attempt in attempts:
        if attempt.started and attempt.ended:
            changes += [(attempt.started, 1), (attempt.ended, -1)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def cost_of(attempt: Attempt) -> float:
    plain_input = attempt.tokens - attempt.output_tokens - attempt.cache_writes
    cache = attempt.cache_writes * CACHE_WRITE + attempt.cache_reads * CACHE_READ
    return plain_input + cache + attempt.output_tokens * OUTPUT
