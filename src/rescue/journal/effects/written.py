"""Which files an attempt wrote, as far as its tool calls tell."""

import posixpath
import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude import tool_names
from rescue.claude.paths import split_worktree_path
from rescue.journal.effects.arguments import has_flag, operands, read_arguments
from rescue.journal.effects.shell import Command, script_of
from rescue.journal.effects.shell_state import ShellState, commands_in_place
from rescue.journal.model import Attempt, ToolCall
from rescue.support.patterns import regex

# Splitting is slow, so it is kept for commands with one of these. Anchoring the start of a word would be slow too.
# echo x > a, sed -i s/a/b/ c
_MAY_NAME_A_FILE = regex(r">(?!&|\s?/dev/)|sed\b|perl\b|tee\b|cp\b|mv\b|rm\b|touch\b")
# And ruff check --fix, gofmt -w .
_MAY_WRITE = regex(
    rf"{_MAY_NAME_A_FILE.pattern}|(?:patch|ln|chmod|install|tar|unzip|python3?|node|sh|make|fmt|format|black|generate|gen"
    r"|add|commit|apply|merge|rebase|restore|reset|checkout|stash|clean|-delete|cherry-pick|--fix|--write)\b"
)
_PROGRAMS_THAT_CHANGE_EACH_OPERAND = frozenset({"tee", "touch", "rm", "mv"})
_WRITING_PROGRAMS = frozenset({"patch", "ln", "chmod", "tar", "unzip", "black", "gofmt", "rustfmt"})
_WRITING_VERBS = frozenset({"fmt", "format", "generate", "gen", "codegen", "install", "add", "--fix", "--write"})
_WRITING_GIT = frozenset(
    {"add", "commit", "apply", "merge", "rebase", "restore", "reset", "checkout", "stash", "cherry-pick", "mv", "rm"}
)
_INTERPRETERS = frozenset({"python", "python3", "node", "sh", "bash", "make", "perl"})
# python -m pytest, make lint, node --version
_CHECK = regex(r"pytest|unittest|mypy|json\.tool|tests?|check|lint|--test|--check|--version|--help|-[Vvn]")
_WRITES_IN_CODE = regex(r"open|write|dump|save|\.to_|\bos\b|shutil|subprocess|Path|\bfs\b|exec|system|unlink|>")
_CHANGES_WHAT_IT_FINDS = regex(r" -delete\b| -exec(?:dir)? (?:rm|mv|sed -i|perl -\w*i)")
_READING_PROGRAMS = frozenset({"grep", "rg", "echo", "cat", "ls"})
_OPTIONS_WITH_A_VALUE = {
    "cp": ("-t", "--target-directory", "-S"),
    "mv": ("-t", "--target-directory", "-S"),
    "touch": ("-d", "--date", "-t", "-r", "--reference"),
    "sed": ("-e", "--expression", "-f", "--file", "-l"),
    "perl": ("-e", "-E", "-I", "-M", "-m"),
}
# -i.bak or -pi.orig, whose end is no run of further flags
_BACKUP_SUFFIX = regex(r"^(-[a-zA-Z]{0,3}i)[.~_].*")
# /tmp/notes or $TMPDIR/notes
SCRATCH = regex(r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev)/|\$\{?(?:TMP|TEMP|tmp|temp)")


class Written(Struct):
    by_tool: list[str] = []  # by a file tool: these can be rebuilt from the transcript
    by_shell: list[str] = []  # named by a command
    removed: list[str] = []  # of those, the ones that it deleted or moved away
    commands: list[ToolCall] = []  # commands that wrote, or may have
    certain: bool = False  # it did change something; a script that it ran only may have
    changed_unnamed_files: bool = False  # as a formatter or `git apply` does
    unplaced: bool = False  # it wrote somewhere that its commands do not show, such as "$out"
    swept: set[str] = set()  # written before a `git clean` or a `find -delete` of its own
    has_unseen_edits: bool = False  # it ran something that may have changed files which it does not name
    worktrees: list[str] = []  # that it made itself
    commits_everything: bool = False  # as with `git add -A`, which takes other agents' files too

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(self.by_tool + self.by_shell))


