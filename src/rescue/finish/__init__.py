"""Take a dead run to its end. Only this package starts Claude Code or runs a step.

`decide.next_action` is the whole policy: a pure function of the plan, the history, the limits and the time. `runner`
carries its answer out, records what came of it in `history`, plans again, and asks again. So `finish` can be killed at
any point, and started again.

    command     the lock, the checks and the consent
    planning    each round's plan, with the person's `choices` bound to the calls that they saw
    access      the model, mode and flags of the sessions, and `preflight`, which checks them without the model
    sessions    what each Claude Code is given; `launcher` starts it, and `launcher_hook` holds it to that
"""
