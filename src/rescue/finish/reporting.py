"""How it came out, and telling a program of the person's."""

import subprocess
from collections.abc import Iterator
from typing import Any

from rescue.documents import to_json
from rescue.finish.model import Denial, FinishReport, Stop, Voice
from rescue.finish.planning import Round
from rescue.subprocesses import output_within
from rescue.text import one_line

_NOTIFY_SECONDS = 60


def report_on(last_round: Round, stop: Stop | None, tokens: int) -> FinishReport:
    plan, case = last_round.plan, last_round.case
    finished = last_round.leaves_nothing and not case.live
    if finished:
        stop = None
    # A call that was held back for failing is missing, and one that the person skipped is not.
    held = {call.id for call in last_round.given_up}
    missing = [call.label for call in plan.calls if call.action == "run" or call.id in held]
    return FinishReport(
        run_id=plan.run_id,
        chain=plan.chain,
        finished=finished,
        result=_result(last_round),
        stopped=stop.reason if stop else "",
        message=stop.message if stop else "",
        next=stop.next_step if stop else "",
        missing=() if finished else tuple(missing),
        # A case that was only looked at has saved nothing, so its clean-up is not on offer.
        steps=() if case.only_looking else tuple(step for step in plan.steps if step.destructive),
        denials=tuple(_denials(last_round)),
        duplicates=plan.duplicates,
        warnings=plan.warnings,
        tokens=tokens,
        out_dir=plan.out_dir,
    )


def _result(last_round: Round) -> Any:
    case = last_round.case
    if case.chain.merged.kind == "session":
        return [{"label": call.name, "result": call.result} for call in case.calls if call.completed]
    return case.chain.newest.result


def _denials(last_round: Round) -> Iterator[Denial]:
    """Of the results that were given with nobody there to grant a permission."""
    original_id = last_round.case.chain.original_id
    for call in last_round.case.calls:
        if not call.standing or not call.completed:
            continue
        unattended = [
            part for part in call.conversation_of(call.standing) if part.revives or part.run_id != original_id
        ]
        denied = [tool.name for attempt in unattended for tool in attempt.tools if tool.fate == "denied"]
        if denied:
            yield Denial(call.name, tuple(dict.fromkeys(denied)))


def notify(command: str, report: FinishReport, voice: Voice) -> None:
    """Its failure is told, and changes nothing else."""
    process = subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        _, errors = output_within(_NOTIFY_SECONDS, process, f"{to_json(report)}\n".encode())
    except subprocess.TimeoutExpired:
        voice.say(f"--notify gave no answer in {_NOTIFY_SECONDS} s")
        return
    if process.returncode:
        voice.say(f"--notify failed with status {process.returncode}: {one_line(errors.decode(errors='replace'))}")
