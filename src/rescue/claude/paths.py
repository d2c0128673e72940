"""The names that Claude Code gives to things inside a project, and where `rescue` must put its own."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rescue.support.patterns import regex

CLAUDE_FOLDER = ".claude"
WORKTREES = ".claude/worktrees"
WORKFLOWS = ".claude/workflows"
# The runtime copies this into each worktree, so there it is nobody's work.
LOCAL_SETTINGS = ".claude/settings.local.json"
# The runtime refuses a script from outside the folder that it was started in, so plans go there too.
PLANS = ".claude/rescue"
UNPACKED = "pack"  # in a plan's folder
REVIVED = "revived"
PACKED_SESSIONS = "sessions"  # in a pack, laid out as a project folder is
# In a session's folder
SUBAGENTS = "subagents"
RUN_FOLDERS = "subagents/workflows"
RECORDS = "workflows"
SCRIPT_COPIES = "workflows/scripts"
TOOL_RESULTS = "tool-results"
# In a run's folder
JOURNAL = "journal.jsonl"
# In a checkout
INSTRUCTION_FILES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "AGENTS.md")
MCP_SERVERS = ".mcp.json"
REPOSITORY_CONFIG = ".claude/rescue.toml"
# In a worktree's git folder, newer runtimes name the commit that it started from.
BASE_COMMIT_FILE = "CLAUDE_BASE"
FIRST_BRANCH_PREFIX = "worktree-"

# /repo/.claude/worktrees/wf_1c9e-3/src, with either kind of slash
_IN_WORKTREE = regex(r"(.*)[/\\]\.claude[/\\]worktrees[/\\]([^/\\]+)(.*)", re.DOTALL)
_MADE_BY_A_TOOL = regex(r"(?:^|/)\.claude/(?:worktrees/|rescue/|settings\.local\.json$)")


class WorktreePath(NamedTuple):
    checkout: str  # /repo
    name: str  # wf_1c9e-3
    below: str  # /src


def split_worktree_path(path: str) -> WorktreePath | None:
    found = _IN_WORKTREE.fullmatch(path)
    if not found:
        return None
    return WorktreePath(*found.groups())


def first_branch(worktree_name: str) -> str:
    """Return the branch that the runtime makes a worktree on."""
    return FIRST_BRANCH_PREFIX + worktree_name


def worktree_of_call(run_id: str, call_number: int) -> str:
    return f"{run_id}-{call_number}"


class WorktreeName(NamedTuple):
    run_id: str = ""
    number: int = 0  # of the call


def call_of_worktree(worktree_name: str) -> WorktreeName:
    """Return the run and the call that a Workflow's worktree is named after. Both are empty for any other name."""
    found = re.fullmatch(r"(.+)-(\d{1,9})", worktree_name)
    if found:
        return WorktreeName(found[1], int(found[2]))
    return WorktreeName()


def is_made_by_a_tool(path: str) -> bool:
    """Return whether this path in a checkout is the runtime's or ours, and so nobody's work."""
    return CLAUDE_FOLDER in path and _MADE_BY_A_TOOL.search(path) is not None


def is_read_by_claude_code(path: str) -> bool:
    """Return whether this path in a checkout holds settings, servers or agent types, which a new session would obey."""
    return re.search(r"(?:^|/)(?:\.mcp\.json$|\.claude/(?:settings[^/]*\.json$|agents/|hooks/))", path) is not None


def main_transcript_of(subagents_transcript: Path) -> Path:
    """Return where the transcript of a plain subagent's session lies."""
    session = subagents_transcript.parent.parent
    return session.with_name(f"{session.name}.jsonl")


def in_a_rule(path: Path) -> str:
    """Return an absolute path as a permission rule spells it: //home/ann, or //c/Users/ann."""
    return "/" + re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", path.as_posix())


def plan_folder(launch_dir: str | Path, run_id: str) -> Path:
    return Path(launch_dir, PLANS, run_id)


def previous_plan(folder: Path) -> Path:
    """Return where a plan waits while the next one takes its place."""
    return folder.with_name(f".{folder.name}.previous")


def names_in(folder: str | Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def checkout_root(folder: Path) -> Path:
    """Return the main checkout that holds `folder`, found without git. Outside a repository, the folder itself."""
    outside_worktrees = Path(folder.as_posix().partition(f"/{WORKTREES}/")[0])
    for candidate in (outside_worktrees, *outside_worktrees.parents):
        if os.path.exists(candidate / ".git"):
            return candidate
    return folder
