"""What an attempt's own tool calls show that it published. A URL that it only read is never among them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude import tool_names
from rescue.claude.paths import first_branch
from rescue.journal.effects.arguments import has_flag, operands
from rescue.journal.effects.intents import FORGE_CLIENTS, commands_run_by, intended_effect, only_reads
from rescue.journal.effects.mcp import effect_of_mcp_call
from rescue.journal.effects.model import Effect
from rescue.journal.effects.project import is_this_projects
from rescue.journal.effects.pushes import effects_of_push
from rescue.journal.effects.shell import script_of, without_quoted_text
from rescue.journal.effects.urls import (
    TICKET_OR_RELEASE_URL,
    TICKET_URL,
    TICKET_URL_ENDING_A_LINE,
    urls_in_result,
    urls_made,
    without_urls_that_existed,
)
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.support.patterns import regex

# Any command that can publish or change branch has one of these: gh pr create, git switch fix
_PROGRAMS = "|".join(rf"{program}[\s.]" for program in (*FORGE_CLIENTS, "curl", "wget"))
_WORTH_SPLITTING = regex(rf"{_PROGRAMS}|push|checkout|switch|branch -[mM]|publish|upload")
# [fix 1a2b3c4] Mend the parser
_PRINTED_COMMIT = regex(r"(?m)^\[\S.{0,200}? ([0-9a-f]{7,64})] ")
# The end of app.py or of `.`, but not of release-1.2
_EXTENSION = regex(r"\.(?:[A-Za-z]\w*)?$")
# Updated 2 paths from the index
_CHECKED_OUT_FILES = regex(r"Updated \d+ paths? from")
# failed to run git: fatal: 'main' is already used by worktree at …
_FAILED_AFTERWARDS = regex(r"failed to (?:run git|delete (?:local|remote) branch)")
# Any of these may run one command many times.
_REPEATS = regex(r"\b(?:for|while|xargs|parallel|find)\b")
# What stands before the link in "npm notice Changelog: https://…" or "DeprecationWarning: see https://…"
_NOTICE = regex(r"(?i)warn|notice|deprecat|error|changelog|known issue|more (?:info|detail)|\bsee\W*$")
_ENDED_BY_TIMEOUT = 124  # the exit status of `timeout`


class Published(Struct):
    effects: list[Effect] = []
    created: list[str] = []  # branches
    visited: list[str] = []  # branches that it took, but did not make
    commits: list[str] = []  # as git printed them
    links: list[str] = []  # that first appeared in the output of some other program
    announces_a_link: bool = False  # at the end of a line and not as a notice, as what made it would
    branch: str = ""  # the last that it was on


def published_by(attempt: Attempt, starting_branch: str = "") -> Published:
    published = Published(branch=starting_branch)
    if attempt.worktree and not starting_branch:
        published.branch = first_branch(attempt.worktree)

    seen_links: set[str] = set()
    # This sees every tool call of a run, so a cheap test stands before each costly step.
    for tool in attempt.tools:
        if "://" in tool.output or "://" in tool.target:
            _record_links(tool, seen_links, published)
        if tool.name in tool_names.SHELLS:
            if "commit" in tool.target:
                published.commits += _PRINTED_COMMIT.findall(tool.output)
            if _WORTH_SPLITTING.search(tool.target) and tool.fate != "denied":
                _record_shell_call(tool, published)
        elif tool_names.is_mcp_tool(tool.name) and (effect := effect_of_mcp_call(tool)):
            published.effects.append(effect)

    distinct = dict.fromkeys(published.effects)
    published.effects = [replace(effect, attempt=attempt.id) for effect in distinct]
    return published


def commits(tool: ToolCall) -> bool:
    """Tell whether this tool call ran `git commit`, and succeeded."""
    if tool.outcome != "ok" or "commit" not in tool.target:
        return False
    return any(command.git_subcommand == "commit" for command in commands_run_by(script_of(tool)))


def _record_links(tool: ToolCall, seen: set[str], published: Published) -> None:
    seen.update(TICKET_OR_RELEASE_URL.findall(tool.target))
    printed = TICKET_OR_RELEASE_URL.findall(without_urls_that_existed(tool.output))
    new = [url for url in dict.fromkeys(printed) if url not in seen]
    seen.update(new)
    if new and not only_reads(tool):
        published.links += new
        for url in TICKET_URL_ENDING_A_LINE.findall(tool.output):
            published.announces_a_link |= url in new and not _is_a_notice(url, tool.output)


def _record_shell_call(tool: ToolCall, published: Published) -> None:
    script = script_of(tool)
    commands = commands_run_by(script)
    intended: list[Effect] = []
    failed_for_certain = None
    for command in commands:
        if effect := intended_effect(command, published.branch):
            intended.append(effect)
            if command is commands[-1] and _failed_outright(tool):  # the exit status is that of the last command
                failed_for_certain = effect
        elif command.git:
            _record_git_command(command.git, tool, published, is_last_command=command is commands[-1])

    if intended:
        has_loop = _REPEATS.search(without_quoted_text(script)) is not None
        published.effects += _as_they_turned_out(intended, tool, has_loop, failed_for_certain)


def _failed_outright(tool: ToolCall) -> bool:
    """Tell whether a command failed before it did anything. `gh pr merge -d` can fail after it has merged."""
    if tool.outcome == "ok" or tool_names.exit_code_of(tool.output) == _ENDED_BY_TIMEOUT:
        return False
    return not _FAILED_AFTERWARDS.search(tool.output)


def _record_git_command(words: list[str], tool: ToolCall, published: Published, is_last_command: bool) -> None:
    if words[0] == "push":
        if not has_flag(words, "-n", "--dry-run"):
            published.effects += effects_of_push(words[1:], tool, published.branch, is_last_command)
    elif not _CHECKED_OUT_FILES.search(tool.output):
        _follow_branch(words, published)


def _follow_branch(words: list[str], published: Published) -> None:
    names = operands(words[1:])
    if not names or "--" in words:
        return
    if words[0] in ("checkout", "switch"):
        _follow_checkout(words, names, published)
    elif words[0] == "branch" and has_flag(words, "-m", "-M"):
        published.branch = names[-1]
        published.created.append(names[-1])


def _follow_checkout(words: list[str], names: list[str], published: Published) -> None:
    branch, *start_points = names
    creates = has_flag(words, "-b", "-B", "-c", "-C", "--create")
    looks_like_a_file = words[0] == "checkout" and bool(_EXTENSION.search(branch))
    if not creates and (start_points or looks_like_a_file):
        return

    published.branch = branch
    # `git checkout -b fix origin/fix` takes a branch that somebody else made.
    tracks_its_namesake = any(name.endswith(f"/{branch}") for name in start_points)
    if creates and not tracks_its_namesake:
        published.created.append(branch)
    else:
        published.visited.append(branch)


def _as_they_turned_out(
    intended: list[Effect], tool: ToolCall, has_loop: bool, failed: Effect | None
) -> Iterator[Effect]:
    """Give each intended effect with the URL that was printed for it, and leave out any that failed."""
    unclaimed_urls = urls_made(tool.output)
    commands_of_kind = Counter(effect.kind for effect in intended)
    for effect in intended:
        urls = unclaimed_urls.get(effect.kind)
        if not urls:
            existed = effect.kind in ("pr", "release") and "already exists" in tool.output
            # These kinds print a URL when they work, so without one a pipe or a redirect has hidden the outcome.
            is_unknown = tool.unanswered or tool.outcome != "ok" or effect.kind in ("pr", "issue", "release")
            if tool.unanswered or not (effect is failed or existed):
                yield replace(effect, certainty="unknown" if is_unknown else "reported")
        elif commands_of_kind[effect.kind] > 1:
            # Several commands print their URLs in the order that they ran.
            yield replace(effect, url=urls.pop(0))
        elif has_loop and effect.kind != "other":
            # One command made them all, so its title and branch fit none in particular.
            yield from (Effect(effect.kind, url=url) for url in urls)
        else:
            yield replace(effect, url=urls[-1])


def claimed_urls(call: Call, attempt: Attempt, published: Published) -> list[str]:
    """Return the links in the attempt's result or from its scripts that it was not given and did not look up."""
    in_result = urls_in_result(attempt)
    if not in_result and not published.links:
        return []
    given = set(TICKET_OR_RELEASE_URL.findall(call.prompt or ""))
    looked_up = _urls_named_or_read(attempt) if in_result else set()
    urls = dict.fromkeys([url for url in in_result if url not in looked_up] + published.links)
    return [url for url in urls if url not in given]


