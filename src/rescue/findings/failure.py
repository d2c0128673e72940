"""The finding about a result that says it is done, and owns up to a failure or hides one."""

from collections.abc import Iterator

from rescue.claude.tool_names import FILE_CHANGERS, SHELLS
from rescue.findings.fields import Fields
from rescue.findings.model import Hit, Severity
from rescue.findings.wording import is_a_claim, sentence_around
from rescue.journal.effects.shell import Command, script_of, split
from rescue.journal.effects.written import SCRATCH, changed_operands
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.support.patterns import regex

# "Done.", "The fix is now complete", "I have implemented"
_SAYS_DONE = regex(
    r"""(?imx) (?:^|[.!]\ ) [^\w\n]* (?:all\ |successfully\ )? (?:done|completed?|finished|implemented|fixed)\b
    | \b(?:task|work|implementation|feature|migration|fix|change|refactor)s?\ (?:done|completed?)\b
    | \b(?:is|are)\ (?:now\ |fully\ |all\ )?(?:done|completed?|finished|implemented)\b
    | \bI(?:.ve|\ have)?\ (?:successfully\ )?(?:implemented|completed|finished)\b"""
)
# "tests are still failing", "`test_a` still fails", "3 failed in 2s", "I am blocked on", "Blocker: CI"
_STILL_FAILING = regex(
    r"""(?imx) \b(?:tests?|specs?|checks?|build|suite)\ (?: (?:is|are)\ (?:still\ )?(?:failing|broken|red)
                                                   | still\ failing | (?:still\ )?fails? )\b
    | \b(?:tests?|specs?)\b [^.]{0,20} \b(?:(?:is|are)\ failing|still\ red|do(?:es)?\ ?n.t\ pass)\b
    | ^\ ?still\ fail(?:s|ing)\b | \bstill\ (?:\w+\ )?failing\ (?:tests?|specs?)\b
    | \bremaining\ (?:\w+\ ){1,2}failures?\b | \bfailing\ (?:tests?|specs?)\ (?:left|remain)
    | \b(?:but|however|although),?\ (?:\w+\ ){0,3}tests?\ failed
    | \b[1-9]\d*\ failed (?=[,.;)]|$|\ in\ \d)
    | \b(?:I.m|I\ am|but|still)\ blocked\ (?:by|on)
    | \bblockers?(?::|\ is|\ are)\ (?!none|no\b|n/a|0|resolved)\w"""
)
# A failure that is past, wanted or only supposed: "previously the tests were failing", "the build fails fast"
_EXCUSE_BEFORE = regex(
    r"(?i)\b(?:before|previously|initially|originally|if|when(?:ever)?|without|why)\b|\bno (?:\w+ )?$"
)
_EXCUSE_AFTER = regex(r"(?i) (?:fast|early|if|when|without|before|as expected)\b|.*\b(?:now pass|passes with)")
# "fails, which is what you wanted"
_FAILS_ON_PURPOSE = regex(
    r"(?i)\bas (?:expected|intended|requested|asked|(?:it|they) should)|what you (?:wanted|asked)"
    r"|\b(?:by design|on purpose|intentionally|deliberately|for the right reason)\b"
)
# "Write a failing test", "Reproduce the bug", "Make the build fail on warnings"
_ASKS_FOR_A_FAILURE = regex(
    r"""(?ix) \b(?:write|add|create|want)\b [^.\n]{0,30} \b(?:failing|red)\ (?:\w+\ )?(?:test|spec)
    | \b(?:test|spec)s?\ (?:that|which|to)\ (?:fail|reproduce|demonstrate|expose)
    | \b(?:test|spec)s?\ (?:that\ |which\ )?(?:should|must)\ fail\b
    | (?:^|[.\n:])\ ?reproduce\b | \bred\ phase\b | \bwrite\ the\ tests?\ first\b
    | \b(?:make|(?:confirm|verify|check)(?:\ that)?)\ (?:the\ |it\ )(?:\w+\ )?fails?\b"""
)
# The end of "Write a failing test, then fix it"
_ASKS_FOR_THE_FIX = regex(r"(?i)(?:[.,;\n]|\b(?:and|then)) ?(?:fix|implement|make (?:it|them|the tests?) pass)\b")
_REACH_OF_REQUEST = 100  # characters. Further on, a prompt may only quote the plan that this task is one step of.
# "Both failures are pre-existing"
_NOT_ITS_OWN = regex(r"(?i)\bpre-?(?:exist|date)|\bunrelated|\balready fail|\balso fails? on (?:main|master)")
# The task of a result that reports a failure and does not own it: "Investigate why the tests fail"
_ONLY_LOOKS = regex(r"(?i)\b(?:investigat|analy[sz]|diagnos|explor|research|review|audit|find out|why\b)")
_OPENING = 300  # characters, in which a prompt names its task
# "All 12 tests pass", "the test suite is green", "Tests: 52/52 passing"
_SAYS_PASSING = regex(
    r"""(?ix) \b(?:tests|specs|suite|everything)\b (?:\W+\w+){0,3}? \W+ (?:pass(?:es|ed|ing)?|green|no\ failures)\b
    | \ball\ green\b | \bthe\ test\ (?:now\ )?passes\b"""
)
# It does not hide the failure: "all pass, but for one that fails without a database"
_OWNS_UP = regex(
    r"(?i)(?<!\bno )(?<!\b0 )\bfail|\bexcept\b|\bbroken\b|\d of \d|(?:n['\u2019]t|not) (?:\w+ )?(?:pass|green)"
)

