"""How it came out, and telling a program of the person's."""

import subprocess
from collections.abc import Iterator

from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.empty_results import only_announces_or_asks
from rescue.finish.model import Denial, FinishReport, Progress, Stop
from rescue.finish.planning import Planned
from rescue.finish.result import result_of
from rescue.planner.case import Case
from rescue.support.documents import to_json
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line

_NOTIFY_SECONDS = 60


def report_on(planned: Planned, stop: Stop, tokens: int, warnings: list[str]) -> FinishReport:
    plan, case = planned.shown.plan, planned.case
    finished = plan.outcome == "nothing" and not case.live
    if finished:
        stop = Stop("")
    return FinishReport(
        run_id=plan.run_id,
        chain=plan.chain,
        finished=finished,
        result=result_of(case.chain),
        stopped=stop.reason,
        message=stop.message,
        next=stop.next_step,
        missing=() if finished else tuple(call.label for call in plan.having("run")),
        # A case that was only looked at has saved nothing, so its clean-up is not on offer.
        steps=() if case.only_looking else tuple(step for step in plan.steps if step.destructive),
        denials=tuple(_denials(case)),
        duplicates=plan.duplicates,
        warnings=(*_hollow_results(case), *warnings, *plan.warnings),
        tokens=tokens,
        out_dir=plan.out_dir,
    )


def _denials(case: Case) -> Iterator[Denial]:
    """Of the results that were given with nobody there to grant a permission."""
    for call in case.calls:
        if not call.standing or not call.completed:
            continue
        conversation = [part for part in call.conversation_of(call.standing) if part.ending.cause != "lacked_tool"]
        unattended = [part for part in conversation if part.apart or part.run_id != case.chain.original_id]
        denied = [tool.name for attempt in unattended for tool in attempt.tools if tool.fate == "denied"]
        if denied:
            yield Denial(call.name, tuple(dict.fromkeys(denied)))


def _hollow_results(case: Case) -> Iterator[str]:
    for call in case.calls:
        texts = list(strings_in(call.result))  # a schema may only wrap the one text
        if call.completed and len(texts) == 1 and only_announces_or_asks(texts[0]):
            label, words = one_line(call.name, 40), one_line(texts[0], 160)
            yield (
                f'The result of {label} only announces or asks: "{words}". To run it again with an answer: '
                f"rescue finish {case.run.id} --rerun {call.number} --tell {call.number}=TEXT"
            )


def notify(command: str, report: FinishReport, progress: Progress) -> None:
    """Its failure is told, and changes nothing else."""
    try:
        done = run_within(
            _NOTIFY_SECONDS, command, f"{to_json(report)}\n".encode(), shell=True, stdout=subprocess.DEVNULL
        )
    except subprocess.TimeoutExpired:
        progress.say(f"--notify gave no answer in {_NOTIFY_SECONDS} s")
        return
    if done.returncode:
        progress.say(f"--notify failed with status {done.returncode}: {one_line(done.stderr)}")
