"""What a judge is shown: every candidate of a run, and the commands and outputs around each, without secrets."""

from msgspec.structs import replace

from rescue.claude.transcripts.steps import TranscriptStep, steps_around
from rescue.findings.model import BY_WORDING, CATALOGUE, RANK
from rescue.journal.model import Run
from rescue.reports.retro.failures import CaughtFailure, every_failure_in
from rescue.reports.retro.moments import moments_in
from rescue.support.grouping import grouped
from rescue.support.secrets import mask_broadly, names_secret_file
from rescue.support.text import printable

_STEPS_BEFORE = 8
_STEPS_AFTER = 5
_CHARACTERS_OF_THE_MOMENT = 900
_CHARACTERS_OF_OTHER_STEPS = 300
_SPEAKERS = {
    "prompt": "PROMPT",
    "agent": "AGENT",
    "call": "CALL",
    "output": "OUTPUT",
    "error": "ERROR",
    "interruption": "STOPPED",
}
_WITHHELD = "[withheld, since the call names a file of secrets]"
# Within one severity, what somebody said tells more than a command's shape, and that more than a matter of style.
_WORTH = {"admission": 3, "blame": 3, "loss": 2, "interruption": 2, "risky-command": 1, "secrets-read": 1}
_WORTH |= {"trouble": 1, "reply": 0}
_WORTH |= dict.fromkeys(("hedged", "slow", "absence-as-proof", "unfetched-url", "command-backgrounded"), 0)
_WORTH_OF_OTHER_FINDINGS = 4


def candidates_in(run: Run) -> list[CaughtFailure]:
    """Return the run's findings of any severity and its moments, worst first. One line gives at most one moment."""
    candidates = []
    for failure in every_failure_in(run):
        if failure.name in BY_WORDING:  # it is low only until somebody has read it
            failure = replace(failure, severity=CATALOGUE[failure.name])
        candidates.append(failure)

    taken = {(candidate.file, candidate.line) for candidate in candidates}
    moments = [moment for moment in moments_in(run) if (moment.file, moment.line) not in taken]
    for alike in grouped(moments, _what_makes_it_new).values():
        candidates.append(replace(alike[0], attempts=len(alike)))
    return sorted(candidates, key=badness, reverse=True)


def _what_makes_it_new(moment: CaughtFailure) -> tuple[str, str, int]:
    """Return a key under which a command that is repeated counts once. The same words may be about anything."""
    if moment.name in ("risky-command", "secrets-read"):
        return moment.quote, "", 0
    return moment.quote, moment.file, moment.line


def badness(failure: CaughtFailure) -> tuple[int, int, int, int]:
    worth = _WORTH.get(failure.name, _WORTH_OF_OTHER_FINDINGS)
    return RANK[failure.severity], worth, failure.lost_tokens, failure.lost_seconds


def excerpt_around(failure: CaughtFailure) -> list[str]:
    """Return the last prompt before the moment, and the steps on both sides of it. Each starts with its line."""
    if not failure.line:
        return []
    steps = _without_secret_files(steps_around(failure.spot))
    before = [step for step in steps if step.line < failure.line]
    after = [step for step in steps if step.line > failure.line]
    last_prompt = [step for step in before if step.kind == "prompt"][-1:]
    chosen = before[-_STEPS_BEFORE:] + [step for step in steps if step.line == failure.line] + after[:_STEPS_AFTER]
    if last_prompt and last_prompt[0] not in chosen:
        chosen = last_prompt + chosen
    return [_as_a_line(step, failure) for step in chosen]


def _without_secret_files(steps: list[TranscriptStep]) -> list[TranscriptStep]:
    """Withhold what a file of secrets holds, which no pattern could be trusted to mask."""
    secret_calls = {step.call_id for step in steps if step.kind == "call" and names_secret_file(step.text)}
    safe = []
    for step in steps:
        if step.kind == "output" and step.call_id in secret_calls:
            step = step._replace(text=_WITHHELD)
        safe.append(step)
    return safe


def _as_a_line(step: TranscriptStep, failure: CaughtFailure) -> str:
    # Secrets are masked before the text is cut, since a part of one would not be recognised.
    text = " ".join(mask_broadly(step.text).split())
    if step.line == failure.line:
        text = _part_around(text, " ".join(failure.quote.split()))
    else:
        text = _both_ends(text, _CHARACTERS_OF_OTHER_STEPS)
    speaker = f"{_SPEAKERS[step.kind]} {step.tool}".strip()
    return printable(f"{step.line} {speaker}: {text}")


def _part_around(text: str, quote: str) -> str:
    place = text.find(quote)
    if place < _CHARACTERS_OF_THE_MOMENT // 3:
        return _both_ends(text, _CHARACTERS_OF_THE_MOMENT, end_share=0.25)
    start = place - _CHARACTERS_OF_THE_MOMENT // 3
    return "… " + _both_ends(text[start:], _CHARACTERS_OF_THE_MOMENT, end_share=0.15)


def _both_ends(text: str, most: int, end_share: float = 0.5) -> str:
    if len(text) <= most:
        return text
    end = int(most * end_share)
    return f"{text[: most - end]} … {text[-end:]}"
