"""A script, args or a result that the person gives, in place of one that was lost or of the one that ran."""

import json
import shlex
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rescue.claude.workflow_options import SCHEMA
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
    """Apply --script and --args. What stands in for something lost is no edit, and what replaces a record is."""
    if args is not None and (run.args_are_lost or run.args is None):
        run = replace(run, args=args, args_are_lost=False)
    given = None
    if script_file:
        given = Script(read_given_script(script_file), "file", str(script_file.absolute()))
    if not run.script:
        return replace(run, script=given, args=args or run.args)

    ran = Input(run.script.text, run.args)
    wanted = Input(ran.script, args or ran.args)
    if given and not _same(given.text, ran.script):
        wanted = replace(wanted, script=given.text)
    if wanted == ran:
        return run
    script = Script(wanted.script, "given", (given or run.script).path)
    return replace(run, script=script, args=wanted.args, before_edit=ran)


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
    words = []
    if script_file:
        words += ["--script", shell_word(script_file.absolute())]
    if args:
        words += ["--args", shell_word(args)]
    return tuple(words)


def from_flags(flags: tuple[str, ...]) -> tuple[Path | None, str | None]:
    """Return the script file and the args that `flags_for` was given."""
    words = shlex.split(" ".join(flags))
    given = dict(zip(words[::2], words[1::2], strict=True))
    script_file = Path(given["--script"]) if "--script" in given else None
    return script_file, given.get("--args")


def is_unchanged(script: Script | None) -> bool:
    return script is not None and script.origin in ("record", "launch") and text_or_empty(script.path) == script.text


def edited_since(chain: Chain) -> str:
    """Return the file that the first run was launched from, if it now holds a script that is new to the chain."""
    first, newest = chain.runs[0], chain.merged.script
    if not first.script or not newest or first.continues or first.script.origin == "file":
        return ""
    now = text_or_empty(first.script.path)
    is_new = source.has_meta(now) and not _same(now, first.script.text) and not _same(now, newest.text)
    if not is_new:
        return ""
    return first.script.path


def _same(one: str, other: str) -> bool:
    """Return whether two scripts are the same. An editor may change the line endings, or add one at the end."""
    return one.rstrip().splitlines() == other.rstrip().splitlines()


def read_answers(choices: Choices, by_default: Narrowing) -> dict[str, Any]:
    """Return the results that --answer supplies, by call id."""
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
    name, schema = one_line(verdict.call.name), verdict.options.get(SCHEMA)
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
