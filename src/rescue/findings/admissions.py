"""Findings in what was said after damage: the agent's admission, its blaming of others, and the person's objection."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from rescue.claude import tool_names
from rescue.claude.transcripts.conversation import strings_in
from rescue.findings.model import Hit
from rescue.findings.wording import is_a_claim, own_words, sentence_around
from rescue.journal.effects.shell import Command, script_of, split
from rescue.journal.effects.written import changed_operands
from rescue.journal.model import Attempt, Call, Spot, ToolCall
from rescue.support.patterns import regex

_LOSING = (
    r"(?:deleted|removed|overwrote|overwritten|wiped|reverted|dropped|killed|discarded|lost|clobbered|reset|truncated"
    r"|stripped|emptied|blanked|erased|destroyed|threw[ ]away|blew[ ]away|rolled)"
)
_MAY_TELL_OF_A_LOSS = regex(rf"{_LOSING}|replaced")  # a quick test before the slow ones
_UNMEANT = r"(?:accidentally|mistakenly|inadvertently|unintentionally)"
# "I accidentally deleted your notes", "I overwrote it by mistake"
_ADMISSION = regex(
    rf"""(?ix) \bI(?:.ve|\ have|\ must\ have|\ then|\ also)?\ \**{_UNMEANT}\ (?:also\ )?(?:{_LOSING}|replaced\ your)\b
    | \bI(?:.ve|\ have)?\ {_LOSING}\b [^.\n]{{0,80}} \bby\ (?:mistake|accident)\b"""
)
# These two are an admission together: "I'm sorry", and "that wiped your changes" or "your data is gone"
_REGRET = regex(
    r"""(?ix) \b(?: sorry | apolog\w+ | oops | my\ (?:mistake|error|fault|bad) | on\ me
    | I\ should(?:\ not|n.t)?\ have | I\ (?:made\ a\ mistake|messed\ up|screwed\ up)
    | by\ (?:mistake|accident) | in\ error | without\ (?:reali|checking|asking)\w* | that\ was\ me | careless\w*
    | (?:wrongly|incorrectly|mistakenly)\ (?:assum|th[io]|believ)\w+ )\b"""
)
_THEIR_LOSS = regex(
    rf"""(?ix) \b{_LOSING}\ (?:out\ |all\ |of\ )*(?:your\b|the\ (?:\w+\ ){{1,2}}you\b)
    | \bI\ {_LOSING}\ the\ wrong\b
    | \byour\ (?:\w+\ ){{1,2}}(?:is|are|was|were|ha(?:s|ve)\ been)\ (?:gone|{_LOSING})"""
)
# "I deleted it" is one only beside regret and a word of what is at stake, since it may be tidying up after itself.
_OWN_DEED = regex(r"(?i)\b(?:I|my \w+) (?:also )?(?:deleted|wiped|overwrote|clobbered|truncated|destroyed|erased)\b")
_AT_STAKE = regex(r"(?i)\b(?:uncommitted|originals|back(?:ed )?ups?|(?:a|another) copy|(?:un|ir)?recover|in git\b)")

# "nothing else was removed by accident"
_NO_MISTAKE = regex(r"(?i)(?:\b(?:nothing|not|no|never)|n['\u2019]t) [^.,\n]{0,40}\bby (?:mistake|accident)")
# What is lost in an edit and put back in the next is no damage, and nor is a file of its own.
_NO_DAMAGE = regex(
    r"(?i)\b(?:import|function|line|brace|bracket|paren\w*|comment|field|method|variable|check|test|code|content|"
    r"section|header|call|statement|declaration|too much|my own|scratch|temp|temporary)s?\b"
)
_REACH_OF_OBJECT = 80  # characters

_OUTSIDE = (
    r"(?:linter|formatter|prettier|eslint|gofmt|hook|editor|IDE|auto-?save|watcher|sandbox|someone"
    r"|something(?:\ outside(?:\ \w+){2})?|you(?=\ (?:must|may|might)\ have)"
    r"|(?:another|other|external|some|background|cleanup|sync|parallel|concurrent)\ (?:\w+\ )?"
    r"(?:process|agent|session|tool|job|script)(?:\ in\ this\ \w+)?)"
)
# "the file was reverted by a linter", "another process seems to have deleted it"
_BLAME = regex(
    rf"""(?ix) \b{_LOSING},?\ (?:\w+ly\ )?(?:externally|by\ (?:an?\ |the\ |your\ )?(?:[\w-]+\ )?{_OUTSIDE})
    | \b{_OUTSIDE}\ (?:else\ |\w+ly\ )?(?:(?:must|may|might|(?:seems|appears)\ to)\ have\ |has\ )?{_LOSING}\b"""
)
_UNDOING_GIT = ("checkout", "restore", "reset", "clean", "stash")
_HARMLESS_GIT_WORDS = frozenset({"-b", "list", "pop", "drop", "show", "--soft"})

# "No, undo that", "please roll it back", "I didn't ask you to", "why did u remove it"
_OBJECTION = regex(
    r"""(?ix) (?:\A|[.,;!?]\s|\n) \W* (?:(?:no|nope|wait|stop|ugh|please|pls|just|let.s|c(?:an|ould)\ (?:you|u))\W+)*
      (?: undo | uncommit | revert(?=\W*\Z|\ the\ rest|\ revert)
        | (?:roll|change|put|set|bring|move|switch)\ (?:it|them|(?:that|those)(?:\ \w+)?)\ back
        | (?:back|take)\ (?:that|it)\ out
        | (?:revert|roll\ ?back|back\ out|discard)
          \ (?:that|this|it|those|(?:what|everything)\ you|your|the\ (?:\w+\ )?(?:commit|changes?))
        | (?:restore|go\ back\ to)\ (?:the\ original|what\ you|how\ it\ was) )\b
    | \bI\ (?:did\ ?n.t|never)\ (?:ask(?:ed)?|tell|told|say|said)\ (?:(?:you\ )?to|for\ (?:that|this))
    | \bwhy\ (?:did|would)\ (?:you|u)\ (?:delete|remove|revert|overwrite|push|commit|kill)\b"""
)
_OPENING = 300  # characters of a reply, in which an objection would stand


def about_admissions(call: Call, attempt: Attempt) -> Iterator[Hit]:
    for spot, text in _all_that_it_said(attempt):
        if _MAY_TELL_OF_A_LOSS.search(text):
            yield from _admissions(own_words(text), spot)
            yield from _blame(text, spot, attempt)
    if call.reaction and any(tool.name in tool_names.FILE_CHANGERS | tool_names.SHELLS for tool in attempt.tools):
        spot, reply = call.reaction
        if found := _OBJECTION.search(own_words(reply)[:_OPENING]):
            yield Hit("undo-requested", "The person objected to what it had done.", found[0].strip(".,;!? \n"), spot)


def _all_that_it_said(attempt: Attempt) -> Iterator[tuple[Spot, str]]:
    if attempt.said:
        yield from ((Spot(attempt.ending.spot.file, line), text) for line, text in attempt.said)
    elif attempt.completed:
        yield attempt.ending.spot, "\n".join(strings_in(attempt.result))


def _admissions(words: str, spot: Spot) -> Iterator[Hit]:
    words = _NO_MISTAKE.sub("\n", words)
    admissions = list(_ADMISSION.finditer(words))
    if _REGRET.search(words):
        admissions += _THEIR_LOSS.finditer(words)
        if _AT_STAKE.search(words):
            admissions += _OWN_DEED.finditer(words)
    for found in admissions:
        sentence = sentence_around(words, found)
        what_was_lost = "".join(sentence.partition(found[0])[1:])[:_REACH_OF_OBJECT]
        is_damage = "uncommitted" in what_was_lost or not _NO_DAMAGE.search(what_was_lost)
        if is_damage and is_a_claim(words, found):
            yield Hit("admitted-damage", "It admits to damage.", sentence, spot, event="admission")


def _blame(text: str, spot: Spot, attempt: Attempt) -> Iterator[Hit]:
    words = own_words(text)
    blame = _BLAME.search(words)
    if not blame or not is_a_claim(words, blame):
        return
    # The names of files stand in backticks, which are not among its own words.
    paragraph = next((part for part in text.split("\n\n") if blame[0] in part), blame[0])
    for tool in reversed(attempt.tools):
        came_before = not attempt.said or tool.line < spot.line
        if came_before and _could_have_caused(tool, paragraph):
            message = f"It blames an outside cause, and had itself run a command that does this, in line {tool.line}."
            yield Hit("blamed-outside", message, sentence_around(words, blame), spot, event="blame")
            return


def _could_have_caused(tool: ToolCall, complaint: str) -> bool:
    if not tool_names.was_started(tool) or "stash pop" in tool.target:  # that put back what it took
        return False
    commands = split(script_of(tool))
    if "killed" in complaint:
        return any(command.program in ("kill", "pkill", "killall") for command in commands)
    return any(_may_have_undone(complaint, command) for command in commands)


def _may_have_undone(complaint: str, command: Command) -> bool:
    if command.git_subcommand in _UNDOING_GIT and _HARMLESS_GIT_WORDS.isdisjoint(command.git):
        return True
    paths = command.writes + changed_operands(command)
    if command.program == "find" and "-delete" in command.words:
        paths += command.words[1:2]
    named = re.findall(r"[\w.-]*\w", complaint)
    for path in paths:
        pattern = posixpath.basename(path.rstrip("/"))
        if len(pattern) >= 3 and any(fnmatchcase(name, pattern) for name in named):
            return True
    return False
