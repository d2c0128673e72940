"""Have Claude Code carry out a `Launch`: stage its agents, start its host, and hold that host to it."""
