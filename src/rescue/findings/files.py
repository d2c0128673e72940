"""Findings about a file that is not there, though the result says that it wrote it or the prompt asked for it."""

import os
import re
from collections.abc import Iterator

from rescue.claude.tool_names import FILE_READER
from rescue.claude.transcripts.conversation import never_shown
from rescue.findings.attempts import last_trace
from rescue.findings.fields import strings_in_fields
from rescue.findings.model import Hit
from rescue.findings.wording import is_a_claim
from rescue.inventory.survey import GetInventory
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.support.patterns import regex

_SHORT_TEXT = 500  # characters
_EXTENSION = regex(r"\.[A-Za-z]")
_LONGEST_LEAD_IN = 200  # characters of a mention before the extension
_LONGEST_END = 50  # and after it
# ./docs/notes.md
_PATH = r"(?:/|\./)?(?:[\w.@-]+/)*[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}"
_NAMED = rf"[`*@]{{0,3}}+({_PATH})(?![\w/(])[`*]{{0,3}}+"
# The "a new helper script" of "Added a new helper script", but not the "support for" of "Added support for"
_SOMETHING = r"(?:\ (?!(?:for|from|of|that|when|on|with|about|and|by|to|in|at)\b)[a-z-]+){0,4}"
_WRITE_VERBS = ("created", "wrote", "written", "saved", "added", "generated", "exported", "drafted", "put together")
_WROTE = rf"(?i:{'|'.join(map(re.escape, _WRITE_VERBS))})"
_FILES_CREATED = r"(?i:files?\ (?:created|added|written)|created\ files?)"
_NEW_FILES = r"(?i:new\ files?)"
_WAYS_TO_CLAIM = (
    # "I created the file docs/notes.md", "I've written it up in notes.md"
    rf"""(?:^[-*\d.\ ]*|\.\ |\bI(?:.ve|\ have)?\ (?:also\ )?|\band\ ) {_WROTE}
         \** {_SOMETHING} (?:\ (?:to|at|in|as|under))? [,:*]{{0,3}} \ \(?{_NAMED} (?!\ (?:to|as|in)\b)""",
    # "The report was written to notes.md", but not what a program does
    rf"\b(?:written|saved)\ to\ {_NAMED} (?!\ (?:at\ run|by\ default|on\ (?:each|every)\b|when|if\b|unless))",
    # "notes.md has been created"
    rf"(?<![\w/.@-]){_NAMED}\ (?:has\ been|was)\ (?:created|written|generated|saved)\b",
    # "**File created:** notes.md"
    rf"\b{_FILES_CREATED}[:*]+\s+{_NAMED}",
    # "| notes.md | Created |"
    rf"^\|\ {_NAMED}\ +\|\ \W*Created\b",
)
# "New file: notes.md", "notes.md (new)", "in a new file, a.py". A long text with these is more often a plan.
_LISTED_AS_NEW = (
    rf"\b{_NEW_FILES}[:*]+\s+{_NAMED}",
    rf"(?<![\w/.@-]){_NAMED}\ \(new\)",
    rf"\b(?:in|into|to)\ a\ new\ (?:file|module)(?:[,:]|\ at)?\ {_NAMED}",
)
_BULLET = r"(?:[-*]|\d+\.)\ "
_LIST_BELOW = rf"[:*\ ]*\n+((?:{_BULLET}.*\n?)+)"
# "Write your findings to notes/auth.md", "put the review in a file called REVIEW.md", "Your report goes in a.md"
_ASKS_FOR_A_FILE = rf"""(?:^[-*\d.\ ]*|[.,;:]\ |\b(?i:when|once)\ (?:you.re\ |you\ are\ )?(?:done|finished),?\ |
         \b(?:and|then|[Pp]lease|pls)\ )
         (?i: (?:write|save|put|store|dump|record|export|output|leave|draft) (?:\ (?!to\b)[a-z'-]+){{0,6}}?
            | (?:your|the)\ \w+\ (?:should\ go|must\ go|goes) )
         \ (?:to|in|into|as|at)\ (?:(?:a|the)\ file\ (?:called\ |named\ )?)?{_NAMED}"""
# "Create PLAN.md with the steps", "Output file: notes.md"
_NAMES_A_FILE_TO_MAKE = rf"(?:^|\.\ )(?:(?:Create|Write)(?:\ a\ file)?|Output(?:\ file)?:)\ {_NAMED}"
# In a long prompt, such a line more often says what the program is to do. There it must speak of the agent's answer.
_ITS_ANSWER = r"(?i)\b(?:your|report|results?|findings|summary|notes|plan|review|answer|analysis)\b"
# notes.md. Without a folder, `Node.js` and `config.load` look like files too.
_BARE_FILE = regex(r"(?![A-Z]\w*\.js)\S+\.(?:md|txt|json|ya?ml|toml|csv|html|css|py|[jt]sx?|go|rs|rb|java|sh|sql)")
# files_created, outputPath
_FILE_FIELD = regex(r"(?i)files?_?(?:created|written|added)|(?:created|written|new|output)_?(?:files?|path)")


