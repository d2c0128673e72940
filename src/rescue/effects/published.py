"""What an attempt's own tool calls show that it published. A URL that it only read is never among them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from rescue.effects.model import Effect, Kind
from rescue.effects.shell import Command, has_flag, operands, split
from rescue.journal.model import Attempt, ToolCall
from rescue.journal.transcript import READING_TOOLS
from rescue.secrets import mask

_SITE = r"https?://[\w.:-]+/[\w.-]+/[\w.-]+"
ITEM_URL = re.compile(rf"{_SITE}/(?:pull|issues)/\d{{1,9}}\b(?![#\d])", re.ASCII)
_ITEM_ENDING_A_LINE = re.compile(rf"(?m)^[\w :]{{0,40}}?({ITEM_URL.pattern})\s*$", re.ASCII)
_URLS: dict[Kind, re.Pattern[str]] = {
    "pr": re.compile(rf"{_SITE}/pull/\d{{1,9}}\b(?!#)", re.ASCII),
    "issue": re.compile(rf"{_SITE}/issues/\d{{1,9}}\b(?!#)", re.ASCII),
    "comment": re.compile(rf"{_SITE}/(?:pull|issues|commit)/\w+#[\w-]+", re.ASCII),
    "release": re.compile(rf"{_SITE}/releases/tag/[\w.%+/-]+", re.ASCII),
}
_WORTH_SPLITTING = re.compile(r"gh |push|checkout|switch|branch -[mM]|publish")
_PUSH_FAILED = re.compile(r"failed to push|\[(?:remote )?rejected]|^fatal: ", re.MULTILINE)
_PUSHED_REF = re.compile(r"(?m)^ ?[*+ ] (?:\[new (branch|tag)]|[0-9a-f]+\.\.\.?[0-9a-f]+) +\S+ -> (\S+)")
_COMMIT = re.compile(r"(?m)^\[\S.{0,200}? ([0-9a-f]{7,64})] ")
_GH: dict[tuple[str, str], Kind] = {
    ("pr", "create"): "pr",
    ("pr", "new"): "pr",
    ("issue", "create"): "issue",
    ("issue", "new"): "issue",
    ("release", "create"): "release",
    ("pr", "comment"): "comment",
    ("pr", "review"): "comment",
    ("issue", "comment"): "comment",
    ("pr", "merge"): "merge",
}
_GH_CHANGES = ("close", "reopen", "edit", "ready")
_GH_VALUES = ("-R", "--repo", "-b", "--body", "-F", "--body-file", "-t", "--title", "-n", "--notes", "--target")
_API_KINDS: dict[str, Kind] = {
    "pulls": "pr",
    "issues": "issue",
    "comments": "comment",
    "reviews": "comment",
    "replies": "comment",
    "releases": "release",
    "merge": "merge",
}
_MCP_KINDS: list[tuple[str, Kind | None]] = [
    (r"(?:^|_)(?:get|list|search|read|fetch|view|find|query|download)(?:_|$)", None),
    (r"(?:add|create|post|submit|reply).*(?:comment|review)|review_write", "comment"),
    (r"create_?(?:pull|merge)_?request", "pr"),
    (r"create_?issue|issue_write", "issue"),
    (r"create_?release", "release"),
    (r"create_?tag", "tag"),
    (r"merge_?pull", "merge"),
    (r"push_files|create_or_update_file|create_branch", "push"),
    (r"(?:^|_)(?:create|update|delete|send|post|publish|deploy|close)(?:_|$)", "other"),
]


@dataclass
class Published:
    effects: list[Effect] = field(default_factory=list)
    created: list[str] = field(default_factory=list)  # branches
    visited: list[str] = field(default_factory=list)  # branches that it took, but did not make
    commits: list[str] = field(default_factory=list)  # as git printed them
    links: list[str] = field(default_factory=list)  # that some other program printed, as if it had made them
    branch: str = ""  # the last that it was on


def published_by(attempt: Attempt) -> Published:
    found = Published(branch=f"worktree-{attempt.worktree}" if attempt.worktree else "")
    for tool in attempt.tools:
        if tool.name == "Bash":
            if "commit" in tool.target:
                found.commits += _COMMIT.findall(tool.output)
            if "://" in tool.output and not only_reads(tool.name, tool.target):
                found.links += _ITEM_ENDING_A_LINE.findall(tool.output)
            if _WORTH_SPLITTING.search(tool.target) and tool.fate != "denied":
                found.effects += _from_shell(tool, found)
        elif tool.name.startswith("mcp__"):
            found.effects += _from_mcp(tool)
    found.effects = list(dict.fromkeys(replace(effect, attempt=attempt.id) for effect in found.effects))
    return found


def commits(tool: ToolCall) -> bool:
    ran = tool.name == "Bash" and tool.outcome == "ok" and "commit" in tool.target
    return ran and any(command.git[:1] == ["commit"] for command in split(tool.target))


def only_reads(tool: str, target: str) -> bool:
    if tool != "Bash":
        return tool in READING_TOOLS or tool.startswith(("Web", "mcp__"))
    return (
        target.lstrip().startswith(("gh ", "git ", "cat ", "grep ", "rg ", "head ", "tail ", "curl -s"))
        or " gh " in target
    )


def _from_shell(tool: ToolCall, found: Published) -> Iterator[Effect]:
    # gh prints what it made on a line of its own. Any other URL in the output was only listed or quoted.
    output = re.sub(r"already exists:\s+\S+", "", tool.output)
    own_lines = "\n".join(
        re.findall(r"(?m)^(?:\w+[:=] ?)?(http\S+)\s*$", output) + re.findall(r'"html_url": ?"(\S+?)"', output)[:1]
    )
    urls = {kind: list(dict.fromkeys(pattern.findall(own_lines))) for kind, pattern in _URLS.items()}
    commands = split(tool.target)
    wanted: list[Effect] = []
    for command in commands:
        if words := command.git:
            if not re.search(r"Updated \d+ paths? from", tool.output):  # then it checked out files
                _follow_branch(words, found)
            if words[0] == "push" and not has_flag(words, "n", "--dry-run"):
                yield from _pushes(words[1:], tool, found.branch, is_last=command is commands[-1])
        elif effect := _intended(command, found.branch):
            wanted.append(effect)
    loops = any(command.program in ("for", "done") for command in commands)
    for effect in wanted:
        mine = urls.get(effect.kind, [])
        rivals = sum(other.kind == effect.kind for other in wanted)
        if mine and loops and rivals == 1:
            yield from (Effect(effect.kind, url=url) for url in mine)
        elif mine:
            yield replace(effect, url=mine.pop(0 if rivals > 1 else -1))
        elif tool.unanswered:
            yield replace(effect, certainty="unknown")
        elif tool.outcome == "ok" and "already exists" not in tool.output:
            # These print a URL when they work, so without one a pipe or a redirect has hidden the outcome.
            yield replace(effect, certainty="unknown" if effect.kind in ("pr", "issue", "release") else "reported")


def _follow_branch(words: list[str], found: Published) -> None:
    names = operands(words[1:])
    if not names or "--" in words:
        return
    if words[0] in ("checkout", "switch"):
        new = has_flag(words, "b") or has_flag(words, "B") or has_flag(words, "c", "--create") or has_flag(words, "C")
        tracks = any(name.endswith("/" + names[0]) for name in names[1:])
        if new or (len(names) == 1 and "." not in names[0][-5:]):
            found.branch = names[0]
            (found.created if new and not tracks else found.visited).append(names[0])
    elif words[0] == "branch" and (has_flag(words, "m") or has_flag(words, "M")):
        found.branch = names[-1]
        found.created.append(names[-1])


def _pushes(words: list[str], tool: ToolCall, branch: str, is_last: bool) -> Iterator[Effect]:
    if printed := _PUSHED_REF.findall(tool.output):
        yield from (Effect("tag" if kind == "tag" else "push", ref=ref) for kind, ref in printed)
        return
    if not tool.unanswered and (_PUSH_FAILED.search(tool.output) or (tool.outcome == "error" and is_last)):
        return
    specs = [it for it in operands(words, ("-o", "--push-option"))[1:] if it != "tag"]
    for spec in specs or [""]:
        ref = spec.lstrip("+").rpartition(":")[2]
        if has_flag(words, "d", "--delete") or spec.startswith(":"):
            effect = Effect("other", title=f"deleted {ref} on the remote")
        elif ref.startswith("refs/tags/") or "tag" in words or (not specs and "--tags" in words):
            effect = Effect("tag", ref=ref.removeprefix("refs/tags/"))
        else:
            effect = Effect(
                "push", ref=branch if ref in ("", "HEAD") or "$" in ref else ref.removeprefix("refs/heads/")
            )
        yield replace(effect, certainty="reported" if tool.outcome == "ok" and not tool.unanswered else "unknown")


def _intended(command: Command, branch: str) -> Effect | None:
    words = command.words
    if has_flag(words, "", "--dry-run", "--help", "--web"):
        return None
    if command.program in ("npm", "pnpm", "yarn", "cargo", "poetry", "uv", "docker") and words[1:2] in (
        ["publish"],
        ["push"],
    ):
        return Effect("other", title=" ".join(words[:2]))
    if command.program != "gh":
        return None
    names = operands(words[1:], (*_GH_VALUES, "-X", "--method", "-H", "--header"))
    if names[:1] == ["api"] and names[1:]:
        method = command.option("-X", "--method").upper()
        sends = any(word in ("-f", "-F", "--field", "--raw-field", "--input", "-XPOST") for word in words)
        if method == "GET" or not (method or sends) or (names[1] == "graphql" and "mutation" not in " ".join(words)):
            return None
        kind = _API_KINDS.get(names[1].rstrip("/").rpartition("/")[2], "other") if method != "DELETE" else "other"
        fields = dict(word.partition("=")[::2] for word in words)
        title = f"gh api {names[1]}" if kind == "other" else fields.get("title", "")
        return Effect(
            kind, ref=fields.get("head", "").rpartition(":")[2] or fields.get("tag_name", ""), title=mask(title)
        )
    if len(names) > 1 and names[0] in ("pr", "issue") and names[1] in _GH_CHANGES:
        return Effect("other", title=mask(" ".join(["gh", *names[:3]])))
    if len(names) < 2 or (names[0], names[1]) not in _GH:
        return None
    kind = _GH[names[0], names[1]]
    if kind == "pr":
        return Effect(kind, ref=command.option("-H", "--head").rpartition(":")[2] or branch, title=_title(command))
    return Effect(kind, ref="" if kind == "issue" else "".join(names[2:3]) or branch, title=_title(command))


def _title(command: Command) -> str:
    return mask(command.option("-t", "--title"))


def _from_mcp(tool: ToolCall) -> Iterator[Effect]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", tool.name.rpartition("__")[2]).lower()
    kind = next((kind for pattern, kind in _MCP_KINDS if re.search(pattern, name)), None)
    if not kind or (tool.outcome == "error" and not tool.unanswered):
        return
    given: dict[str, object] = {}
    with suppress(ValueError, TypeError):
        given = dict(json.loads(tool.target))
    if kind == "issue" and given.get("method", "create") != "create":
        kind = "other"
    names = ("head", "branch", "tag_name", "tag", "issue_number", "pullNumber", "pull_number")
    ref = next((str(given[it]).rpartition(":")[2] for it in names if it in given), "")
    url = _URLS[kind].search(tool.output) if kind in _URLS else None
    yield Effect(
        kind,
        "unknown" if tool.unanswered else "reported",
        url[0] if url else "",
        "" if kind == "other" else ref,
        f"{tool.name} {ref}".strip() if kind == "other" else mask(str(given.get("title", ""))),
    )
