"""Take a dead run to its end. Only this package starts Claude Code or runs a step.

`loop` goes round: plan, wait, then either revive the killed agents or launch the narrowed script. It keeps nothing in
memory that a second `finish` would need, so it can be killed at any point and started again.
"""
