"""Mark a call in one plan, and find it again in a later one.

A call that has not started has only a forecast for its number, prompt and label. Real results change all three.
"""

import re
from typing import NamedTuple

from msgspec import Struct

from rescue.claude.transcripts.prompts import fingerprint
from rescue.planner.case import Case
from rescue.planner.narrowing.model import Verdict


class CallMark(Struct, frozen=True, kw_only=True):
    """What tells a call when its number, prompt and label have changed. It is stored, so fields may only be added."""

    attempts: tuple[str, ...] = ()
    fingerprint: str = ""
    label: str = ""
    site: str = ""  # where the script makes the call
    place: int = 0  # among the calls from there
    peers: int = 0  # how many those were
    words: tuple[str, ...] = ()  # of its prompt and label, that no other call had
    script: str = ""  # the fingerprint of the script that `site` is in


class Match(NamedTuple):
    verdict: Verdict | None = None
    rivals: tuple[Verdict, ...] = ()  # if it cannot be told which of these the call has become


def mark_of(verdict: Verdict, case: Case) -> CallMark:
    """Return the mark of one of the case's calls."""
    verdicts = case.by_default.verdicts
    peers = [other for other in verdicts if other.site == verdict.site]
    own_words: set[str] = set()
    if not verdict.call.attempts:
        others_words = [_words_of(other) for other in verdicts if other is not verdict]
        own_words = _words_of(verdict).difference(*others_words)
    return CallMark(
        attempts=tuple(attempt.id for attempt in verdict.call.attempts),
        fingerprint=verdict.fingerprint,
        label=verdict.label,
        site=verdict.site,
        place=peers.index(verdict),
        peers=len(peers),
        words=tuple(sorted(own_words)),
        script=_script_of(case),
    )


def find_marked(mark: CallMark, case: Case) -> Match:
    """Find the call that a mark was made of, by the surest evidence that there is."""
    verdicts = case.by_default.verdicts
    if mark.attempts:
        return Match(_with_an_attempt_of(mark, verdicts))

    is_the_same_script = mark.script == _script_of(case)
    peers = verdicts
    if is_the_same_script:
        peers = [verdict for verdict in verdicts if verdict.site == mark.site]
    found = _by_prompt_or_label(mark, peers)
    if not found and is_the_same_script and len(peers) == mark.peers:
        found = _by_words_or_place(mark, peers)
    if found:
        return Match(found)

    rivals = []
    for verdict in verdicts:
        # Another branch of the script may make it now.
        is_alike = 2 * _words_shared(mark, verdict) >= max(len(mark.words), 1)
        if not verdict.call.completed and (is_alike or verdict in peers):
            rivals.append(verdict)
    return Match(rivals=tuple(rivals))


def _with_an_attempt_of(mark: CallMark, verdicts: list[Verdict]) -> Verdict | None:
    for verdict in verdicts:
        if any(attempt.id in mark.attempts for attempt in verdict.call.attempts):
            return verdict
    return None


def _by_prompt_or_label(mark: CallMark, peers: list[Verdict]) -> Verdict | None:
    same_label = [peer for peer in peers if peer.label == mark.label]
    same_prompt = [peer for peer in same_label if peer.fingerprint == mark.fingerprint]
    if len(same_prompt) == 1:
        return same_prompt[0]
    if len(same_label) == 1 and mark.label:
        return same_label[0]
    return None


def _by_words_or_place(mark: CallMark, peers: list[Verdict]) -> Verdict | None:
    """Pick among as many peers as there were. Words come first, since real results may have changed their order."""
    most = max(_words_shared(mark, peer) for peer in peers)
    most_alike = [peer for peer in peers if _words_shared(mark, peer) == most]
    if len(most_alike) == 1:
        return most_alike[0]
    if peers[mark.place] in most_alike:
        return peers[mark.place]
    return None


def _words_of(verdict: Verdict) -> set[str]:
    """Return the words of a call's label and prompt, without the stand-ins for results, such as <a result>."""
    text = re.sub(r"<[^<>]*>", " ", f"{verdict.label} {verdict.prompt}")
    return set(re.findall(r"\w+", text))


def _words_shared(mark: CallMark, verdict: Verdict) -> int:
    return len(_words_of(verdict).intersection(mark.words))


def _script_of(case: Case) -> str:
    script = case.chain.merged.script
    if not script:
        return ""
    return fingerprint(script.text)