def slashed(path: str) -> str:
    """Return a path from Windows with the separators of this machine."""
    if "\\" in path and re.match(r"[A-Za-z]:\\|\\\\", path):  # C:\repo or \\server\repo
        return path.replace("\\", "/")
    return path


def absolute(path: str, cwd: str) -> str:
    if path.startswith("/") or re.match(r"[A-Za-z]:", path):
        return path
    return f"{cwd}/{path}"


@lru_cache(maxsize=2**14)  # many agents write the same files
def inside(path: str, folder: str) -> str | None:
    """Return `path` relative to `folder`, or None if it leads anywhere else or into .git."""
    folder = slashed(folder).rstrip("/")
    if not folder:
        return None

    path = slashed(path)
    if not re.match(r"[A-Za-z]:/", path):  # posixpath takes C:/repo for a relative path
        path = posixpath.join(folder, path)
    path = posixpath.normpath(path)
    if not path.startswith(f"{folder}/"):
        return None

    relative = path.removeprefix(f"{folder}/")
    if "\0" in relative or ".git" in relative.lower().split("/"):
        return None
    return relative


def written_by(attempt: Attempt, only_named: bool = False) -> Written:
    """Return what the attempt wrote. Paths are absolute, and as they were on the machine that the attempt ran on.

    `only_named` is much quicker, and gives a full account of `paths` and `removed` alone.
    """
    worth_splitting = _MAY_NAME_A_FILE if only_named else _MAY_WRITE
    written = Written()
    for tool in attempt.tools:
        if tool.name in tool_names.FILE_CHANGERS and tool.outcome != "error":
            written.by_tool.append(tool.target)
            written.certain = written.certain or _is_work(tool.target, attempt)
        elif tool.name in tool_names.SHELLS and tool.fate != "denied" and worth_splitting.search(script_of(tool)):
            _record_shell_call(tool, attempt, written)
    return written


def _record_shell_call(tool: ToolCall, attempt: Attempt, written: Written) -> None:
    script = script_of(tool)
    may_have_written = False
    is_piped_to = False
    for command, here in commands_in_place(script, slashed(attempt.cwd)):
        if command.program == "git" and (folder := command.option("-C")):
            here = here.below(folder)
        if worktree := _worktree_made_by(command, here):
            written.worktrees.append(worktree)
        if command.then in ("$(", "`") or (is_piped_to and "xargs" in script):  # an output is one more operand
            command = replace(command, words=[*command.words, "$output"])
        is_piped_to = command.then == "|"

        if _sweeps_files_away(command, script):
            written.swept.update(written.paths)
            written.has_unseen_edits = True
            may_have_written = True
        may_have_written |= _record_named_files(command, here, tool.output, attempt, written)
        may_have_written |= _record_unnamed_files(command, here, attempt, written)
        written.commits_everything |= _stages_more_than_it_names(command)
    if may_have_written:
        written.commands.append(tool)


def _worktree_made_by(command: Command, here: ShellState) -> str | None:
    if command.git[:2] != ["worktree", "add"]:
        return None
    names = operands(command.git[2:], ("-b", "-B", "--reason"))
    if not names:
        return None
    return here.path_of(names[0])


def _sweeps_files_away(command: Command, script: str) -> bool:
    if command.program == "find":
        return bool(_CHANGES_WHAT_IT_FINDS.search(script))
    return command.git_subcommand == "clean"


def _record_named_files(command: Command, here: ShellState, output: str, attempt: Attempt, written: Written) -> bool:
    """Record the files that the command names as written. Return whether it may have written any."""
    may_have_written = False
    changed = changed_operands(command)
    if command.program != "rm" and f"\n{command.program}: " in f"\n{output}":
        # It complained, so the files that it names may never have been there.
        may_have_written = bool(changed)
        changed = []
    for word in command.writes + changed:
        path = here.path_of(word)
        if path is None:
            written.unplaced = True
            may_have_written = True
        elif _is_work(path, attempt):
            written.certain = True
            written.by_shell.append(path)
            may_have_written = True
            if _takes_away(command, word, changed):
                written.removed.append(path)
    return may_have_written


