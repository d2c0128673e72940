"""The commands that only look and tell: list, show, check, watch, stats, results, prune and retro."""
