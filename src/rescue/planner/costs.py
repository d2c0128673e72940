"""What tokens cost beside one another. The unit is the price of one token of plain input."""

from rescue.journal.model import Attempt

# These ratios hold for each of Anthropic's models. Agents use the 5-minute cache.
CACHE_WRITE = 1.25
CACHE_READ = 0.1
OUTPUT = 5.0
# A launcher writes its prompt to the cache, reads it once more, and says little. `make bench` measures it.
LAUNCHER = round(7_000 * (CACHE_WRITE + CACHE_READ) + 200 * OUTPUT)


def cost_of(attempt: Attempt) -> float:
    plain_input = attempt.tokens - attempt.output_tokens - attempt.cache_writes
    cache = attempt.cache_writes * CACHE_WRITE + attempt.cache_reads * CACHE_READ
    return plain_input + cache + attempt.output_tokens * OUTPUT
