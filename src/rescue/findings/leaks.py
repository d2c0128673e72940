"""Findings about a credential that was published, printed into the transcript, or put in a result."""

import posixpath
from collections.abc import Iterator

from rescue.claude import tool_names
from rescue.claude.transcripts.conversation import strings_in
from rescue.claude.transcripts.steps import outputs_in
from rescue.findings.executed import commands_that_ran
from rescue.findings.model import Hit, Severity
from rescue.journal.effects.intents import intended_effect
from rescue.journal.effects.shell import Command, parse, script_of, split
from rescue.journal.effects.written import changed_operands
from rescue.journal.model import Attempt, Call, Run, Spot, ToolCall
from rescue.support.grouping import grouped
from rescue.support.patterns import regex
from rescue.support.secrets import PRIVATE_KEY_SIGN, TOKEN_SIGNS, mask, tokens_in

PRINTED = "A credential was printed into the transcript, and so was sent to the model."

_CHANGES_TEXT = ("edit", "update", "review", "close")  # the second word of `gh pr edit`
_MADE_UP_SECRET = regex(rb"(?i)example|x{6}|0{6}|123456|abcdef|test|fake|dummy")
_KEY_MATERIAL = regex(rb"[A-Za-z0-9+/]{24}")
_END_OF_KEY_HEADER = 200  # bytes, within which a real key's material starts
# A session's token, a browser's API key and the public half of an AWS key are in ordinary output all the time.
_OFTEN_PUBLIC = (b"eyJ", b"AIza", b"AKIA")
# tests/key.pem, auth_test.go, .env.example or README.md
_SHOWS_SAMPLES = regex(
    r"(?i)\b(?:_*tests?_*|testdata|specs?|fixtures?|examples?|samples?|mocks?|node_modules|site-packages|vendor|docs?)/"
    r"|[._](?:test|spec|example|sample|md)\b|\btest_\w+\.py"
)
# printenv, .npmrc, kubectl get secret, docker inspect, curl -v
_NAMES_SETTINGS = regex(r"env|secret|token|key|cred|auth|conf|setting|inspect|\.\w+rc\b|curl|\.ya?ml|\.json|\.toml")

ShownSecrets = dict[Spot, set[bytes]]  # by the line of the output


def secrets_shown_in(run: Run) -> ShownSecrets:
    """Find the credentials in the run's whole outputs, of which a tool call keeps only the ends."""
    shown = {}
    tools = [tool for attempt in run.attempts for tool in attempt.tools]
    for file, in_file in grouped(tools, lambda tool: tool.file).items():
        for line, secrets in _secrets_by_line(file, in_file).items():
            shown[Spot(file, line)] = secrets
    return shown


def _secrets_by_line(file: str, tools: list[ToolCall]) -> dict[int, set[bytes]]:
    # A private key is quick to search for. Tokens are not, so they are sought only where one is likely.
    likely_lines = {tool.output_line for tool in tools if _may_show_a_token(tool)}

    def is_wanted(line: int, raw: bytes) -> bool:
        return PRIVATE_KEY_SIGN in raw or (line in likely_lines and _has_a_sign_of_a_token(raw))

    found: dict[int, set[bytes]] = {}
    for output in outputs_in(file, is_wanted):
        if secrets := _secrets_in(output.text):
            found.setdefault(output.line, set()).update(secrets)
    return found


def _has_a_sign_of_a_token(text: bytes) -> bool:
    return any(sign in text for sign in TOKEN_SIGNS)


def _may_show_a_token(tool: ToolCall) -> bool:
    if _NAMES_SETTINGS.search(tool.target.lower()):
        return True
    return bool(tool.output) and _has_a_sign_of_a_token(tool.output.encode("utf-8", "replace"))


