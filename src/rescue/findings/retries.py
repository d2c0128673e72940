"""The finding about one denied call that was tried again and again."""

from collections.abc import Iterator, Sequence

from rescue.claude.tool_names import has_a_plain_target
from rescue.findings.model import Hit
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.support.grouping import grouped

_TRIES = 5


def denial_loops(calls: Sequence[Call]) -> Iterator[tuple[Call, Attempt, Hit]]:
    """Give a hit at the first try. A session's turns are all one agent, and so are the attempts at one call."""
    denials: list[tuple[Call, Attempt, ToolCall]] = []
    for call in calls:
        for attempt in call.attempts:
            denials += [(call, attempt, tool) for tool in attempt.tools if tool.fate == "denied"]
    for tries in grouped(denials, _agent_and_subject).values():
        if len(tries) >= _TRIES:
            call, attempt, tool = tries[0]
            message = f"This was denied, and it was tried {len(tries)} times all the same."
            quote = tool.target if has_a_plain_target(tool) else tool.name
            subject = subject_of_denial(tool)
            yield call, attempt, Hit("denial-loop", message, quote, tool.spot, weight=len(tries), event=subject)


def subject_of_denial(tool: ToolCall) -> str:
    return f"denied {tool.name} {' '.join(tool.target.split())}"


def _agent_and_subject(denial: tuple[Call, Attempt, ToolCall]) -> tuple[str, str]:
    call, _, tool = denial
    agent = "the session" if call.origin == "turn" else call.id
    return agent, subject_of_denial(tool)
