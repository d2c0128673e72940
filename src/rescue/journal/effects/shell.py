"""Split a shell command into the simple commands that it runs, so that quoted text is never taken for one."""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from rescue.claude import tool_names
from rescue.journal.effects.arguments import has_flag, read_arguments
from rescue.journal.effects.powershell import as_posix
from rescue.journal.effects.wrappers import without_wrappers
from rescue.journal.model import ToolCall
from rescue.support.patterns import regex

# <<EOF or <<-'EOF'
_HEREDOC = regex(r"""(?<!<)<<-?[ \t]*\\?(['"]?)(\w+)\1""")
# The start of `bash -e <<EOF`, whose text is a script
_SHELL_ON_STDIN = regex(r"(?:^|[;&|(])\s*+(?:ba|z|da)?sh(?: ++-\w*+)*+ *+$")
_TOKEN = regex(
    r"""(?P<skip>[ \t]+|\\\n|\#[^\n]*|\(\([^()\n]*\)\))      # blanks, a continued line, a comment, ((n > 3))
      | (?P<redirect>\d?>&[\d-]+|(?:\d|&)?>>?\|?|<<<|<<-?|<)  # 2>&1  >>  <
      | (?P<word>(?: '[^']*+' | "(?:[^"\\]++|\\.)*+" | \\. | \$\(\([^()\n]*\)\) | \$(?!\()
                   | [^\s'"\\;|&()<>`$]++ )++)               # --title="a b"  part$((n + 1))
      | (?P<operator>&&|\|\||[;|&\n()`]|\$\()                # &&  ;  $(
      | (?P<stray>.)                                         # a quote that is never closed
    """,
    re.VERBOSE | re.DOTALL,
)
# 'a b' or "a b" or \a
_QUOTED = regex(r"""'([^']*)'|"((?:[^"\\]++|\\.)*+)"|\\(.)""", re.DOTALL)
# \" or \$
_ESCAPE_IN_DOUBLE_QUOTES = regex(r'\\(["\\$`])')
# $(git rev-parse HEAD) or `git rev-parse HEAD`. An escaped sign begins neither.
_SUBSTITUTION = regex(r"\\.|\$\(([^()]*)\)|`([^`]*)`", re.DOTALL)
# What opens or closes something, and before that what may hide such a sign: \" or 'a (b)' or a comment
_SIGN_IN_CODE = regex(r"""\\.|'[^']*+'|(?<!\S)\#[^\n]*|["()]""", re.DOTALL)
_SIGN_IN_DOUBLE_QUOTES = regex(r'\\.|"|\$\(', re.DOTALL)
# Unicode never assigns these characters, so they can stand in for signs that _TOKEN must not see.
_HIDE = str.maketrans('"()\\', "\ufdd0\ufdd1\ufdd2\ufdd3")
_REVEAL = str.maketrans("\ufdd0\ufdd1\ufdd2\ufdd3", '"()\\')
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree")
_MAX_DEPTH = 3
_MAX_BRACKETS = 20


class Command(Struct):
    words: list[str] = []
    writes: list[str] = []  # targets of > and >>
    then: str = ""  # the operator that follows it
    assignments: list[str] = []  # the NAME=value words before it
    subshell: tuple[int, ...] = ()  # the brackets that it stands in, outermost first, each by a number of its own
    inner: list["Command"] = []  # what runs inside its "$(...)", or its `sh -c`

    @property
    def program(self) -> str:
        if not self.words:
            return ""
        return program_named_by(self.words[0])

    @property
    def git(self) -> list[str]:
        """The subcommand and its arguments, if this is git."""
        if self.program != "git":
            return []
        words = self.words[1:]
        while words and words[0].startswith("-"):
            option_length = 2 if words[0] in _GIT_OPTIONS_WITH_VALUE else 1
            words = words[option_length:]
        return words

    @property
    def git_subcommand(self) -> str:
        return next(iter(self.git), "")

    def option(self, *names: str) -> str:
        """The value of the first of these options."""
        return next(iter(read_arguments(self.words[1:], names).values(*names)), "")


def program_named_by(word: str) -> str:
    return word.rpartition("/")[2].removesuffix(".exe").removesuffix(".cmd")


def script_of(tool: ToolCall) -> str:
    """Return what a shell tool ran, spelt as for a POSIX shell. Any other tool gives an empty text."""
    if tool.name == tool_names.POSIX_SHELL:
        return tool.target
    if tool.name == tool_names.POWERSHELL:
        return as_posix(tool.target)
    return ""


def split(script: str) -> list[Command]:
    """Return every simple command. Those inside `"$(...)"` and `sh -c` come first."""
    return _flattened(parse(script))


def _flattened(commands: list[Command]) -> list[Command]:
    inner = [nested for command in commands if command.inner for nested in _flattened(command.inner)]
    return inner + [command for command in commands if command.words or command.writes]


