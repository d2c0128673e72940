"""Results as Markdown, or as a file each. What an agent wrote stands in a code block, so that it stays text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rescue.errors import RescueError
from rescue.reports.results.collect import CallResult, Results
from rescue.support.documents import result_text
from rescue.support.markdown import code, escaped, fenced
from rescue.support.secrets import mask
from rescue.support.text import count, file_name, one_line, some

EARLIER = "An earlier result, since replaced"
CAUTIONS = "Before you rely on these"


def summary_line(results: Results) -> str:
    completed, calls = results.standing.completed, results.standing.calls
    if not results.is_whole:
        completed, calls = sum(call.state == "completed" for call in results.calls), len(results.calls)
    first, *rescues = results.chain
    where = f"run {first}"
    if rescues:
        where += f" and its {'rescue' if len(rescues) == 1 else 'rescues'} {', '.join(rescues)}"
    sentence = f"{completed} of {count(calls, 'call')} completed, in {where}."
    if results.returned and completed < calls:
        sentence += " The script went on without the others, so what it returned may be incomplete."
    return sentence


def remark_on(call: CallResult) -> str:
    if call.outdated:
        return "From an earlier launch: the script no longer makes this call."
    if call.by_hand:
        return "You supplied this result."
    if call.refused:
        return f"Its agent gave this result after it was refused {some(call.refused)}, so its work may not be done."
    return ""


def to_markdown(results: Results) -> str:
    parts = [f"# Results of {escaped(results.name)}", summary_line(results)]
    if results.cautions:
        parts.append(_cautions(results.cautions))
    if results.returned:
        parts += ["## What the script returned", fenced(result_text(results.result))]
    if results.error:
        parts += ["## What the script threw", fenced(results.error)]
    for phase, calls in results.by_phase.items():
        parts.append(f"## {escaped(phase) or 'Calls'}")
        for call in calls:
            parts += [f"### {call.number}. {escaped(call.label)}", *about_call(call)]
    return "\n\n".join(parts) + "\n"


def _cautions(cautions: Sequence[str]) -> str:
    bullets = "\n".join(f"- {code(caution)}" for caution in cautions)
    return f"## {CAUTIONS}\n\n{bullets}"


def about_call(call: CallResult) -> Iterator[str]:
    if remark := remark_on(call):
        yield escaped(remark)
    if call.state == "completed":
        yield fenced(result_text(call.result))
    else:
        yield from _about_unfinished(call)
    for result in call.earlier_results:
        yield f"{EARLIER}:\n\n{fenced(result_text(result))}"


def _about_unfinished(call: CallResult) -> Iterator[str]:
    sentence = f"No result: {call.why_unfinished}."
    if call.found_so_far:
        sentence += " This is what it had found so far."
    yield sentence
    for found in call.found_so_far:
        yield f"{found.title}\n\n{fenced(found.text)}"


def as_files(results: Results) -> dict[str, str]:
    """Return each result exactly as it was given, by the name of its file, and any cautions in one more."""
    files = {}
    refusals = [f"{mask(call.label)}: {remark_on(call)}" for call in results.calls if call.refused]
    if results.cautions or refusals:
        files["cautions.md"] = _cautions([*results.cautions, *map(one_line, refusals)]) + "\n"
    if results.returned:
        files[f"result{_suffix(results.result)}"] = result_text(results.result)
    for call in results.calls:
        stem = f"{call.number:03d}-{file_name(mask(call.label))}"
        if call.state == "completed":
            files[stem + _suffix(call.result)] = result_text(call.result)
        elif call.found_so_far:
            files[f"{stem}.unfinished.md"] = "\n\n".join(about_call(call)) + "\n"
        for number, result in enumerate(call.earlier_results, 1):
            files[f"{stem}.earlier-{number}{_suffix(result)}"] = result_text(result)
    return files


def write_files(files: dict[str, str], folder: Path) -> None:
    contents = {folder / name: text.encode("utf-8", "backslashreplace") for name, text in files.items()}
    in_the_way = [path.name for path, content in contents.items() if path.exists() and path.read_bytes() != content]
    if in_the_way:
        raise RescueError(f"{folder} has another {some(in_the_way)}. Nothing was written.\nGive --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)


def _suffix(result: Any) -> str:
    return ".md" if isinstance(result, str) else ".json"
