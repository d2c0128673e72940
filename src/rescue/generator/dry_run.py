"""Run the script that was generated, before calling it ready."""

import json
from collections import Counter
from itertools import accumulate

from rescue.errors import RescueError
from rescue.generator.script import Generated
from rescue.journal.prompts import fingerprint, normalise, without_note
from rescue.narrowing.narrower import Narrowing
from rescue.replay.sandbox import Replayer, Trace
from rescue.text import one_line, some

_CHARACTERS_TO_FINGERPRINT = 200_000
_FINGERPRINT = "function fingerprint(text) {\n"


def _quickened(script: str, trace: Trace) -> str:
    """Fingerprinting megabytes of prompts takes QuickJS seconds, so beyond a fair sample it is told the answers.

    A prompt with odd line breaks or surrogates, where Python and the prelude could disagree, is never among those.
    """
    totals = accumulate(len(ask.prompt) for ask in trace.asks)
    later = (ask for ask, total in zip(trace.asks, totals, strict=True) if total > _CHARACTERS_TO_FINGERPRINT)
    known = [(ask.prompt, ask.fingerprint) for ask in later if normalise(ask.prompt) == ask.prompt]
    shortcut = (
        f"const KNOWN = new Map({json.dumps(known)})\n{_FINGERPRINT}if (KNOWN.has(text)) return KNOWN.get(text)\n"
    )
    return script.replace(f"\n{_FINGERPRINT}", f"\n{shortcut}", 1) if known else script


def dry_run(generated: Generated, narrowing: Narrowing) -> str:
    """Refuse a script that would start a reused call. Returns a warning if the dry run could not finish."""
    if narrowing.trace.broken:
        return ""
    trace = Replayer(
        _quickened(generated.script, narrowing.trace), children=lambda path, _: generated.parts.get(path)
    ).play(fill_gaps=True)
    answered = {entry["call"] for entry in narrowing.table if "live" not in entry}
    # Equal prompts may be partly reused and partly live, so it is the count that must not grow.
    planned = Counter(ask.fingerprint for ask in narrowing.trace.asks if ask.call not in answered)
    surplus = Counter(fingerprint(without_note(ask.prompt)) for ask in trace.asks) - planned
    repeated = [it.call.name for it in narrowing.verdicts if it.action == "reuse" and it.call.fingerprint in surplus]
    if trace.how == "syntax" or (repeated and narrowing.trace.how == "returned"):
        fault = f"would start {some(repeated)} again" if repeated else f"does not parse: {one_line(trace.error)}"
        raise RescueError(
            f"In a dry run, the narrowed script {fault}. Nothing was written or changed.\n"
            "If the script calls globalThis.agent, give --script a copy that calls agent. If not, report this."
        )
    return f"The dry run of the narrowed script did not finish: {one_line(trace.error)}." if trace.broken else ""
