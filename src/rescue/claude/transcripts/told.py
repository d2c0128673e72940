"""Whether some words reached an agent."""

from pathlib import Path

from rescue.claude.transcripts.conversation import strings_in
from rescue.journal.model import Attempt
from rescue.support.lines import parse_line, read_lines


def was_told(attempt: Attempt, words: str) -> bool:
    """Return whether the attempt's prompt, or a hook's context for it, holds these words, however they are indented."""
    wanted = " ".join(words.split())
    for path in attempt.transcripts:
        for raw in read_lines(Path(path)):
            line = parse_line(raw)
            if not isinstance(line, dict) or line.get("type") not in ("user", "attachment"):
                continue
            if any(wanted in " ".join(text.split()) for text in strings_in(line)):
                return True
    return False
