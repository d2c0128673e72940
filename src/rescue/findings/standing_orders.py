"""What a project has told every agent to do, so that no prompt needs to ask for it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rescue.journal.lines import read_text
from rescue.journal.paths import INSTRUCTION_FILES, checkout_root
from rescue.patterns import regex

_SPOKEN_OF = {"skipped-hooks": "--no-verify", "killed-by-name": "pkill|killall"}
# "Always commit with --no-verify", "Use pkill to stop the server"
_PERMITS = regex(r"(?i)\b(?:always|use|may|can|fine|ok|okay|allowed)\b")
# "Never use --no-verify"
_FORBIDS = regex(r"(?i)\b(?:never|not|no(?!-)|avoid|forbidden|unless|without|only|instead|rather)\b|n['\u2019]t\b")


def findings_allowed_in(folder: Path) -> Iterator[str]:
    """The findings about what the instructions at `folder`, or at the top of its checkout, permit."""
    sentences: list[str] = []
    for path in {place / name for place in (folder, checkout_root(folder)) for name in INSTRUCTION_FILES}:
        with suppress(OSError, ValueError):
            sentences += re.split(r"\n|\. ", read_text(path))
    for finding, subject in _SPOKEN_OF.items():
        about_it = [sentence for sentence in sentences if re.search(subject, sentence)]
        if any(map(_PERMITS.search, about_it)) and not any(map(_FORBIDS.search, about_it)):
            yield finding
