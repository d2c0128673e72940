"""Split a shell command into the simple commands that it runs, so that quoted text is never taken for one."""

import os
import re
from dataclasses import dataclass, field

_HEREDOC = re.compile(r"""(?<!<)<<-?\s*\\?(['"]?)(\w+)\1([^\n]*)\n(.*?)^\s*\2\s*$""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<skip>[ \t]+|\\\n|\#[^\n]*)
      | (?P<redirect>\d?>&[\d-]+|(?:\d|&)?>>?\|?|<<<|<<-?|<)
      | (?P<operator>&&|\|\||[;|&\n()`]|\$\()
      | (?P<word>(?:'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\.|\$(?!\()|[^\s'"\\;|&()<>`$]++)++)
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]++|\\.)*+)"|\\(.)""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_WRAPPERS = re.compile(r"if|then|else|elif|do|while|until|!|\{|time|sudo|env|command|exec|nohup|timeout|xargs")
_ASSIGNMENT = re.compile(r"\w+=|-|\d+[smh]?$")
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree")
_MAX_DEPTH = 3


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)  # targets of > and >>
    then: str = ""  # the operator that follows it

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]) if self.words else ""

    @property
    def git(self) -> list[str]:
        """The subcommand and its arguments, if this is git."""
        words = self.words[1:] if self.program == "git" else []
        while words and words[0].startswith("-"):
            words = words[2 if words[0] in _GIT_OPTIONS_WITH_VALUE else 1 :]
        return words

    def option(self, *names: str) -> str:
        for word, following in zip(self.words, [*self.words[1:], ""], strict=True):
            name, equals, value = word.partition("=")
            if name in names:
                return value if equals else following
        return ""


def operands(words: list[str], options_with_value: tuple[str, ...] = ()) -> list[str]:
    before = ["", *words]
    return [it for it, last in zip(words, before, strict=False) if it[:1] != "-" and last not in options_with_value]


def has_flag(words: list[str], letter: str, *long_names: str) -> bool:
    short = (word for word in words if word.startswith("-") and word[1:].isalpha())
    return any(letter in word for word in short if letter) or any(
        word.partition("=")[0] in long_names for word in words
    )


def _unquote(word: str) -> str:
    def plain(found: re.Match[str]) -> str:
        return found[1] or found[3] or re.sub(r'\\(["\\$`])', r"\1", found[2] or "")

    return _QUOTED.sub(plain, word)


def split(script: str, depth: int = 0) -> list[Command]:
    commands, redirect = [Command()], ""
    inner: list[str] = []
    for token in _TOKEN.finditer(_HEREDOC.sub(r"\3", script) if "<<" in script else script):
        kind, text, command = token.lastgroup, token[0], commands[-1]
        if kind == "operator":
            command.then = text
            commands.append(Command())
        elif kind == "redirect":
            redirect = "" if ">&" in text else text
        elif kind == "word":
            word = _unquote(text)
            if "$(" in text and text[0] != "'":
                inner += _SUBSTITUTION.findall(text)
            if ">" in redirect and not word.startswith("/dev/"):
                command.writes.append(word)
            elif not redirect and (command.words or not (_WRAPPERS.fullmatch(word) or _ASSIGNMENT.match(word))):
                command.words.append(word)
            redirect = ""
    inner += [it.words[2] for it in commands if it.program in ("sh", "bash", "zsh") and _runs_a_string(it.words)]
    nested = [it for text in inner if depth < _MAX_DEPTH for it in split(text, depth + 1)]
    return nested + [command for command in commands if command.words or command.writes]


def _runs_a_string(words: list[str]) -> bool:
    return len(words) > 2 and has_flag(words[1:2], "c")