def missing_files(call: Call, attempt: Attempt, text: str, inventory: GetInventory) -> Iterator[Hit]:
    """Give the files that are not there. `text` is all the strings of the attempt's result."""
    lower_case = text.lower()
    claimed = []
    if any(verb in lower_case for verb in _WRITE_VERBS):  # far quicker than the patterns
        claimed += [found[1] for found in _mentions(text, *_WAYS_TO_CLAIM)]
    claimed += _listed_under(_FILES_CREATED, text)
    if len(text) < _SHORT_TEXT:
        claimed += [found[1] for found in _mentions(text, *_LISTED_AS_NEW)]
        claimed += _listed_under(_NEW_FILES, text)
    claimed += [value for value in strings_in_fields(attempt.result, _FILE_FIELD) if re.fullmatch(_PATH, value)]
    for path in dict.fromkeys(claimed):
        if not _may_exist(path, call, attempt, inventory):
            message = "It says that it wrote this file, which is not there."
            yield Hit("phantom-file", message, path, attempt.ending.spot, event=path)

    waits_for_the_person = call.origin == "turn" and text.rstrip().endswith("?")
    if waits_for_the_person:
        return
    for path in _asked_for(call.prompt or ""):
        if not _may_exist(path, call, attempt, inventory):
            message = f"It was asked to write {path}, which is not there."
            yield Hit("promised-file", message, *last_trace(attempt), event=path)


def _listed_under(heading: str, text: str) -> Iterator[str]:
    if "\n" not in text or "file" not in text.lower():
        return
    for found in re.finditer(rf"\b{heading}{_LIST_BELOW}", text):
        if is_a_claim(text, found):
            yield from (item[1] for item in _mentions(found[1], rf"^{_BULLET}{_NAMED}"))


def _asked_for(prompt: str) -> Iterator[str]:
    for found in _mentions(prompt, _ASKS_FOR_A_FILE, _NAMES_A_FILE_TO_MAKE):
        if len(prompt) < _SHORT_TEXT or re.search(_ITS_ANSWER, found[0].partition(found[1])[0]):
            yield found[1]


def _mentions(text: str, *patterns: str) -> Iterator[re.Match[str]]:
    """Find the patterns. They are slow, so only the part of the text with something like a file's name is searched."""
    extensions = [found.start() for found in _EXTENSION.finditer(text)]
    if not extensions:
        return
    start, end = max(extensions[0] - _LONGEST_LEAD_IN, 0), extensions[-1] + _LONGEST_END
    for pattern in patterns:
        for found in re.compile(pattern, re.MULTILINE | re.VERBOSE).finditer(text, start, end):
            if ("/" in found[1] or _BARE_FILE.fullmatch(found[1])) and is_a_claim(text, found):
                yield found


def _may_exist(path: str, call: Call, attempt: Attempt, inventory: GetInventory) -> bool:
    """Tell whether the file is on disk or on a branch, or the agent wrote or saw it and it has gone since."""
    if not attempt.transcripts or any(_shows(tool, path) for tool in attempt.tools):
        return True
    if not (repository := inventory().repository):
        return True

    folders = [attempt.cwd, str(repository.root)]
    if worktree := inventory().worktrees.get(attempt.worktree):
        folders.append(worktree.path)
    if any(folder and os.path.lexists(os.path.join(folder, path)) for folder in folders):
        return True

    # A bare name that it was shown may be in any folder, and another turn or a subagent may have written the file.
    name = os.path.basename(path)
    saw_it_missing = any(f"{path}: No such file" in tool.output for tool in attempt.tools)
    may_be_elsewhere = ("/" not in path or call.origin == "turn") and not saw_it_missing
    if may_be_elsewhere and name not in (call.prompt or "") and not never_shown(attempt, [name]):
        return True
    pathspec = f":(top)*{path.removeprefix('./')}"
    return bool(repository.git.maybe("rev-list", "-1", "--all", "--", pathspec))


def _shows(tool: ToolCall, path: str) -> bool:
    if tool.outcome != "ok":
        return False
    if tool.name == FILE_READER:
        return tool.target.endswith(path)
    return os.path.basename(path) in tool.target or (path in tool.output and "No such file" not in tool.output)
