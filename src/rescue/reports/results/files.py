"""Results as a file each."""

from pathlib import Path
from typing import Any

from rescue.errors import RescueError
from rescue.reports.results.collect import Results
from rescue.reports.results.markdown import about_call
from rescue.support.documents import result_text
from rescue.support.secrets import mask
from rescue.support.text import file_name, some


def as_files(results: Results) -> dict[str, str]:
    """Each result exactly as it was given, by the name of its file."""
    files = {}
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