def _record_unnamed_files(command: Command, here: ShellState, attempt: Attempt, written: Written) -> bool:
    """Record that the command may change files which it does not name, and return whether it may."""
    runs_in_a_checkout = here.folder is None or _is_work(f"{here.folder}/.any", attempt)
    if runs_in_a_checkout and _changes_files(command):
        if here.folder is None:
            written.unplaced = True
        else:
            written.certain = True
            written.changed_unnamed_files = True
        return True
    if command.program in _INTERPRETERS and not _only_reads(command):
        written.has_unseen_edits = True
        return True
    return False


def _only_reads(interpreter: Command) -> bool:
    """Tell whether the interpreter runs tests or a check, or a one-liner with no sign of writing."""
    first, *rest = interpreter.words[1:] or [""]
    if first in ("-c", "-e", "-p", "-ne", "-pe") and rest:
        runs_only_readers = all(command.program in _READING_PROGRAMS for command in interpreter.inner)
        return runs_only_readers and not _WRITES_IN_CODE.search(rest[0])
    return _CHECK.fullmatch(rest[0] if first == "-m" and rest else first) is not None


def _takes_away(command: Command, word: str, changed: list[str]) -> bool:
    verb = command.git_subcommand or command.program
    return (verb == "rm" and word in changed) or (verb == "mv" and word in changed[:-1])


def _stages_more_than_it_names(command: Command) -> bool:
    verb, *arguments = command.git or [""]
    if verb == "commit":
        return has_flag(arguments, "-a", "--all")
    if verb != "add":
        return False
    is_one_file = [posixpath.splitext(word)[1] != "" and "*" not in word for word in operands(arguments)]
    return not is_one_file or not all(is_one_file)


def _is_work(path: str, attempt: Attempt) -> bool:
    if not SCRATCH.match(path):
        return True
    # The attempt's own checkout may itself lie under /tmp.
    in_worktree = split_worktree_path(attempt.cwd)
    return inside(path, in_worktree.checkout if in_worktree else attempt.cwd) is not None


def changed_operands(command: Command) -> list[str]:
    if command.git_subcommand in ("rm", "mv"):
        return operands(command.git[1:])

    program = command.program
    if program not in _PROGRAMS_THAT_CHANGE_EACH_OPERAND and program not in _OPTIONS_WITH_A_VALUE:
        return []
    # macOS wants an empty word after sed's -i.
    words = [_BACKUP_SUFFIX.sub(r"\1", word) for word in command.words[1:] if word]
    arguments = read_arguments(words, _OPTIONS_WITH_A_VALUE.get(program, ()))
    names = arguments.operands
    if program in ("cp", "mv"):
        names += arguments.values("-t", "--target-directory")
    if program in _PROGRAMS_THAT_CHANGE_EACH_OPERAND:
        return names
    if program == "cp":
        return names[-1:]
    if not arguments.has("-i", "--in-place"):
        return []
    script_flags = ("-e", "-E") if program == "perl" else ("-e", "--expression", "-f", "--file")
    return names if arguments.has(*script_flags) else names[1:]


def _changes_files(command: Command) -> bool:
    git_words = command.git
    if git_words[:2] in (["stash", "list"], ["stash", "show"]):
        return False
    if git_words:
        return git_words[0] in _WRITING_GIT
    if command.program in _READING_PROGRAMS or has_flag(command.words, "--check", "--dry-run"):
        return False
    if command.program in _WRITING_PROGRAMS:
        return True
    # The verb stands near the front, as in `npm run format`.
    return not _WRITING_VERBS.isdisjoint(command.words[1:4])
