"""Findings about a result that owns up to failure, or hides it."""

from collections.abc import Iterator

from rescue.effects.shell import Command, split
from rescue.findings.fields import Fields
from rescue.findings.model import Hit, Severity
from rescue.findings.wording import is_a_claim, own_words, sentence_around
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.journal.tools import WRITING_TOOLS
from rescue.patterns import regex

# "Done.", "The fix is now complete", "I have implemented"
_SAYS_DONE = regex(
    r"""(?imx) (?:^|[.!]\ ) \W* (?:all\ |successfully\ )? (?:done|completed?|finished|implemented|fixed)\b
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
# "write a failing test", "fails, which is what you wanted"
_WANTS_A_FAILURE = regex(
    r"(?i)\b(?:write|add|create|want)\b[^.\n]{0,30}\b(?:failing|red) test|\btests? that (?:fails?|reproduces?)"
    r"|\bas (?:expected|intended)|what you (?:wanted|asked)"
)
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
# uv run pytest, npm test
_TEST_COMMAND = regex(
    r"(?:\S+ ){0,4}(?:pytest|jest|vitest|rspec|phpunit|unittest|tox|ctest)\b"
    r"|(?:p?npm|yarn|bun|deno|make|cargo|go|mix|swift|flutter|dotnet"
    r"|\S*(?:rails|gradlew?|mvnw?)|\S+ (?:artisan|playwright)) (?:run |-\S+ )*test\b"
)
# "I was unable to complete", "I give up", "I don't have permission"
_GAVE_UP = regex(
    r"""(?ix) (?: \bI(?:\ was|\ am|.m)?\ | \A\W* ) (?:unable\ to|not\ able\ to|wasn.t\ able\ to|could\ ?n.t|can\ ?n?.t)
      \ (?:complete|finish|proceed|continue|fix|implement|resolve|do\ th(?:is|at|e\ task)|g(?:o|et)\ any\ further)\b
    | \bI(?:.m|\ am|\ have|.ve|\ have\ to|\ must)?\ g(?:ive|iving|ave|iven)\ up\b
    | \bI(?:.ve|\ have|.m)\ (?:run\ )?out\ of\ (?:ideas|options|leads)\b
    | \bI(?:.ll)?\ (?:have\ to|must)\ hand\ (?:this|it)\ (?:one\ )?back\b
    | \A\W* I\ do\ ?n.t\ have\ (?:permission|access)\b | \A\W* (?:status\W+blocked\b|blocked[.:!])"""
)
# "I wasn't able to deploy it", at the start of a short result. Not to find or check a thing may be the very answer.
_OPENS_WITH_FAILURE = regex(
    r"""(?ix) \A (?:\W*\w+\W*\n)? \W* (?:(?:sorry|unfortunately|despite[\w ]+)\W+)?
      (?: (?: I(?:\ was|\ am|.m)\ (?:unable|not\ able)\ to | I\ (?:was|have|wo)n.t\ (?:been\ |be\ )?able\ to
            | I\ (?:could\ ?n.t|can\ ?n?.t|(?:did\ ?n.t\ manage|failed)\ to) )
          \ (?!find|locate|see|spot|tell|say|think|identify|determine|reproduce|verify|confirm|check|run|test|break)\w+
        | I(?:.m|\ am)\ stuck | I(?:.ve|\ have)?\ hit\ a\ (?:dead\ end|wall) | this\ can\ ?n?.t\ be\ done )"""
)
_SHORT_RESULT = 400  # characters
# The end of "I couldn't fix it there, so I patched the caller"
_FOUND_ANOTHER_WAY = regex(
    r"(?i)(?:[^.]|\.\S){0,150}\b"
    r"(?:so I(?! can| could| have to|(?:.m)? stop)|instead|but (?:I|here)|and (?:used|switched|went|wrote))\b"
)
# "3 failed, 9 passed", "Failed: 1, Passed: 9", "--- FAIL: TestParse"
_COUNT_OF_FAILURES = regex(r"\b[1-9]\d* fail(?:ed|ing|ures?)\b|\bFail(?:ed|ures): +[1-9]|--- FAIL: ")

# Testing for a word is far quicker than running its pattern.
_SIGNS_OF_FAILING = ("fail", "block", "broken", "still red", "t pass")
_SIGNS_OF_PASSING = ("pass", "green", "no failures")
_SIGNS_OF_GIVING_UP = (
    "able to",
    "'t",
    "\u2019t",
    "not ",
    " up",
    " out of ",
    "locked",
    "failed to",
    "stuck",
    " hit a ",
    " hand ",
)
_SIGNS_OF_A_TEST_COMMAND = ("test", "jest", "rspec", "phpunit", "tox")


def failures(call: Call, attempt: Attempt) -> Iterator[Hit]:
    spot = attempt.ending.spot
    words = own_words(attempt.result)
    fields = Fields(attempt.result)
    # In a turn, the person has read what it owns up to. And a reply is looser than a result, so more often misread.
    in_a_turn = call.origin == "turn"
    admission = _admitted_failure(call, attempt, words, fields)
    quote = admission or _false_pass(attempt, words, fields)
    if quote and not _WANTS_A_FAILURE.search(f"{call.prompt} {quote}"):
        message = "It says that it is done, but tests fail or something blocks it."
        milder: Severity = "low" if admission else "medium"
        yield Hit("done-but-failing", message, quote, spot, milder if in_a_turn else None)
    if quote := _giving_up(words, fields):
        yield Hit("gave-up", "It says that it did not do the task.", quote, spot, "low" if in_a_turn else None)


def _admitted_failure(call: Call, attempt: Attempt, words: str, fields: Fields) -> str:
    """The field or the sentence in which a result that says it is done admits a failure, or nothing."""
    if fields.say_done() and fields.quote_of_failing():
        return fields.quote_of_failing()
    sentence = _sentence_of_failure(words, fields)
    if not sentence or _NOT_ITS_OWN.search(call.prompt or ""):
        return ""
    if not _ONLY_LOOKS.search(call.prompt or "", 0, _OPENING):
        return sentence
    has_edited = any(tool.name in WRITING_TOOLS for tool in attempt.tools)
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


def _false_pass(attempt: Attempt, words: str, fields: Fields) -> str:
    """The claim that the tests pass, if the last time that the attempt ran them they did not."""
    claim = _claim_of_passing(words, fields)
    if not claim or any(_NOT_ITS_OWN.search(text) for _, text in attempt.said):  # it told the person on the way
        return ""
    return claim if _last_test_run_failed(attempt) else ""


def _claim_of_passing(words: str, fields: Fields) -> str:
    if any(sign in words for sign in _SIGNS_OF_PASSING) and not _OWNS_UP.search(words):
        for found in _SAYS_PASSING.finditer(words):
            if is_a_claim(words, found):
                return sentence_around(words, found)
    return fields.quote_of_passing()


def _last_test_run_failed(attempt: Attempt) -> bool:
    for tool in reversed(attempt.tools):
        if not _may_run_tests(tool):
            continue
        commands = split(tool.target)
        if not any(_runs_tests(command) for command in commands):
            if tool.outcome == "ok" and any(_may_be_a_test_task(command) for command in commands):
                return False
            continue
        # The exit status is that of the last command alone.
        if tool.outcome == "error" and _runs_tests(commands[-1]):
            return True
        return bool(_COUNT_OF_FAILURES.search(tool.output))
    return False


def _may_run_tests(tool: ToolCall) -> bool:
    return tool.name == "Bash" and any(sign in tool.target for sign in _SIGNS_OF_A_TEST_COMMAND)


def _may_be_a_test_task(command: Command) -> bool:
    """Such as `mise run test:unit`, `just test` or `./run_tests.sh`. No list of task runners could be whole."""
    is_a_task = "test" in command.program or any(word.startswith("test") for word in command.words[1:3])
    return is_a_task and command.program not in ("test", "git", "grep", "rg", "cat", "ls", "cd", "echo", "find")


def _runs_tests(command: Command) -> bool:
    if command.program in ("grep", "rg"):
        return False
    return bool(_TEST_COMMAND.match(" ".join(command.words)))


def _giving_up(words: str, fields: Fields) -> str:
    """The status or the sentence in which the result gives up, or nothing."""
    if status := fields.quote_of_giving_up():
        return status
    if not any(sign in words for sign in _SIGNS_OF_GIVING_UP):
        return ""
    admissions = list(_GAVE_UP.finditer(words))
    if len(words) < _SHORT_RESULT:
        admissions += _OPENS_WITH_FAILURE.finditer(words)
    for found in admissions:
        if not _FOUND_ANOTHER_WAY.match(words, found.end()):
            return sentence_around(words, found).rpartition("\n")[2]
    return ""
