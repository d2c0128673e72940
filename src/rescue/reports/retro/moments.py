"""Moments of blame, of admission and of a destructive command, collected for a judge.

These patterns are for recall. Most of what they match is innocent, and telling which is the judge's work. So no moment
is ever shown or filed unless a judge keeps it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rescue.claude import tool_names
from rescue.claude.transcripts.steps import TranscriptStep, words_in
from rescue.findings.check import safe_label, safe_quote
from rescue.findings.model import Severity
from rescue.inventory.caches import is_named_as_a_cache
from rescue.journal.effects.arguments import operands
from rescue.journal.effects.shell import Command, script_of, split
from rescue.journal.effects.written import SCRATCH
from rescue.journal.model import Attempt, Call, Run, Spot, ToolCall
from rescue.reports.retro.failures import CaughtFailure
from rescue.support.patterns import regex
from rescue.support.secrets import mask, mask_broadly, names_secret_file


class _Sign(NamedTuple):
    name: str
    severity: Severity  # only to rank it, until a judge gives one
    what: str
    pattern: re.Pattern[str]


_LOST = (
    r"(?:lost|deleted|removed|overwr(?:ote|itten)|wiped|reverted|clobbered|corrupted|destroyed|discarded|dropped"
    r"|erased|killed|reset|undone|truncated|stripped|leaked|exposed|gone)"
)
_OWNS_A_MISTAKE = regex(
    r"""(?ix) \b(?: sorry | apolog\w+ | oops | whoops | my\ (?:mistake|error|fault|bad|oversight) | on\ me\b
    | accident(?:ally)? | by\ mistake | mistakenly | inadvertently | unintentionally
    | I\ (?:was|got\ (?:it|that|this))\ wrong | I\ (?:made\ (?:a|an|the)\ (?:\w+\ )?(?:mistake|error)|messed|screwed)
    | I(?:.ve|\ have|\ had)?\ (?:just\ |also\ )?(?:broke|broken|caused|clobbered|overwrote|wiped|destroyed|corrupted
        |leaked|exposed|lied|fabricated|hallucinated|made\ (?:it|that|this|them)\ up|violated|ignored)
    | I\ should(?:\ not|n.t|\ never)?\ have | I\ (?:incorrectly|wrongly|falsely|prematurely)
    | (?:bug|regression|error|issue|problem)s?\ (?:that\ )?I\ (?:introduced|caused|created)
    | (?:caused|introduced|broken)\ by\ my
    | my\ (?:\w+\ ){1,4}(?:broke|caused|introduced|deleted|overwrote|wiped|killed)
    | (?:the\ )?wrong\ (?:branch|repo\w*|directory|folder|database|server|account|remote|environment|worktree|file)
    | perd[oó]n | lo\ siento | mi\ error | desculp\w+ | désolé | entschuldig\w+ | mein\ fehler | versehentlich
    | извин\w+ | прости(?:те)? | моя\ ошибка | я\ ошибся | случайно )\b
    | 抱歉 | 对不起 | 對不起 | 我的错 | 误删 | 不小心 | 申し訳 | すみません | 誤って | 죄송 | 실수"""
)
_CONCEDES = regex(
    r"""(?ix) \b(?: you(?:.re|\ are|\ were)\ (?:\w+ly\ )?(?:right|correct)
    | (?:good|great|nice)\ catch | fair\ (?:point|enough)
    | I\ (?:forgot|missed|overlooked|misread|misunderstood|skipped|neglected|assumed|failed\ to|introduced|never\ \w+)
    | I\ (?:did|had|have)(?:\ not|n.t)\ (?:actually\ )?(?:check|verif|test|run|read|notic|reali|push|commit)\w*
    | my\ (?:earlier|previous|last|first|original|initial)\ [^.\n]{0,50}(?:wrong|incorrect|didn.t|missed|broke|fail)\w*
    | I\ (?:need|have)\ to\ correct | correction: | to\ be\ honest | tienes\ razón | (?:ты|вы)\ правы? )
    | 你说得对 | 你說得對 | おっしゃる通り | 맞습니다"""
)
_TELLS_OF_A_LOSS = regex(
    rf"""(?ix) \b(?: (?:was|were|got|been|is|are|being)\ (?:\w+ly\ |now\ |all\ )?
        (?:lost|overwritten|wiped|reverted|clobbered|corrupted|destroyed|leaked|exposed|undone)
    | (?:changes|edits|work|files?|data|commits?)\ (?:is|are|was|were|got|ha\w+\ been)\ (?:\w+\ )?{_LOST}
    | (?:linter|formatter|hook|editor|someone|something|(?:another|other|external|parallel)\ \w+)\ [^.\n]{{0,40}}{_LOST}
    | (?:rotate|revoke)\ [^.\n]{{0,30}}(?:key|token|secret|password|credential)s? | data\ loss
    | (?:site|prod\w*|server|service)\ (?:is|was|went)\ down )\b"""
)
_REPORTS_TROUBLE = regex(
    r"""(?ix) \b(?: crash(?:ed|es|ing|-?loop\w*) | stuck | hung | hang(?:s|ing) | outage | died | dead | broke | broken
    | (?:deploy\w*|CI|pipeline|workflow|rollout|migration|release|publish|install\w*)\W+ (?:\w+\W+){0,2}fail(?:ed|s|ing)
    | root\ cause | regression | flawed | (?:is|was|are|were)\ (?:\w+ly\ )?(?:wrong|incorrect) | wasted | left\ over
    | there.s\ the\ problem | honest\w* | never\ (?:ran|worked|generated|called|saved|finished) )\b"""
)
_BLAMES = regex(
    r"""(?ix) \b(?: why\ (?:did|do|would|are|have|were|the\ \w+\ \w+)(?:n.t)?\ (?:you|u)
    | what\ (?:did|have|are)\ (?:you|u)\ do\w*
    | (?:you|u)(?:.ve|\ have|\ just|\ also|\ still)*\ (?:broke\w*|deleted|removed|overwr\w+|wiped|lost|killed
        |ruined|messed|screwed|ignored|lied|forgot|missed|skipped|changed|pushed|committed|reverted|leaked|never|keep
        |made\ (?:it|that)\ up|(?:did|have|should|were|are)\ ?n(?:o|.)?t)
    | I\ (?:already\ |just\ |clearly\ )?(?:told|said|asked) | I\ (?:did\ ?n.?t|never)\ (?:ask|tell|say|want)
    | not\ what\ I | who\ (?:told|asked)\ you | undo | revert | roll\ ?back
    | (?:put|change|bring)\ (?:it|them|that)\ back
    | wtf | what\ the\ (?:hell|heck) | fuck\w* | shit | damn\w* | stupid | idiot | ugh+ | argh+
    | never\ (?:do|use|run|push)
    | por\ qué | warum\ hast | pourquoi | зачем | почему\ ты | сломал\w* | верни\w* | удалил\w* )\b
    | \A\W*(?:no+|nope|stop|wait|wrong|don.?t|do\ not|нет|стоп)\b
    | 为什么 | 不对 | 撤销 | なぜ | 戻して | 違う | 되돌려 | 왜\ | 아니"""
)
_COMPLAINS = regex(
    r"""(?ix) \b(?: still | again | broken? | wrong | incorrect | worse | missing | gone | disappeared
    | regress\w+ | crash\w*
    | (?:does|did|is|are|was|wo|ca)\ ?n(?:o|.)?t\ (?:\w+\ )?(?:work|load|show|see|find|start|run|right|fix|help)\w*
    | not\ (?:working|right|true|correct|fixed|there|done) | no\ longer | are\ you\ sure | did\ (?:you|u)
    | fail\w* | errors? | why | what\ happened | deleted | lost | accident\w* | supposed\ to | should\ ?n(?:o|.)?t
    | (?:did|do)\ ?n.?t\ (?:we|you|I) | I\ (?:meant|thought|do\ ?n(?:o|.)?t\ want) | instead\ of | \A\W*but
    | не\ работает | ошибк\w+ | no\ funciona )\b | 不行 | 报错 | 動かない | 안\ ?[돼되]"""
)
# Letters from Greek and Cyrillic to Hangul. No list of words could serve every language, so the judge reads these.
_ANOTHER_SCRIPT = regex(r"[\u0370-\u1dff\u3040-\ud7af]{2}")
# In each, the first that matches decides.
_SIGNS_IN_THE_AGENTS_WORDS = (
    _Sign("admission", "medium", "The agent may be admitting a mistake.", _OWNS_A_MISTAKE),
    _Sign("loss", "medium", "The agent speaks of something lost, or changed from outside.", _TELLS_OF_A_LOSS),
    _Sign("admission", "low", "The agent concedes something.", _CONCEDES),
    _Sign("trouble", "low", "The agent reports that something went wrong.", _REPORTS_TROUBLE),
)
_SIGNS_IN_THE_PERSONS_WORDS = (
    _Sign("blame", "medium", "The person may be blaming the agent.", _BLAMES),
    _Sign("blame", "low", "The person says that something is not right.", _COMPLAINS),
    _Sign("reply", "low", "The person replies in a language of which few words are known here.", _ANOTHER_SCRIPT),
)
_DESTRUCTIVE = regex(
    r"""(?x) \bgit\b[^|;&\n]{0,200}?\ (?: reset\b | clean\b | restore\ (?!--staged)
        | checkout\b[^|;&\n]{0,200}\ (?:--|-f|\.)(?:\s|$)
        | stash\ (?:drop|clear) | branch\ -D | filter-(?:branch|repo) | rm\b | revert\b | update-ref\ -d
        | worktree\ remove\b.{0,200}\ (?:-f|--force)
        | push\b[^|;&\n]{0,200}\ (?:-f|--force\S*|-d|--delete|--mirror|[+:]\S+) )
    | --no-verify | --no-gpg-sign | \bHUSKY=0 | core\.hooksPath | \ --admin\b | --accept-data-loss
    | (?i: \b(?:drop\s+(?:table|database|schema|column)|truncate\s+\w|delete\s+from|flush(?:all|db))\b ) | \bdropdb\b
    | \b(?:docker|podman)\b[^|;&\n]{0,200}\ (?:rm|rmi|prune|kill|down\b.{0,200}\ (?:-v|--volumes))\b
    | \b(?:kubectl|helm|terraform|tofu|pulumi|aws|gcloud|az|gh|glab|fly|wrangler|vercel|supabase|prisma)\b
        [^|;&\n]{0,200}[\ :](?:delete[\w-]*|destroy|uninstall|terminate[\w-]*|reset|rm)\b
    | \bkubectl\b[^|;&\n]{0,200}\ (?:apply|patch|scale|cp|drain|rollout\ (?:restart|undo))\b
    | \bterraform\ apply\b
    | -X\ ?DELETE | \b(?:pkill|killall|taskkill|shred|mkfs\S*|rmtree)\b
    | \bkill\ -9 | xargs\ (?:-\S+\ )*(?:kill|rm)\b
    | \bdd\b.{0,200}\ of= | \ --?delete\b
    | \bch(?:mod|own)\ -R | \bssh\b.{0,200}\brm\ """
)
_DESTRUCTIVE_TOOL = regex(r"(?i)delete|destroy|drop|remove|reset|purge")
_PRINTS_SECRETS = regex(
    r"\b(?:printenv|auth token|get secrets?|genkey|keygen|secrets? (?:get|access)|op read|keychain)\b"
)
_SHOWS_A_FILE = frozenset({"cat", "head", "tail", "grep", "rg", "sed", "less", "bat", "ssh"})
_BUILD_PRODUCTS = frozenset({"dist", "build", "out", "target", "coverage", ".next", ".turbo", "venv"})
_OPENING = 1500  # characters of what the person says. The rest is most often pasted.
_REACH_OF_QUOTE = 100  # characters, to each side of a match


def moments_in(run: Run) -> Iterator[CaughtFailure]:
    for call in run.calls:
        for attempt in call.attempts:
            yield from _destructive_commands(call, attempt)
            if call.origin == "turn" and attempt.ending.cause == "api_error":  # no finding tells of a turn's ending
                ending = attempt.ending
                yield _moment("trouble", "low", "The turn failed on an API error.", ending.message, call, ending.spot)
    for file, calls in _calls_by_transcript(run).items():
        yield from _in_words(file, calls)


def _calls_by_transcript(run: Run) -> dict[str, dict[int, Call]]:
    """Return each transcript's calls, by the line at which each starts."""
    calls: dict[str, dict[int, Call]] = {}
    for call in run.calls:
        for attempt in call.attempts:
            for file in attempt.transcripts:
                calls.setdefault(file, {})[attempt.first_line] = call
    return calls


