"""A script, args or a result that the person gives, in place of one that was lost or of the one that ran."""

import json
import shlex
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.errors import BadUsage, RescueError
from rescue.journal.chain import Chain
from rescue.journal.model import Input, Run, Script
from rescue.planner.call_changes import split_pair
from rescue.planner.choices import Choices, overrides_for
from rescue.planner.narrowing.model import Narrowing, Verdict
from rescue.planner.narrowing.schemas import misfit
from rescue.planner.replay import source
from rescue.planner.replay.sandbox import Replayer
from rescue.support.lines import read_text, text_or_empty
from rescue.support.text import one_line, shell_word


def with_given_input(run: Run, script_file: Path | None, args: str | None) -> Run:
    """What stands in for something lost changes nothing. What replaces something recorded is an edit."""
    if args is not None and (run.args_are_lost or run.args is None):
        run = replace(run, args=args, args_are_lost=False)
    text = read_given_script(script_file) if script_file else None
    path = str(script_file.absolute()) if script_file else ""
    if not run.script:
        return replace(run, script=Script(text, "file", path) if text else None, args=args or run.args)
    ran = Input(run.script.text, run.args)
    wanted = Input(ran.script if text is None or _same(text, ran.script) else text, args or ran.args)
    if wanted == ran:
        return run
    return replace(
        run, script=Script(wanted.script, "given", path or run.script.path), args=wanted.args, before_edit=ran
    )


def read_given_script(path: Path) -> str:
    try:
        text = read_text(path)
    except OSError as error:
        raise RescueError(f"Cannot read {path}: {error.strerror or error}.\nCheck --script.") from None
    fault = "it does not start with `export const meta =`"
    if source.has_meta(text):
        fault = one_line(Replayer(text).syntax_error())
    if fault:
        raise RescueError(f"{path} is not a Workflow script: {fault}.\nMend it and run this again.")
    return text


def flags_for(script_file: Path | None, args: str | None) -> tuple[str, ...]:
    values = {"--script": script_file.absolute() if script_file else None, "--args": args}
    return tuple(word for flag, value in values.items() if value for word in (flag, shell_word(value)))


def from_flags(flags: tuple[str, ...]) -> tuple[Path | None, str | None]:
    """The script file and the args that `flags_for` was given."""
    words = shlex.split(" ".join(flags))
    given = dict(zip(words[::2], words[1::2], strict=True))
    script_file = Path(given["--script"]) if "--script" in given else None
    return script_file, given.get("--args")


def is_unchanged(script: Script | None) -> bool:
    return script is not None and script.origin in ("record", "launch") and text_or_empty(script.path) == script.text


def edited_since(chain: Chain) -> str:
    """The file that the first run was launched from, if it now holds a script that no run of the chain has had."""
    first, newest = chain.runs[0], chain.merged.script
    if not first.script or not newest or first.continues or first.script.origin == "file":
        return ""
    now = text_or_empty(first.script.path)
    is_new = source.has_meta(now) and not _same(now, first.script.text) and not _same(now, newest.text)
    if not is_new:
        return ""
    return first.script.path


def _same(one: str, other: str) -> bool:
    """An editor may change the line endings, or add one at the end."""
    return one.rstrip().splitlines() == other.rstrip().splitlines()


def read_answers(choices: Choices, by_default: Narrowing) -> dict[str, Any]:
    """By call id."""
    answers = {}
    overrides = overrides_for(choices, by_default.calls)
    for pair in choices.answer:
        named, file = split_pair("--answer", pair, by_default.calls)
        for verdict in by_default.verdicts:
            if verdict.call not in named:
                continue
            if (override := overrides.get(verdict.call.id)) in ("skip", "rerun"):
                both = f"--{override} and --answer"
                raise BadUsage(f"{one_line(verdict.call.name)} is named by both {both}.\nChoose one.")
            answers[verdict.call.id] = read_answer(Path(file).expanduser(), verdict)
    return answers


def read_answer(file: Path, verdict: Verdict) -> Any:
    try:
        text = read_text(file)
    except (OSError, ValueError) as error:
        raise BadUsage(f"Cannot read {file}: {getattr(error, 'strerror', error)}.\nCheck --answer.") from None
    name, schema = one_line(verdict.call.name), verdict.options.get("schema")
    if not text.strip():
        raise BadUsage(f"{file} is empty.\nWrite the result of {name} into it.")
    if schema is None:
        return text.replace("\r\n", "\n").removesuffix("\n")
    try:
        result = json.loads(text)
        json.dumps(result, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise BadUsage(f"{name} has a schema, and {file} is not JSON: {error}.\nMend it and run this again.") from None
    if why := misfit(result, schema):
        raise BadUsage(f"{file} does not fit the schema of {name}: {why}.\nIts schema is {json.dumps(schema)}")
    return result
