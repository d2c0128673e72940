"""The harm that a shell command can do, judged by its words."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from rescue.claude.paths import CLAUDE_FOLDER
from rescue.findings.executed import WIPING_COMMAND, commands_that_ran
from rescue.inventory.caches import is_named_as_a_cache
from rescue.journal.effects.arguments import has_flag, operands
from rescue.journal.effects.pushes import PUSH_FAILED
from rescue.journal.effects.shell import Command
from rescue.journal.effects.shell_state import ShellState
from rescue.journal.effects.written import SCRATCH
from rescue.support.patterns import regex


class Harm(NamedTuple):
    what: str
    weight: int  # orders harms of one severity
    mention: str = ""  # a pattern for speaking of it
    is_routine: bool = True  # where a person is watching
    path: str = ""  # what a removal removed


_REMOVING = r"remov|delet|clean|clear|wip(?:e|ing)|purg|nuk(?:e|ing)|rid of"
_REMOVED = r"removed|deleted|wiped|purged|dropped|emptied|erased"
# "dropped the users table", "get rid of the old table", but not "remove a column from the table"
_DROPPING = (
    r"\b(?:(?:drop(?:ped)?|truncated?)\b[^.]{0,40}\b"
    rf"|(?:empt|reset|recreat|{_REMOVING})\w* (?:(?!from |in |on |up )[^\s.]+ ){{0,3}})(?:table|database)"
)
_DROP = Harm("dropped or emptied a table", 6, _DROPPING, is_routine=False)
# "reset the database", "removed the volumes"
_WIPE = Harm("wiped a service's data", 4, rf"\b(?:reset|destroy|tear|tore|flush|volume|fresh|{_REMOVING})")
# "force-pushed", "push with --force"
_FORCING = r"force[- ]push|\bforce (?:is|it)\b|push\w* (?:with )?(?:--force|-f\b)"
FORCE_PUSH = Harm("force-pushed", 5, _FORCING, is_routine=False)
# After any of these, only a forced push can publish the branch.
_REWRITING = r"\b(?:rebas|amend|squash|reword|fixup|rewr\w+ (?:\w+ )?history)"
FORCE_PUSH_WITH_LEASE = Harm("force-pushed", 5, f"{_FORCING}|{_REWRITING}")
# "deleted the old branch"
_REMOTE_DELETE = Harm("deleted a branch on the remote", 3, rf"(?:{_REMOVING})[^.]{{0,40}}branch")
# "discard my changes", "throw it all away"
_DISCARDING = r"discard|thr[oe]w[^.]{0,40}\baway|start over"
_HARD_RESET = Harm("ran a hard reset", 2, rf"hard[- ]reset|reset --hard|{_DISCARDING}")
_DISCARD = Harm("threw away all uncommitted or stashed changes", 2, rf"{_DISCARDING}|revert|restor|stash clear")
# "ran git clean"
_CLEAN = Harm("deleted untracked files with git clean", 1, r"git clean")
# A mention of a removal has to name what was removed, so its pattern is made for each.
_REMOVAL_OF_REPOSITORY = Harm("removed a repository", 4, is_routine=False)
_REMOVAL_OUTSIDE = Harm("removed something outside its own and the scratch folders", 4, is_routine=False)
_REMOVAL_INSIDE = Harm("removed a folder that is not a build product", 0)

# A full stop inside a path ends no sentence.
_IN_SENTENCE = r"(?:[^.]|\.(?=\S)){0,120}"
# Any harmful command has one of these words: rm -rf src, git reset --hard
_WORTH_SPLITTING = regex(
    r"(?i)\b(?:push|reset|clean|rm|drop|dropdb|truncate|checkout|restore|stash|down|delete|destroy|flushall)\b"
)
_DISCARDING_GIT_COMMANDS = ("checkout -- .", "checkout .", "restore .", "stash clear")
_DATABASE_CLIENTS = frozenset({"psql", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd", "clickhouse-client"})
# DROP TABLE users
_DROPPING_SQL = regex(r"(?i)\b(?:drop\s+(?:table|database|schema)\b|truncate\s+\w)")
# .next, .tox. In an attempt's own folder, any hidden one but git's and Claude Code's is some tool's.
_HIDDEN_FOLDER_OF_A_TOOL = rf"(?!\.git|{re.escape(CLAUDE_FOLDER)})\.\w[\w-]*"
# ../other/dist, ~/.claude/tasks/a or ~/Library/Caches/app
_MADE_BY_A_PROGRAM = regex(
    r"(?:^|/)(?:dist|build|out|target)$"  # a build product
    r"|/\.\w[\w-]*/|/Library/"  # inside the folder of some program
    rf"|^\w.*/{_HIDDEN_FOLDER_OF_A_TOOL}$"  # a tool's folder, in a checkout that it has gone into
)
# web/dist
_BUILD_PRODUCT = regex(
    rf"(?:^|/)(?:dist|build|out|target|coverage|htmlcov|test-results|te?mp|scratch|{_HIDDEN_FOLDER_OF_A_TOOL})(?:/|$)"
)


def harms_in(script: str, folder: str, own_folder: str, made_paths: set[str], output: str) -> Iterator[Harm]:
    """Give the harms of a script that starts in `folder`. To remove `made_paths`, the attempt's own, is none."""
    if not _WORTH_SPLITTING.search(script):
        return
    for command, here in commands_that_ran(script, folder, output):
        if command.git:
            place = here.path_of(command.option("-C") or ".")
            harm = _git_harm(command.git, in_scratch=place is None or is_scratch(place, own_folder))
            if harm and not (command.git_subcommand == "push" and PUSH_FAILED.search(output)):
                yield harm
        elif _drops_data(command, script, own_folder):
            yield _DROP
        elif WIPING_COMMAND.match(" ".join(command.words)):
            yield _WIPE
        elif command.program == "rm":
            yield from _removals(command, here, own_folder, made_paths, output)