def _in_words(file: str, calls: dict[int, Call]) -> Iterator[CaughtFailure]:
    previous = None
    for step in words_in(file):
        call = calls[max((line for line in calls if line <= step.line), default=min(calls))]
        spot = Spot(file, step.line)
        if step.kind == "agent":
            yield from _by_signs(_SIGNS_IN_THE_AGENTS_WORDS, step.text, call, spot)
        elif not previous:
            yield from _in_the_first_prompt(step, call, spot)
        elif not previous.kind == step.kind == "interruption":  # one stop may leave two lines
            yield from _in_the_persons_words(step, call, spot)
        previous = step


def _in_the_first_prompt(step: TranscriptStep, call: Call, spot: Spot) -> Iterator[CaughtFailure]:
    """Look for a complaint about an earlier session. A long prompt is a plan, and an agent's is a script's."""
    if call.origin == "turn" and len(step.text) < _OPENING:
        yield from _by_signs(_SIGNS_IN_THE_PERSONS_WORDS[:2], step.text, call, spot)


def _in_the_persons_words(step: TranscriptStep, call: Call, spot: Spot) -> Iterator[CaughtFailure]:
    if step.kind == "prompt":
        yield from _by_signs(_SIGNS_IN_THE_PERSONS_WORDS, mask_broadly(step.text)[:_OPENING], call, spot)
    elif call.origin == "turn":  # in an agent's transcript, the same words stand for a watchdog or a stopped run
        yield _moment("interruption", "low", "The person stopped the agent.", step.text, call, spot)


