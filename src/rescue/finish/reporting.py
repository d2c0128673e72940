"""How a rescue came out: its report, what is stored of it, and who is told."""

import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from rescue.claude.locate import Archive
from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.empty_results import only_announces_or_asks
from rescue.finish import armed, telling
from rescue.finish.conversation import hosted_the_last_launch
from rescue.finish.decide.actions import Stop
from rescue.finish.history import History
from rescue.finish.model import Denial, FinishReport, Progress, Settings
from rescue.finish.planning import RoundPlan
from rescue.finish.result import result_of, save_result
from rescue.finish.telling import Notice
from rescue.journal.finishes import OUTCOME, FinishOutcome, chain_folder, last_outcome
from rescue.planner.case import Case
from rescue.reports.overview import summary_of
from rescue.support import desktop
from rescue.support.documents import replace_file, result_text, to_json
from rescue.support.state import make_private
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line

_NOTIFY_SECONDS = 60
_COMMAND_AT_THE_END = re.compile(r"(?:^|: )((?:rescue|claude) [^\n]*)")


def report_on(
    planned: RoundPlan, history: History, stop: Stop | None, warnings: list[str] | None = None
) -> FinishReport:
    """Return the report. `stop` is None if nothing is left to do."""
    plan, case = planned.shown.plan, planned.case
    finished = plan.outcome == "nothing" and not case.live
    stop = stop or Stop("")
    missing, steps = [], []
    if not finished:
        missing = [call.label for call in plan.having("run")]
    if not case.only_looking:  # or nothing has been saved, and so no clean-up is on offer
        steps = [step for step in plan.steps if step.destructive]
    return FinishReport(
        run_id=plan.run_id,
        chain=plan.chain,
        finished=finished,
        result=result_of(case.chain),
        stopped=stop.reason,
        message=stop.message,
        next=stop.next_step,
        missing=tuple(missing),
        steps=tuple(steps),
        denials=tuple(_denials(case)),
        duplicates=plan.duplicates,
        departures=tuple(history.departures),
        warnings=(*history.departures, *_hollow_results(case), *(warnings or ()), *plan.warnings),
        out_dir=plan.out_dir,
    )


def _denials(case: Case) -> Iterator[Denial]:
    """Yield each result that an agent of a rescue gave after it had been refused a tool."""
    for call in case.calls:
        if not call.standing or not call.completed:
            continue
        denied = []
        for attempt in call.conversation_of(call.standing):
            is_of_a_rescue = attempt.apart or attempt.run_id != case.chain.original_id
            if is_of_a_rescue and not attempt.ending.at_a_refusal:
                denied += [tool.name for tool in attempt.tools if tool.fate == "denied"]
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


def denial_in_words(denial: Denial) -> str:
    tools = ", ".join(denial.tools)
    return f"{one_line(denial.label, 40)} gave its result after it was denied {tools}, so its work may not be done."


def _doubts(case: Case, history: History) -> list[str]:
    findings = [f"{one_line(it.label, 40)}: {it.message}" for it in case.findings if it.severity == "high"]
    return [*history.departures, *_hollow_results(case), *findings]


def notice_of_the_result(case: Case, history: History, session: str) -> Notice:
    """Return what a conversation is told of a chain that has finished, and save the result where it may read it."""
    chain = case.chain
    result_file = save_result(chain, case.launch_dir)
    cautions = [*map(denial_in_words, _denials(case)), *_doubts(case, history)]
    result = None if hosted_the_last_launch(chain, session) else result_text(result_of(chain))
    lines = [one_line(caution, 300) for caution in cautions[:3]]
    lines.append(f"rescue has finished {telling.name_of(chain)}. Its result is in {result_file}")
    for_claude = telling.has_finished(chain, result, str(result_file), cautions)
    return Notice(telling.key_of_the_result(chain), "\n".join(lines), for_claude)


def outcome_of(case: Case, history: History) -> FinishOutcome:
    """Return what is stored of any ending."""
    return FinishOutcome(
        at=time.time(),
        tokens=history.tokens or 0,
        tokens_saved=history.tokens_saved,
        denials=tuple(map(denial_in_words, _denials(case))),
        doubts=tuple(_doubts(case, history)),
    )


def outcome_of_a_finish(report: FinishReport, case: Case, history: History, settings: Settings) -> FinishOutcome:
    outcome = outcome_of(case, history)
    duplicates = [f"Duplicates: {' and '.join(group)}" for group in report.duplicates]
    # It is read the next morning, when "run this again" means nothing, so only a command is kept as the next step.
    command = _COMMAND_AT_THE_END.search(report.next)
    message, next_command = report.message, ""
    if command:
        next_command = command[1]
    elif report.stopped:
        message = f"{message} {_without_run_again(report.next)}".strip()
    if report.stopped and report.finished:
        next_command = f"rescue finish {report.run_id} --in-conversation"
    return replace(
        outcome,
        stopped=report.stopped,
        message=message,
        next=next_command,
        by_the_guard=bool(settings.guarded_run),
        doubts=(*outcome.doubts, *duplicates),
        result_file=report.result_file,
        last_words=report.last_words,
        attach=report.attach,
    )


def _without_run_again(advice: str) -> str:
    return re.sub(r"(?i),? ?(?:and |then )?\brun this again\b[^.]*", "", advice).strip(". ")


def save_outcome(folder: Path, outcome: FinishOutcome) -> None:
    replace_file(folder / OUTCOME, to_json(outcome))


def tell_that_the_guard_failed(run_id: str, error: str, since: float) -> None:
    """Store and tell an error that the guard met, unless the `finish` that it began at `since` has told it."""
    archive = Archive()
    original_id = run_id
    if run_id in archive.runs:
        original_id = summary_of(archive, archive.runs[run_id]).original_id
    last = last_outcome(original_id) or FinishOutcome(at=0)
    if last.stopped == "error" and last.at >= since:
        return
    message = one_line(error, 400)
    outcome = replace(last, at=time.time(), stopped="error", message=message, next="", by_the_guard=True)
    save_outcome(make_private(chain_folder(original_id)), outcome)
    armed.leave_news(original_id)
    desktop.notify(f"rescue: {original_id} needs you", message)


def notify(report: FinishReport, settings: Settings, progress: Progress, needs_the_person: bool = False) -> None:
    """Run --notify, and tell the desktop if the person is needed. A failure is told, and changes nothing else."""
    if needs_the_person:
        desktop.notify(f"rescue: {report.chain[0]} needs you", one_line(f"{report.message} {report.next}", 300))
    if not settings.notify:
        return
    stdin = f"{to_json(report)}\n".encode()
    try:
        done = run_within(_NOTIFY_SECONDS, settings.notify, stdin, shell=True, stdout=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        progress.say(f"--notify gave no answer in {_NOTIFY_SECONDS} s")
        return
    if done.returncode:
        progress.say(f"--notify failed with status {done.returncode}: {one_line(done.stderr)}")