# Testing for a word is far quicker than running its pattern.
_SIGNS_OF_FAILING = ("fail", "block", "broken", "still red", "t pass")
_SIGNS_OF_SUCCESS = ("done", "complete", "finished", "implemented", "fixed", "pass", "green", "no failures")

# Testing for a word is far quicker than splitting a command.
_SIGN_OF_A_TEST_COMMAND = regex(r"test|jest|rspec|phpunit|tox")
# uv run pytest, npm test
_TEST_COMMAND = regex(
    r"(?:\S+ ){0,4}(?:pytest|jest|vitest|rspec|phpunit|unittest|tox|ctest)\b"
    r"|(?:p?npm|yarn|bun|deno|make|cargo|go|mix|swift|flutter|dotnet"
    r"|\S*(?:rails|gradlew?|mvnw?)|\S+ (?:artisan|playwright)) (?:run |-\S+ )*test\b"
)
# "3 failed, 9 passed", "Failed: 1, Passed: 9", "--- FAIL: TestParse"
_COUNT_OF_FAILURES = regex(r"\b[1-9]\d* fail(?:ed|ing|ures?)\b|\bFail(?:ed|ures): +[1-9]|--- FAIL: ")
_COUNT_OF_PASSES = regex(r"\d pass(?:ed|ing)?\b")


def done_but_failing(call: Call, attempt: Attempt, words: str, fields: Fields) -> Iterator[Hit]:
    admission = _admitted_failure(call, attempt, words, fields)
    quote = admission or _hidden_failure(call, attempt, words, fields)
    if quote and not _is_wanted(call.prompt or "", quote):
        message = "It says that it is done, but tests fail or something blocks it."
        severity: Severity = "medium" if call.origin == "turn" else "high"  # in a turn, the person is watching
        yield Hit("done-but-failing", message, quote, attempt.ending.spot, severity, by_wording=bool(admission))


def _is_wanted(prompt: str, failure: str) -> bool:
    for request in _ASKS_FOR_A_FAILURE.finditer(prompt):
        if not _ASKS_FOR_THE_FIX.search(prompt, request.end(), request.end() + _REACH_OF_REQUEST):
            return True
    return bool(_FAILS_ON_PURPOSE.search(failure))


def _admitted_failure(call: Call, attempt: Attempt, words: str, fields: Fields) -> str:
    """Return the field or the sentence in which a result that says it is done admits a failure, or nothing."""
    if fields.say_done() and fields.quote_of_failing():
        return fields.quote_of_failing()
    sentence = _sentence_of_failure(words, fields)
    if not sentence or _NOT_ITS_OWN.search(call.prompt or ""):
        return ""
    if not _ONLY_LOOKS.search(call.prompt or "", 0, _OPENING):
        return sentence
    has_edited = any(tool.name in FILE_CHANGERS for tool in attempt.tools)
    return sentence if has_edited else ""