def parse(script: str, depth: int = 0) -> list[Command]:
    """Return the script's own commands in order, bare assignments included, each with those inside it."""
    script = _with_substitutions_hidden(_without_heredocs(script))
    commands = [Command()]
    redirect = ""  # that waits for its file
    for token in _TOKEN.finditer(script):
        text, command = token[0], commands[-1]
        if token.lastgroup == "operator":
            command.then = text
            commands.append(Command(subshell=_subshell_after(text, command.subshell, len(commands))))
        elif token.lastgroup == "redirect":
            # 2>&1 is followed by no file.
            redirect = "" if ">&" in text else text
        elif token.lastgroup == "word":
            if ("$(" in text or "`" in text) and depth < _MAX_DEPTH:
                for substituted in _substitutions_in(text):
                    command.inner += parse(substituted, depth + 1)
            _add_word(command, text if text.isalnum() else _unquote(text), redirect)
            redirect = ""
    for command in commands:
        command.assignments, command.words = without_wrappers(command.words)
        if depth < _MAX_DEPTH and (given := _script_given_to(command)):
            command.inner += parse(given, depth + 1)
    return commands


def _with_substitutions_hidden(script: str) -> str:
    """Swap the signs inside each quoted `$(…)` for stand-ins, so that the whole reads as one quoted word.

    In `"$(gh pr create -t "a b")"` the quotes nest, which no pattern can follow.
    """
    if "$(" not in script:
        return script
    parts: list[str] = []
    opened: list[str] = []
    outermost = 0  # how much was open once the substitution that is being passed had begun
    place = 0  # how far the script has been searched
    copied = 0  # and how much of it is in `parts`
    while True:
        in_quotes = opened[-1:] == ['"']
        signs = _SIGN_IN_DOUBLE_QUOTES if in_quotes else _SIGN_IN_CODE
        found = signs.search(script, place)
        if not found:
            break
        sign, place = found[0], found.end()
        if sign == '"' and in_quotes:
            opened.pop()
        elif sign in ('"', "(", "$("):
            opened.append(sign)
            if sign == "$(" and not outermost:
                parts.append(script[copied:place])
                outermost, copied = len(opened), place
        elif sign == ")" and opened:
            if len(opened) == outermost:
                parts.append(script[copied : found.start()].translate(_HIDE))
                outermost, copied = 0, found.start()
            opened.pop()
    return "".join(parts) + script[copied:]


def _substitutions_in(word: str) -> Iterator[str]:
    """Find the substitutions in double quotes. Any other substitution ends its word."""
    for _, double_quoted, _ in _QUOTED.findall(word):
        for in_brackets, in_backticks in _SUBSTITUTION.findall(double_quoted):
            if script := in_brackets or in_backticks:
                yield script.translate(_REVEAL)


def _without_heredocs(script: str) -> str:
    """Take out the text of each heredoc. A heredoc that is fed to a shell stays, as a subshell."""
    if "<<" not in script:
        return script
    lines = script.split("\n")
    last_place = {line.strip(): place for place, line in enumerate(lines)}
    kept = []
    ends_at = ""
    is_a_script = False
    for place, line in enumerate(lines):
        if ends_at:
            has_ended = line.strip() == ends_at
            if is_a_script:
                kept.append(")" if has_ended else line)
            ends_at = "" if has_ended else ends_at
            continue
        # With no line to end it, `<<` is more likely a shift, or part of a text.
        opening = next((found for found in _HEREDOC.finditer(line) if last_place.get(found[2], 0) > place), None)
        if not opening:
            kept.append(line)
            continue
        ends_at = opening[2]
        is_a_script = _SHELL_ON_STDIN.search(line, 0, opening.start()) is not None
        kept.append(line.replace(opening[0], "", 1) + ("\n(" if is_a_script else ""))
    return "\n".join(kept)


def _subshell_after(operator: str, subshell: tuple[int, ...], unused_number: int) -> tuple[int, ...]:
    if operator in ("(", "$("):
        return (*subshell[-_MAX_BRACKETS:], unused_number)
    return subshell[:-1] if operator == ")" else subshell


def _add_word(command: Command, word: str, redirect: str) -> None:
    if not redirect:
        command.words.append(word)
        return
    is_a_comparison = "[[" in command.words and "]]" not in command.words
    if ">" in redirect and not is_a_comparison and not word.startswith("/dev/"):
        command.writes.append(word)


def without_quoted_text(script: str) -> str:
    return _QUOTED.sub("", _without_heredocs(script))


def _unquote(word: str) -> str:
    return _QUOTED.sub(_text_in_quotes, word).translate(_REVEAL)


def _text_in_quotes(found: re.Match[str]) -> str:
    single_quoted, double_quoted, escaped = found.groups("")
    if double_quoted:
        return _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", double_quoted)
    return single_quoted or escaped


def _script_given_to(command: Command) -> str:
    """Return the script of `eval SCRIPT`, `bash -euo pipefail -c SCRIPT` or `pwsh -Command SCRIPT`."""
    if command.program == "eval":
        return " ".join(command.words[1:])
    if command.program in ("pwsh", "powershell"):
        for place, word in enumerate(command.words):
            if word.lower() in ("-c", "-command"):
                return as_posix(" ".join(command.words[place + 1 :]))
    if command.program in ("sh", "bash", "zsh", "dash"):
        for option, word in pairwise(command.words[1:]):
            if has_flag([option], "-c"):
                return word
            if not option.startswith("-") and option != "pipefail":
                break  # the rest are the arguments of a script in a file
    return ""