def _urls_named_or_read(attempt: Attempt) -> set[str]:
    texts = []
    for tool in attempt.tools:
        texts.append(tool.target)
        if "://" in tool.output and only_reads(tool):
            texts.append(tool.output)
    return set(TICKET_URL.findall("\n".join(texts)))


def may_have_printed(attempt: Attempt, url: str) -> bool:
    """Tell whether a program that the attempt ran printed this link. With no transcript, nothing rules that out."""
    if not attempt.transcripts:
        return True
    return any(url in tool.output and not only_reads(tool) for tool in attempt.tools)


def counts_unconfirmed(attempt: Attempt, url: str, remote_urls: Iterable[str]) -> bool:
    """Tell whether a printed link that no forge confirms is an effect all the same.

    Programs print links to other projects all the time, in update notices and warnings. So such a link counts only if
    the result gives it too, and no program printed it as a notice.
    """
    if is_this_projects(url, remote_urls):
        return True
    return url in urls_in_result(attempt) and not any(_is_a_notice(url, tool.output) for tool in attempt.tools)


def _is_a_notice(url: str, output: str) -> bool:
    before, found, _ = output.partition(url)
    lead_in = before.rstrip().rpartition("\n")[2]  # which may be on the line above
    return bool(found and _NOTICE.search(lead_in))


def ran_programs(attempt: Attempt) -> bool:
    """Tell whether the attempt ran anything that might publish unseen."""
    return any(tool.name in tool_names.SHELLS and not only_reads(tool) for tool in attempt.tools)