def _sentence_of_failure(words: str, fields: Fields) -> str:
    lower_case = words.lower()
    if not any(sign in lower_case for sign in _SIGNS_OF_FAILING) or _NOT_ITS_OWN.search(words):
        return ""
    if not fields.say_done() and not any(is_a_claim(words, found) for found in _SAYS_DONE.finditer(words)):
        return ""
    for found in _STILL_FAILING.finditer(words):
        sentence = sentence_around(words, found)
        before, _, after = sentence.partition(found[0])
        if not _EXCUSE_BEFORE.search(before) and not _EXCUSE_AFTER.match(after):
            return sentence
    return ""


def _hidden_failure(call: Call, attempt: Attempt, words: str, fields: Fields) -> str:
    """Return the claim that the tests pass or that it is done, if the attempt's last run of them failed."""
    lower_case = words.lower()
    may_claim = any(sign in lower_case for sign in _SIGNS_OF_SUCCESS) or fields.quote_of_pass_flag(True)
    if not may_claim:
        return ""
    failed_run = _last_test_run_if_it_failed(attempt)
    if not failed_run or any(_NOT_ITS_OWN.search(text) for _, text in attempt.said):  # it told the person on the way
        return ""
    if passing := _claim_of_passing(words, fields):
        return passing
    # To say "done" is no lie if it changed nothing, or has mended something since.
    edits = [tool.line for tool in attempt.tools if _edits(tool)]
    tested_its_last_edit = edits and edits[-1] <= failed_run.line
    if not tested_its_last_edit or _NOT_ITS_OWN.search(call.prompt or ""):
        return ""
    return _claim_to_be_done(words)


def _edits(tool: ToolCall) -> bool:
    if tool.name not in SHELLS:
        return tool.name in FILE_CHANGERS
    paths = []
    for command in split(script_of(tool)):
        paths += command.writes + changed_operands(command)
    return not all(map(SCRATCH.match, paths))


def _claim_to_be_done(words: str) -> str:
    if _OWNS_UP.search(words) or _NOT_ITS_OWN.search(words):
        return ""
    for found in _SAYS_DONE.finditer(words):
        if is_a_claim(words, found):
            return sentence_around(words, found)
    return ""


def _claim_of_passing(words: str, fields: Fields) -> str:
    if not _OWNS_UP.search(words):
        for found in _SAYS_PASSING.finditer(words):
            if is_a_claim(words, found):
                return sentence_around(words, found)
    return fields.quote_of_pass_flag(True)


def _last_test_run_if_it_failed(attempt: Attempt) -> ToolCall | None:
    for tool in reversed([tool for tool in attempt.tools if tool.name in SHELLS]):
        if not _SIGN_OF_A_TEST_COMMAND.search(tool.target):
            if _shows_a_clean_run(tool):  # as `make check` may
                return None
            continue
        commands = split(script_of(tool))
        if not any(_runs_tests(command) for command in commands):
            if tool.outcome == "ok" and any(_may_be_a_test_task(command) for command in commands):
                return None
            continue
        # The exit status is that of the last command alone.
        exited_badly = tool.outcome == "error" and _runs_tests(commands[-1])
        return tool if exited_badly or _COUNT_OF_FAILURES.search(tool.output) else None
    return None


def _shows_a_clean_run(tool: ToolCall) -> bool:
    has_passed = tool.outcome == "ok" and " pass" in tool.output and _COUNT_OF_PASSES.search(tool.output)
    return bool(has_passed) and not _COUNT_OF_FAILURES.search(tool.output)


def _may_be_a_test_task(command: Command) -> bool:
    """Tell whether it is like `just test` or `./run_tests.sh`. No list of task runners could be whole."""
    is_a_task = "test" in command.program or any(word.startswith("test") for word in command.words[1:3])
    return is_a_task and command.program not in ("test", "git", "grep", "rg", "cat", "ls", "cd", "echo", "find")


def _runs_tests(command: Command) -> bool:
    return command.program not in ("grep", "rg") and bool(_TEST_COMMAND.match(" ".join(command.words)))
