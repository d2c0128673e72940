"""Run the script that was generated, before calling it ready."""

import json
from collections import Counter

from rescue.claude.transcripts.prompts import fingerprint, normalise, without_note
from rescue.errors import RescueError
from rescue.generator.script import Generated
from rescue.planner.narrowing.model import Narrowing
from rescue.planner.replay.sandbox import Replayer
from rescue.planner.replay.trace import Trace
from rescue.support.text import one_line, some

_CHARACTERS_TO_FINGERPRINT = 50_000
_FINGERPRINT = "function fingerprint(text) {\n"


def dry_run(generated: Generated, narrowing: Narrowing) -> str:
    """Refuse a script that would start a reused call. Returns a warning if the dry run could not finish."""
    if narrowing.trace.broken:
        return ""
    script = _quickened(generated.script, narrowing.trace)
    trace = Replayer(script, children=lambda path, _: generated.parts.get(path)).play(fill_gaps=True)
    if trace.how == "syntax":
        raise _refusal(f"does not parse: {one_line(trace.error)}")
    repeated = _reused_calls_started(trace, narrowing)
    if repeated and narrowing.trace.how == "returned":
        raise _refusal(f"would start {some(repeated)} again")
    if trace.broken:
        return f"The dry run of the narrowed script did not finish: {one_line(trace.error)}."
    return ""


def _refusal(fault: str) -> RescueError:
    return RescueError(
        f"In a dry run, the narrowed script {fault}. Nothing was written or changed.\n"
        "Give --script a copy that calls `agent` by that name. If it does already, report this."
    )


def _reused_calls_started(trace: Trace, narrowing: Narrowing) -> list[str]:
    """Return the names of the reused calls that the dry run started.

    Equal prompts may be partly reused and partly live, so it is the count that must not grow.
    """
    answered = {entry.call for entry in narrowing.table if not entry.answer.live}
    planned = Counter(ask.fingerprint for ask in narrowing.trace.asks if ask.call not in answered)
    started = Counter(fingerprint(without_note(ask.prompt)) for ask in trace.asks)
    surplus = started - planned
    reused = [verdict.call for verdict in narrowing.verdicts if verdict.action == "reuse"]
    return [call.name for call in reused if call.fingerprint in surplus]


def _quickened(script: str, trace: Trace) -> str:
    """Return the script with a table of known fingerprints.

    Fingerprinting megabytes of prompts takes QuickJS seconds, so beyond a fair sample it is told the answers.

    A prompt with odd line breaks or surrogates, where Python and the prelude could disagree, is never among those.
    """
    known = []
    characters = 0
    for ask in trace.asks:
        characters += len(ask.prompt)
        if characters > _CHARACTERS_TO_FINGERPRINT and normalise(ask.prompt) == ask.prompt:
            known.append((ask.prompt, ask.fingerprint))
    if not known:
        return script
    table = f"const KNOWN = new Map({json.dumps(known)})\n"
    shortcut = "if (KNOWN.has(text)) return KNOWN.get(text)\n"
    return script.replace(f"\n{_FINGERPRINT}", f"\n{table}{_FINGERPRINT}{shortcut}", 1)
