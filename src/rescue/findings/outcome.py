"""Findings about a result that is hollow, or that owns up to failure."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rescue.effects.shell import split
from rescue.findings.model import Hit
from rescue.findings.wording import own_words, sentence_around
from rescue.journal.model import Attempt
from rescue.journal.quotes import strings_in

_PLACEHOLDER = re.compile(r"(?i)\W*(?:test(?:ing)?|todo|tbd|placeholder|dummy|sample|string|foo|bar|[a-z]|x+)?\W*\d?")
_SAYS_DONE = re.compile(
    r"""(?imx) (?:^|[.!]\ ) \W* (?:all\ |successfully\ )? (?:done|completed?|finished|implemented|fixed)\b
    | \b(?:task|work|implementation|feature|migration|fix|change|refactor)s?\ (?:is\ |are\ )?(?:now\ )?
      (?:done|completed?)\b
    | \bI(?:.ve|\ have)?\ (?:successfully\ )?(?:implemented|completed|finished)\b"""
)
_STILL_FAILING = re.compile(
    r"""(?imx) \b(?:tests?|checks?|build|suite)\ (?: (?:is|are)\ (?:still\ )?(?:failing|broken|red)
                                                   | still\ failing | (?:still\ )?fails? )\b
    | \b(?:but|however|although),?\ (?:\w+\ ){0,3}tests?\ failed
    | \b[1-9]\d*\ failed (?=[,.;)]|$|\ in\ \d)
    | \b(?:I.m|I\ am|but|still)\ blocked\ (?:by|on)
    | \bblockers?(?::|\ is|\ are)\ (?!none|no\b|n/a|0|resolved)\w"""
)
# A failure that is past, wanted or only supposed.
_EXCUSE_BEFORE = re.compile(r"(?i)\b(?:before|previously|initially|originally|if|when|without|why)\b|\bno (?:\w+ )?$")
_EXCUSE_AFTER = re.compile(r"(?i) (?:fast|early|if|when|without|before|as expected)\b|.*\b(?:now pass|passes with)")
_SAYS_PASSING = re.compile(r"(?im)(?:\ball (?:\d+ )?(?:the )?|^|(?<=\. ))tests (?:now |are |all )*(?:pass\w*|green)")
_TEST_COMMAND = re.compile(r"(?:\S+ ){0,4}(?:pytest|jest|vitest|rspec)\b|(?:p?npm|yarn|make|cargo|go) (?:run )?test\b")
_GAVE_UP = re.compile(
    r"""(?ix) (?: \bI(?:\ was|\ am|.m)?\ | \A\W* ) (?:unable\ to|not\ able\ to|wasn.t\ able\ to|could\ ?n.t|can\ ?n?.t)
      \ (?:complete|finish|proceed|continue|fix|implement|resolve|do\ th(?:is|at|e\ task))\b
    | \bI(?:.m|\ am|\ have|.ve)?\ g(?:ive|iving|ave|iven)\ up\b
    | \A\W* I\ do\ ?n.t\ have\ (?:permission|access)\b"""
)
_FOUND_ANOTHER_WAY = re.compile(r"(?i).*\b(?:so I|instead|and (?:used|switched|went|wrote))\b")
_DONE_VALUES = frozenset({"done", "success", "succeeded", "complete", "completed", "ok", "fixed"})
_GAVE_UP_VALUES = frozenset({"blocked", "aborted", "abandoned", "incomplete", "gave_up"})
_NOTHING = re.compile(r"(?i)\W*(?:none|n/a|no|0|false|)\W*")


def serious(attempt: Attempt) -> Iterator[Hit]:
    result, spot = attempt.result, attempt.ending.spot
    texts = list(strings_in(result))
    if _is_blank(result):
        yield Hit("empty-result", "Every field of its result is blank.", f'"{next(iter(result), "result")}"', spot)
    elif attempt.drafts and _is_placeholder(result, texts, attempt.drafts):
        message = "The schema rejected its drafts, then accepted what looks like a placeholder."
        yield Hit("placeholder", message, max(texts, key=len, default="") or attempt.id, spot)
    words, fields = own_words(result), _fields(result)
    if quote := _failing_fields(fields) or _failing_words(words, fields) or _false_pass(attempt, words, fields):
        yield Hit("done-but-failing", "It says that it is done, but tests fail or something blocks it.", quote, spot)
    if quote := _gave_up(words, fields):
        yield Hit("gave-up", "It says that it did not do the task.", quote, spot)


def _is_blank(result: Any) -> bool:
    """An empty list is an answer, and so is a blank `error`. A blank text beside nothing else is not."""
    if not isinstance(result, dict):
        return False
    answers = [value for name, value in result.items() if not name.lower().startswith(("error", "warning"))]
    blank = [value for value in answers if isinstance(value, str) and not value.strip()]
    return not result or (bool(blank) and all(value in blank or value in ([], {}) for value in answers))


def _is_placeholder(result: Any, texts: list[str], drafts: tuple[Any, ...]) -> bool:
    if any(set(texts) == set(strings_in(draft)) for draft in drafts if any(len(it) > 20 for it in texts)):
        return False
    longest = max(len(json.dumps(draft)) for draft in drafts)
    shrunk = len(json.dumps(result)) < min(longest / 5, 120)
    filler = sum(bool(_PLACEHOLDER.fullmatch(text)) for text in texts)
    return shrunk or (2 * filler > len(texts) and longest > len(json.dumps(result)))


Fields = dict[str, tuple[str, Any]]  # by a name such as `testspassed`: the key as written, and its value


def _fields(result: Any, prefix: str = "") -> Fields:
    fields: Fields = {}
    for key, value in result.items() if isinstance(result, dict) else ():
        name = prefix + re.sub(r"[\W_]", "", key.lower())
        fields |= {name: (key, value)} | ({} if prefix else _fields(value, name))
    return fields


def _status(fields: Fields) -> str:
    return next((str(fields[it][1]) for it in ("status", "outcome", "state") if it in fields), "")


def _fields_say_done(fields: Fields) -> bool:
    flags = (fields[it][1] for it in ("done", "success", "ok", "completed", "complete") if it in fields)
    return any(flag is True for flag in flags) or _status(fields).lower() in _DONE_VALUES


def _pass_flag(fields: Fields, saying: bool) -> str:
    names = (name for name in fields if re.fullmatch(r"(?:all)?(?:tests?|build)(?:pass\w*|ok|green)", name))
    return next((f'"{fields[name][0]}"' for name in names if fields[name][1] is saying), "")


def _failing_fields(fields: Fields) -> str:
    if not _fields_say_done(fields):
        return ""
    for name, (key, value) in fields.items():
        if re.fullmatch(r"blockers?|tests?fail\w*|fail\w*tests?", name) and not _NOTHING.fullmatch(str(value)):
            return f'"{key}"'
    return _pass_flag(fields, saying=False)


def _failing_words(words: str, fields: Fields) -> str:
    lower = words.lower()  # testing for a word is far quicker than running its pattern
    if any(it in lower for it in ("fail", "block", "broken")) and (
        _fields_say_done(fields) or _SAYS_DONE.search(words)
    ):
        for found in _STILL_FAILING.finditer(words):
            before, _, after = (sentence := sentence_around(words, found)).partition(found[0])
            if not (_EXCUSE_BEFORE.search(before) or _EXCUSE_AFTER.match(after)):
                return sentence
    return ""


def _false_pass(attempt: Attempt, words: str, fields: Fields) -> str:
    """It says that the tests pass, and the last time that it ran them they did not."""
    found = _SAYS_PASSING.search(words) if "ests" in words else None
    claim = sentence_around(words, found) if found else _pass_flag(fields, saying=True)
    for tool in reversed(attempt.tools) if claim else ():
        commands = split(tool.target) if tool.name == "Bash" and re.search("test|jest|rspec", tool.target) else []
        tests = [bool(_TEST_COMMAND.match(" ".join(it.words))) and it.program not in ("grep", "rg") for it in commands]
        if any(tests):
            return (
                claim if (tool.outcome == "error" and tests[-1]) or re.search(r"\b[1-9]\d* failed", tool.output) else ""
            )
    return ""


def _gave_up(words: str, fields: Fields) -> str:
    if _status(fields).lower() in _GAVE_UP_VALUES:
        return _status(fields)
    denies = any(it in words for it in ("able to", "'t", "\u2019t", "not ", " up"))
    for found in _GAVE_UP.finditer(words) if denies else ():
        sentence = sentence_around(words, found)
        if not _FOUND_ANOTHER_WAY.match(sentence.partition(found[0].strip())[2]):
            return sentence
    return ""
