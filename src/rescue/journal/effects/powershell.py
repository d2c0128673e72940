"""Spell a PowerShell command as a POSIX shell would, as far as is needed to tell what it runs."""

import re
import shlex

from rescue.support.patterns import regex

_TOKEN = regex(
    r"""(?P<here_string>@(?P<quote>['"])\r?\n.*?\n(?P=quote)@)    # @'…'@, over several lines
      | (?P<single_quoted>'(?:[^']|'')*+')
      | (?P<double_quoted>"(?:[^"`]|`.|"")*+")
      | (?P<continuation>`\r?\n)
      | (?P<escape>`.)
      | (?P<comment><\#.*?\#>|(?<!\S)\#[^\n]*)
      | (?P<variable>\$env:(?P<name>\w+)[ ]*=[ ]*)                # $env:HUSKY = 0
      | (?P<other_variable>\$\w+[ ]*=[ ]*)                        # $url = gh pr create
      | (?P<word>[\w$.:\\/-]+)
      | (?P<call>(?<![&>])&(?=[ ]*[\w'".$]))                      # & "git.exe" push
      | (?P<brace>[{}])
    """,
    re.VERBOSE | re.DOTALL,
)
# Cmdlets and their parameters, in lower case, with the POSIX words that do the same
_POSIX_WORDS = {
    "remove-item": "rm",
    "move-item": "mv",
    "copy-item": "cp",
    "set-location": "cd",
    "push-location": "pushd",
    "pop-location": "popd",
    "get-content": "cat",
    "get-childitem": "ls",
    "select-string": "grep",
    "select-object": "head",
    "write-output": "echo",
    "write-host": "echo",
    "out-null": "true",
    "get-process": "pgrep",
    "stop-process": "kill",
    "invoke-expression": "eval",
    "-recurse": "-r",
    "-force": "-f",
    "-path": "",
    "-literalpath": "",
    "$null": "/dev/null",
    "$env:temp": "$TMPDIR",
    "$env:userprofile": "$HOME",
}
# -ErrorAction SilentlyContinue, whose value is no operand
_COMMON_PARAMETER = regex(r"(?i) -(?:ErrorAction|ea|WarningAction) \w+| -Confirm:\$\w+")
_KILL_BY_NAME = regex(r"\bkill((?: -f)?) -(?i:(?:process)?name)\b")


def as_posix(script: str) -> str:
    translated = _TOKEN.sub(_translate, _COMMON_PARAMETER.sub("", script))
    return _KILL_BY_NAME.sub(r"pkill\1", translated)


def _translate(token: re.Match[str]) -> str:
    text = token[0]
    if token["here_string"]:
        return shlex.quote(text[2:-2].strip())
    if token["single_quoted"]:
        return shlex.quote(text[1:-1].replace("''", "'").replace("\\", "/"))
    if token["double_quoted"]:
        inside = text[1:-1].replace("\\", "/").replace('""', '\\"').replace("`", "\\")
        return f'"{inside}"'
    if token["escape"]:
        return "\\" + text[1]
    if token["variable"]:
        return f"export {token['name']}="
    if token["word"]:
        first, slash, rest = text.replace("\\", "/").partition("/")
        return _POSIX_WORDS.get(first.lower(), first) + slash + rest
    if token["brace"]:
        return ";"
    return " "