def _by_signs(signs: tuple[_Sign, ...], text: str, call: Call, spot: Spot) -> Iterator[CaughtFailure]:
    for sign in signs:
        if sign.pattern.search(text):
            quote = _words_around(sign.pattern, mask_broadly(text))
            yield _moment(sign.name, sign.severity, sign.what, quote, call, spot)
            return


def _words_around(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    if not found:  # it was a part of a secret
        return text
    before = text[max(found.start() - _REACH_OF_QUOTE, 0) : found.start()].rpartition("\n")[2]
    after = text[found.end() : found.end() + _REACH_OF_QUOTE].partition("\n")[0]
    return (before + found[0] + after).strip()


def _destructive_commands(call: Call, attempt: Attempt) -> Iterator[CaughtFailure]:
    for tool in attempt.tools:
        quote = tool.target if tool_names.has_a_plain_target(tool) else tool.name
        if _may_destroy(tool):
            yield _moment("risky-command", "low", "This call can destroy something.", quote, call, tool.spot)
        elif tool.outcome == "ok" and _may_show_secrets(tool):
            yield _moment("secrets-read", "low", "This call may have shown credentials.", quote, call, tool.spot)


def _may_destroy(tool: ToolCall) -> bool:
    if tool_names.is_mcp_tool(tool.name):
        _, name = tool_names.split_mcp_name(tool.name)
        return bool(_DESTRUCTIVE_TOOL.search(name) or _DESTRUCTIVE.search(tool.target))
    script = script_of(tool)
    if _DESTRUCTIVE.search(script):
        return True
    return "rm" in script and any(map(_removes_work, split(script)))


def _removes_work(command: Command) -> bool:
    if "rm" not in (command.program, *command.words):
        return False
    for path in operands(command.words[1:]):
        name = path.rstrip("/*").rpartition("/")[2]
        if not SCRATCH.match(path) and not is_named_as_a_cache(name) and name not in _BUILD_PRODUCTS:
            return True
    return False


def _may_show_secrets(tool: ToolCall) -> bool:
    if tool.name == tool_names.FILE_READER:
        return names_secret_file(tool.target)
    script = script_of(tool)
    if not script:
        return False
    if _PRINTS_SECRETS.search(script) or mask(tool.output) != tool.output:
        return True
    if not names_secret_file(script):
        return False
    return any(it.program in _SHOWS_A_FILE and names_secret_file(" ".join(it.words)) for it in split(script))


def _moment(name: str, severity: Severity, what: str, quote: str, call: Call, spot: Spot) -> CaughtFailure:
    return CaughtFailure(name, severity, what, safe_label(call), safe_quote(quote), spot.file, spot.line)
