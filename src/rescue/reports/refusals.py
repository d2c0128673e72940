"""Which tools an agent had been refused when it gave its result."""

from rescue.journal.model import Call


def tools_refused_to(call: Call) -> tuple[str, ...]:
    """Return their names, or none if the call has no result."""
    if not call.standing or not call.completed:
        return ()
    denied: list[str] = []
    for attempt in call.conversation_of(call.standing):
        if not attempt.ending.at_a_refusal:  # or it went on from before the refusal
            denied += [tool.name for tool in attempt.tools if tool.fate == "denied"]
    return tuple(dict.fromkeys(denied))
