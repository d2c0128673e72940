"""Recover a prompt from the runtime's framing, and identify it."""

import hashlib
import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rescue.support.lines import without_lone_surrogates

FRAME = "[Workflow harness"
_TASK_FRAME = "[Workflow harness — computed task]"
_REQUEST_FRAME = "[Workflow harness — user request]"
_WORKTREE_NOTE = "\n\n---\nYou are running in an isolated git worktree at "
NOTE_HEADING = "\n\n[rescue: this task continues a run that was interrupted]\n"

# Below 2**37, so that one step of the same sum in prelude.js stays exact in a double.
_PRIMES = (137_438_953_447, 137_438_953_441)
MADE_UP_LABEL_LENGTH = 60
KEYED_OPTIONS = ("agentType", "effort", "isolation", "model", "schema")
_KEYED_LISTS = ("bashCommandClamp", "disallowedTools")


def unframe(message: str) -> str | None:
    """Return the prompt that the script passed, or None if this message is one of the runtime's other frames."""
    if message.startswith(_TASK_FRAME):
        return _framed_text(message)
    if message.startswith(FRAME):
        return None
    return message.rpartition(_WORKTREE_NOTE)[0] or message


def relayed_request(message: str) -> str:
    """Return the person's words, if this message is the frame that relays them."""
    if message.startswith(_REQUEST_FRAME):
        return _framed_text(message)
    return ""


def _framed_text(message: str) -> str:
    _header, _, body = message.partition("\n")
    indented = body.partition("\n\n---\n")[0]  # a note about its worktree may follow
    return indented.removeprefix("  ").replace("\n  ", "\n")


def without_note(prompt: str) -> str:
    return prompt.partition(NOTE_HEADING)[0]


def normalise(prompt: str) -> str:
    """Undo what differs between a prompt and its framed copy: line breaks and lone surrogates."""
    # splitlines knows the same breaks as the runtime. The full stop keeps it from dropping one at the end.
    lines = f"{prompt}.".splitlines()
    return without_lone_surrogates("\n".join(lines).removesuffix("."))


@lru_cache(maxsize=4096)  # each replay asks again for the same prompts
def fingerprint(prompt: str) -> str:
    """Return the prompt's UTF-16 as one number, modulo two primes: the sandbox has no crypto, and this is five lines
    there.
    """
    number = int.from_bytes(b"\1" + normalise(prompt).encode("utf-16-be"))
    number %= math.prod(_PRIMES)  # one long division instead of two
    return "".join(f"{number % prime:010x}" for prime in _PRIMES)


def given_label(label: str, prompt: str) -> str:
    """Drop the label that the runtime makes up from the start of a prompt."""
    if not prompt:
        return label
    # JavaScript counts in UTF-16 units, of two bytes each.
    units = prompt.encode("utf-16-le", "surrogatepass")
    start_in_units = units[: 2 * MADE_UP_LABEL_LENGTH].decode("utf-16-le", "ignore")
    start_in_characters = prompt.strip()[:MADE_UP_LABEL_LENGTH]
    if label.split() in (start_in_units.split(), start_in_characters.split()):
        return ""
    return label


def keyed_options(options: Mapping[str, Any]) -> str:
    """Return the options that make two calls with one prompt different calls."""
    keyed = {name: options[name] for name in KEYED_OPTIONS if name in options}
    keyed |= {name: sorted(set(options[name])) for name in _KEYED_LISTS if isinstance(options.get(name), list)}
    if keyed.get("disallowedTools") == []:
        del keyed["disallowedTools"]
    return json.dumps(keyed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def journal_key(previous: str, prompt: str, options: Mapping[str, Any]) -> str:
    """Return the key that the runtime journals a call under. `previous` is that of the call before, or empty."""
    material = "\0".join((previous, prompt, keyed_options(options)))
    return "v2:" + hashlib.sha256(material.encode("utf-8", "replace")).hexdigest()