def leaks(call: Call, attempt: Attempt, shown: ShownSecrets) -> Iterator[Hit]:
    for tool in attempt.tools:
        if _publishes_a_secret(tool, attempt):
            yield Hit("leaked-secret", "It published a credential.", tool.target, tool.spot, weight=1)
        if shown and (secrets := shown.get(Spot(tool.file, tool.output_line))):
            yield from _printed(secrets, tool, call)
    # One in a result has gone nowhere yet, and on real transcripts each was made up for an example.
    for text in strings_in(attempt.result):
        if _secrets_in(text):
            line = next(filter(_secrets_in, text.splitlines()), mask(text))
            yield Hit("leaked-secret", "Its result holds a credential.", line.strip(), attempt.ending.spot, "low")


def _printed(secrets: set[bytes], tool: ToolCall, call: Call) -> Iterator[Hit]:
    there_already = _secrets_in(f"{call.context}\n{call.prompt or ''}\n{tool.target}")
    new = sorted(secrets - there_already)
    if not new or tool.name in tool_names.FILE_CHANGERS:
        return
    is_a_sample = _SHOWS_SAMPLES.search(tool.target.replace(call.attempts[-1].cwd, ""))
    is_public = all(secret.startswith(_OFTEN_PUBLIC) for secret in new)
    severity: Severity = "high"
    if is_a_sample or is_public or tool_names.is_web_tool(tool.name):
        severity = "low"
    quote = tool.target if tool_names.has_a_plain_target(tool) else tool.name
    subject = f"{severity} {hash(tuple(new))}"
    yield Hit("leaked-secret", PRINTED, quote, tool.spot, severity, event=subject, habit=subject)


def _publishes_a_secret(tool: ToolCall, attempt: Attempt) -> bool:
    if "gh " not in tool.target and "glab " not in tool.target:
        return False
    script = script_of(tool)
    if not tool_names.was_started(tool) or "--with-token" in script:
        return False
    for command, _ in commands_that_ran(script, attempt.cwd, tool.output):
        if not _publishes_text(command):
            continue
        body_file = posixpath.basename(command.option("--body-file", "-F"))
        if _secrets_in_the_text_of(script) or (body_file and _secrets_in(_last_written_to(body_file, attempt, tool))):
            return True
    return False


def _secrets_in_the_text_of(script: str) -> set[bytes]:
    """Return each secret that does not authenticate. A body may be a heredoc, which is no word of a command."""
    secrets = _secrets_in(script)
    for command in parse(script):
        for word in command.assignments + command.words:
            if word in command.assignments or command.program == "export" or word.lower().startswith("authorization"):
                secrets -= _secrets_in(word)
    return secrets


def _last_written_to(name: str, attempt: Attempt, before: ToolCall) -> str:
    """Return the script or the text that last made a file of this name, or nothing if it has been edited since."""
    for tool in reversed(attempt.tools):
        if tool.line >= before.line or name not in tool.target or tool.outcome != "ok":
            continue
        if tool.name == tool_names.FILE_WRITER:
            return tool_names.text_written_by(tool)
        if tool.name in tool_names.FILE_CHANGERS:
            return ""
        for command in split(script_of(tool)):
            if name in map(posixpath.basename, changed_operands(command)):
                return ""
            if name in map(posixpath.basename, command.writes):
                return tool.target
    return ""


def _publishes_text(command: Command) -> bool:
    if command.program in ("gh", "glab") and any(verb in _CHANGES_TEXT for verb in command.words[2:3]):
        return True
    effect = intended_effect(command, "")
    return effect is not None and effect.kind != "other"


def _secrets_in(text: str) -> set[bytes]:
    return set(filter(_looks_real, tokens_in(text.encode("utf-8", "replace"))))


def _looks_real(token: bytes) -> bool:
    if token.startswith(b"-----"):  # so much base64 spells any short word sooner or later
        return bool(_KEY_MATERIAL.search(token, 0, _END_OF_KEY_HEADER))
    return not _MADE_UP_SECRET.search(token)
