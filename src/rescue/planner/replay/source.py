"""Workflow scripts as text: how one is wrapped to run inside another."""

from importlib.resources import files

from rescue.claude.runs.child_scripts import META
from rescue.journal.narrowed import UNEXPORTED


def prelude() -> str:
    return files(__package__).joinpath("prelude.js").read_text(encoding="utf-8")


def has_meta(script: str) -> bool:
    return META.match(script) is not None


def unexported(script: str) -> str:
    found = META.match(script)
    if found:
        return f"{found[1]}{UNEXPORTED}{script[found.start(2) :]}"
    return script


def as_function(body: str) -> str:
    """Wrap a script in two levels of function, so that it may declare its own `args` or `agent`."""
    return f"(agent, workflow, args, budget, globalThis) => async () => {{\n{body}\n}}"


def returning_meta(script: str) -> str:
    found = META.match(script)
    if not found:
        return ""
    return "return 0," + script[found.end() :]