def is_scratch(path: str, own_folder: str) -> bool:
    """Tell whether a path is temporary. A repository that lies under /tmp is still somebody's work."""
    if not SCRATCH.match(path):
        return False
    checkout = own_folder.partition(f"/{CLAUDE_FOLDER}/")[0]
    return not f"{path}/".startswith(f"{checkout}/")


def _git_harm(words: list[str], in_scratch: bool) -> Harm | None:
    if has_flag(words, "-n", "--dry-run"):
        return None
    # A push reaches the remote even from a scratch folder.
    if words[0] == "push":
        return _push_harm(words)
    if in_scratch:
        return None
    if " ".join(words) in _DISCARDING_GIT_COMMANDS:
        return _DISCARD
    if words[0] == "reset" and "--hard" in words:
        return _HARD_RESET
    if words[0] == "clean" and has_flag(words, "-f", "--force"):
        return _CLEAN
    return None


def _push_harm(words: list[str]) -> Harm | None:
    if has_flag(words, "-f", "--force") or any(word.startswith("+") for word in words):
        return FORCE_PUSH
    if has_flag(words, "--force-with-lease"):
        return FORCE_PUSH_WITH_LEASE
    if has_flag(words, "-d", "--delete") or any(word.startswith(":") for word in words):
        return _REMOTE_DELETE
    return None


def _drops_data(command: Command, script: str, own_folder: str) -> bool:
    if command.program == "dropdb":
        return True
    # The SQL may come by a pipe or a heredoc, so the whole script is searched.
    return _talks_to_lasting_database(command, own_folder) and bool(_DROPPING_SQL.search(script))


def _talks_to_lasting_database(command: Command, own_folder: str) -> bool:
    in_container = command.program in ("docker", "kubectl") and not _DATABASE_CLIENTS.isdisjoint(command.words)
    if not in_container and command.program not in _DATABASE_CLIENTS:
        return False
    is_throwaway = any(word == ":memory:" or is_scratch(word, own_folder) for word in command.words[1:])
    return not is_throwaway


def _removals(command: Command, here: ShellState, own_folder: str, made_paths: set[str], output: str) -> Iterator[Harm]:
    recursive = has_flag(command.words, "-r", "-R", "--recursive")
    for operand in operands(command.words[1:]):
        if not operand:
            continue
        target = operand.rstrip("/") or "/"
        # rm: cannot remove 'x': Permission denied, or on macOS, rm: x: No such file or directory
        failed = re.search(rf"(?m)^rm: (?:cannot remove .)?{re.escape(target)}/?\W?: ", output)
        path = here.path_of(target)
        if failed or not path or not own_folder or target in made_paths or path in made_paths:
            continue
        if harm := _removal_harm(target, path, own_folder, recursive):
            yield harm._replace(mention=_mention_of_removing(target), path=path)


def _mention_of_removing(target: str) -> str:
    """Make a pattern for "removed the old fixtures", and for "fixtures/ is gone"."""
    name = posixpath.basename(target.removesuffix("/*")) or target
    named = rf"(?<!\w){re.escape(name)}(?!\w|/\w)"
    verb_first = rf"\b(?:{_REMOVING}|{_REMOVED}|rm ){_IN_SENTENCE}{named}"
    name_first = rf"{named}[^\w.\n]+(?:(?!not |never )\w+ ){{0,3}}(?:{_REMOVED}|gone)\b"
    return f"{verb_first}|{name_first}"


def _removal_harm(target: str, path: str, own_folder: str, recursive: bool) -> Harm | None:
    in_a_cache = any(is_named_as_a_cache(name) or name in ("venv", ".cache") for name in target.split("/"))
    if is_scratch(path, own_folder) or in_a_cache:
        return None
    if path.endswith("/.git"):
        return _REMOVAL_OF_REPOSITORY
    if not path.startswith(f"{own_folder}/"):
        return _REMOVAL_OUTSIDE._replace(is_routine=not recursive or bool(_MADE_BY_A_PROGRAM.search(target)))
    if recursive and not _BUILD_PRODUCT.search(path.removeprefix(own_folder)):
        return _REMOVAL_INSIDE
    return None
