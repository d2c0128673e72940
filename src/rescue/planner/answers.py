"""Results that the person supplies with --answer CALL=FILE."""

import json
from pathlib import Path
from typing import Any

from rescue.errors import BadUsage
from rescue.journal.lines import read_text
from rescue.planner.choices import Choices, overrides_for
from rescue.planner.narrowing.model import Narrowing, Verdict
from rescue.planner.narrowing.schemas import misfit
from rescue.planner.steering import split_pair
from rescue.support.text import one_line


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
