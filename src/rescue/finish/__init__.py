"""Take a dead run to its end: observe, decide, act.

`decide.next_action` is the whole policy: a pure function of the plan, the history, the facts and the time. `runner`
carries its answer out and asks again. All that it remembers is in `history`, so it can be killed at any point.

    command      from a command line to a report; `everything` is --all, and `asked` a resume of Claude's
    observe      the facts, read afresh; `planning`, `choices`, `access`, `preflight` and `conversation` are its parts
    waiting      for a limit, for the turn, or for a live run; `ongoing` holds what it shares with `runner`
    rounds       start the hosts of a round, each with one of the `launches`
    recording    what came of a round, with its `audit`
    reporting    what the person is told; `telling` is what Claude is told
    guard        follow a run in the background, where it is `armed`
    queue        one rescue at a time, for the whole machine
"""
