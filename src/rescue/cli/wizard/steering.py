"""The wizard's ways to change a call without editing the script."""

import json

import click

from rescue.cli.render.screen import Screen
from rescue.cli.wizard.asking import choose, type_in
from rescue.errors import BadUsage
from rescue.generator.folder import names
from rescue.generator.folder.swap import make_room_for
from rescue.planner.answers import read_answer
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import PlannedCall
from rescue.planner.narrowing.model import Verdict
from rescue.planner.questions import call_in_a_flag
from rescue.planner.steering import is_a_stall_time
from rescue.support.documents import result_text
from rescue.support.secrets import mask
from rescue.support.text import file_name, one_line

STEERING = {
    "tell": "Tell it something: that is added to its prompt",
    "model": "Use another model",
    "stall": "Give it longer: an agent that is silent for too long is stopped",
    "answer": "Supply its result yourself: no agent is started",
}
_QUESTIONS = {"tell": "Tell it:", "model": "Model, such as haiku or opus:", "stall": "Seconds that it may be silent:"}


def ask_how(wish: str, planned: list[PlannedCall], case: Case, screen: Screen) -> Choices:
    """Only the new choices. An empty reply makes none."""
    numbers = {call.number for call in planned}
    verdicts = [verdict for verdict in case.by_default.verdicts if verdict.call.number in numbers]
    if not verdicts:
        return Choices()
    value = _write_an_answer(verdicts[0], case, screen) if wish == "answer" else type_in(_QUESTIONS[wish])
    while wish == "stall" and value and not is_a_stall_time(value):
        value = type_in("Whole seconds, such as 900:")
    pairs = tuple(f"{call_in_a_flag(verdict.call, case.calls)}={value}" for verdict in verdicts if value)
    by_wish = {name: pairs if name == wish else () for name in STEERING}
    return Choices(tell=by_wish["tell"], model=by_wish["model"], stall=by_wish["stall"], answer=by_wish["answer"])


def _write_an_answer(verdict: Verdict, case: Case, screen: Screen) -> str:
    """The file that holds it, or "" if the person gives up."""
    call = verdict.call
    suffix = "json" if "schema" in verdict.options else "md"
    # A number alone may be another call's after an edit.
    stem = f"{call.number}-{file_name(mask(call.name))}"
    file = make_room_for(f"{names.ANSWERS}/{stem}.{suffix}", case.out_dir, tuple(case.chain.run_ids))
    if not file.exists():
        drafts = [result_text(draft) for attempt in call.attempts for draft in attempt.drafts]
        # The last of several rejected drafts is often a stub.
        file.write_bytes(max(drafts, key=len, default="").encode("utf-8", "backslashreplace"))
    if schema := verdict.options.get("schema"):
        screen.line(f"The result must be JSON that fits: {one_line(json.dumps(schema), 600)}", "dim", indent=0)
    while True:
        try:
            click.edit(filename=str(file))
        except click.ClickException as error:  # leaving here would lose every answer given so far
            screen.warning(f"{error.message}. Set EDITOR, or write the result into {file} in another window.")
        try:
            read_answer(file, verdict)
            return str(file)
        except BadUsage as error:
            screen.warning(str(error).partition("\n")[0])
        if not choose("What now?", [("Edit it again", True), ("Leave it: the call runs", False)]):
            return ""
