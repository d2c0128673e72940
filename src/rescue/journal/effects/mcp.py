"""What a call of an MCP tool published. Each server names its own tools, so the name has to tell."""

import json
import re

from rescue.claude.tool_names import split_mcp_name
from rescue.journal.effects.model import Certainty, Effect, Kind, without_owner
from rescue.journal.effects.urls import URL_OF_KIND
from rescue.journal.model import ToolCall
from rescue.support.patterns import regex
from rescue.support.secrets import mask

# get_issue, jira_search, issue_read, browser_snapshot
_READS = regex(
    r"(?:[a-z\d]+_){0,2}(?:get|list|search|read|fetch|view|find|download|describe|show|lookup)_\w+"
    r"|\w+_(?:read|search|list|get)|(?:get|list|search|read|fetch|query)(?:_\w+)?|verify_\w+|resolve_library_id"
    r"|(?:browser_|take_|git_|mr_)*(?:snapshot|screenshot|diagnostics|status|discussions)"
)
# A word that can read does not decide after one of these: add_list_item, mark_all_read, get_or_create_issue
_WRITES = regex(
    r"(?:^|_)(?:create|update|delete|add|remove|set|mark|send|move|write|edit|publish|archive|replace|execute|to)_"
    r"(?:\w+_)?(?:get|list|search|read|view)(?:_|$)|_(?:or|and)_"
)
_FORGE_SERVER = regex(r"git_?(?:hub|lab)|gitea|bitbucket", re.IGNORECASE)
# The first that matches decides.
_KIND_OF_NAME: list[tuple[str, Kind]] = [
    (r"(?:add|create|post|submit|reply).*(?:comment|review)|review_write|create.*_(?:note|thread)", "comment"),
    (r"create_?(?:pull|merge)_?request", "pr"),  # create_pull_request
    (r"create_?issue(?!_link)|(?<!sub_)issue_write", "issue"),  # create_issue
    (r"create_?release", "release"),  # create_release
    (r"create_?tag", "tag"),  # create_tag
    (r"merge_?(?:pull|merge)", "merge"),  # merge_pull_request
    (r"push_files|create_or_update_file|delete_file|create_branch", "push"),  # push_files
    (r"(?:^|_)(?:create|update|delete|send|post|publish|deploy|close)(?:_|$)", "other"),  # send_message
]
# The join in createIssue or create-issue
_BETWEEN_WORDS = regex(r"(?<=[a-z])(?=[A-Z])|-")
_NAME_A_REF = ("head", "source_branch", "branch", "tag_name", "tag", "issue_number", "pullNumber", "pull_number")


def effect_of_mcp_call(tool: ToolCall) -> Effect | None:
    """Return what the call published. A tool that is not known to be a read counts as an effect."""
    kind = _kind_of(tool.name) or "other"
    failed = tool.outcome == "error" and not tool.unanswered
    if _only_reads(tool.name) or failed:
        return None

    arguments = _arguments_of(tool)
    ref = _ref_among(arguments)
    certainty: Certainty = "unknown" if tool.unanswered else "reported"

    # issue_write both creates and updates.
    updates_an_issue = kind == "issue" and arguments.get("method", "create") != "create"
    if kind == "other" or updates_an_issue:
        return Effect("other", certainty, title=f"{tool.name} {ref}".strip())
    title = mask(str(arguments.get("title", "")))
    url = ""
    if kind in URL_OF_KIND and (found := URL_OF_KIND[kind].search(tool.output)):
        url = found[0]
    return Effect(kind, certainty, url, ref, title)


def _ref_among(arguments: dict[str, object]) -> str:
    for name in _NAME_A_REF:
        if name in arguments:
            return without_owner(str(arguments[name]))
    return ""


def is_understood(tool_name: str) -> bool:
    """Tell whether the name says that the tool only reads, or says what it publishes."""
    return _only_reads(tool_name) or _kind_of(tool_name) is not None


def _only_reads(tool_name: str) -> bool:
    name = _in_snake_case(tool_name)
    return bool(_READS.fullmatch(name)) and not _WRITES.search(name)


def _kind_of(tool_name: str) -> Kind | None:
    if _only_reads(tool_name):
        return None
    for pattern, kind in _KIND_OF_NAME:
        if re.search(pattern, _in_snake_case(tool_name)):
            return kind
    server, _ = split_mcp_name(tool_name)
    if _FORGE_SERVER.search(server):
        return "other"
    return None


def _in_snake_case(tool_name: str) -> str:
    _, without_server = split_mcp_name(tool_name)
    return _BETWEEN_WORDS.sub("_", without_server).lower()


def _arguments_of(tool: ToolCall) -> dict[str, object]:
    try:
        return dict(json.loads(tool.target))
    except (ValueError, TypeError):
        return {}
