"""Results as Markdown. What an agent wrote stands in a code block, so that it stays text."""

from collections.abc import Iterator

from rescue.documents import result_text
from rescue.markdown import escaped, fenced
from rescue.results.collect import CallResult, Results
from rescue.text import count


def standing_of(results: Results) -> str:
    completed = sum(call.state == "completed" for call in results.calls)
    return f"{completed} of {count(len(results.calls), 'call')} completed, in {', '.join(results.chain)}."


def to_markdown(results: Results) -> str:
    parts = [f"# Results of {escaped(results.name)}", standing_of(results)]
    if results.returned:
        parts += ["## What the script returned", fenced(result_text(results.result))]
    if results.error:
        parts += ["## What the script threw", fenced(results.error)]
    for phase, calls in results.by_phase.items():
        parts.append(f"## {escaped(phase) or 'Calls'}")
        for call in calls:
            parts += [f"### {call.number}. {escaped(call.label)}", *about_call(call)]
    return "\n\n".join(parts) + "\n"


def about_call(call: CallResult) -> Iterator[str]:
    if call.state == "completed":
        yield fenced(result_text(call.result))
        return
    yield f"No result: {call.why_unfinished}." + (" This is what it had found so far." if call.found_so_far else "")
    for found in call.found_so_far:
        yield f"{found.title}\n\n{fenced(found.text)}"
