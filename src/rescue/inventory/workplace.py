"""Whether the folder that a killed agent worked in is still as the agent remembers it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rescue.effects.conduct import Conduct
from rescue.effects.published import commits
from rescue.effects.written import absolute, inside
from rescue.inventory.git import Git
from rescue.inventory.repository import paths_committed
from rescue.inventory.run_branch import branch_in_checkout, moved_after
from rescue.inventory.status import read_status
from rescue.inventory.survey import Inventory
from rescue.inventory.worktrees import Worktree
from rescue.journal.agent_meta import agent_type_of
from rescue.journal.agent_types import BUILT_IN_TYPES, ORDINARY_TYPES, Definition, find_definition
from rescue.journal.guards import could_be_looser, guards_in
from rescue.journal.model import Attempt, Call, Run
from rescue.journal.paths import CLAUDE_FOLDER, LOCAL_SETTINGS, MCP_SERVERS, is_made_by_a_tool
from rescue.journal.setting import Setting, setting_of
from rescue.journal.tools import WRITING_TOOLS
from rescue.text import one_line, some

_SECONDS_OF_SLACK = 0.05  # between a file's time and a transcript's
_PATTERN_SIGNS = frozenset("$*?{[")  # what the shell made of these is unknown


@dataclass(frozen=True)
class Workplace:
    """What it takes to go on with one conversation."""

    attempt: Attempt  # the last of the conversation
    setting: Setting
    agent_type: str  # empty for an ordinary agent
    definition: Definition | None  # of that type, unless it is built in
    obstacle: str  # why it must not be revived there
    freed: Worktree | None = None  # its worktree, if that has to take its branch back first


class Workplaces:
    def __init__(self, run: Run, conduct: Conduct, inventory: Inventory, launch_dir: Path, config: Path) -> None:
        self.conduct = conduct
        self.inventory = inventory
        self.checkout = inventory.repository.root if inventory.repository else launch_dir
        self.config = config
        self.launch_dir = launch_dir
        self.last_writes: dict[str, float] = defaultdict(float)  # by worktree; the shared checkout has no name
        for attempt in run.attempts:
            self.last_writes[attempt.worktree] = max(self.last_writes[attempt.worktree], _last_write(attempt))

    def by_call(self, calls: list[Call]) -> dict[str, Workplace]:
        """For each gap at which an attempt had done some work, the workplace of the last that had."""
        workplaces = {}
        for call in calls:
            worked = [attempt for attempt in call.attempts if attempt.tools or attempt.last_words]
            if worked and not call.completed:
                workplaces[call.id] = self._inspect(call.conversation_of(worked[-1]))
        return workplaces

    def _inspect(self, conversation: list[Attempt]) -> Workplace:
        attempt = conversation[-1]
        setting = setting_of(attempt)
        worktree = self.inventory.worktrees.get(attempt.worktree)
        agent_type = agent_type_of(conversation[0])
        if agent_type in ORDINARY_TYPES:
            agent_type = ""
        obstacle = self._obstacle(conversation, setting, worktree)
        definition = None
        if agent_type and not obstacle:
            definition = find_definition(agent_type, Path(attempt.cwd), self.config)
            if not definition and agent_type not in BUILT_IN_TYPES:
                # Without a word, the runtime would give it every tool.
                obstacle = f"its agent type {one_line(agent_type, 60)} is not defined here"
        freed = worktree if worktree and worktree.was_freed else None
        return Workplace(attempt, setting, agent_type, definition, obstacle, freed)

    def _obstacle(self, conversation: list[Attempt], setting: Setting, worktree: Worktree | None) -> str:
        attempt = conversation[-1]
        if attempt.from_a_pack:
            return "it worked on another machine"
        if not os.path.isabs(attempt.cwd) or not os.path.isdir(attempt.cwd):
            return "its worktree is gone" if attempt.worktree else "its folder is gone"
        if attempt.worktree:
            obstacle = self._obstacle_in_worktree(attempt, worktree)
        else:
            obstacle = self._obstacle_in_checkout(attempt, setting)
        if obstacle:
            return obstacle
        root = Path(worktree.path) if worktree else self.checkout
        if changed := self._edits_not_intact(conversation, root):
            return f"its edits are no longer as it left them: {some(dict.fromkeys(changed), 3, 80)}"
        if changed := list(self._settings_changed(conversation, root)):
            return f"it changed {some(dict.fromkeys(changed), 2, 80)}, which a new session would obey"
        if could_be_looser(guards_in(self.launch_dir), guards_in(Path(attempt.cwd))):
            return "its folder has other hooks or permissions than the run had"
        return ""

    def _obstacle_in_worktree(self, attempt: Attempt, worktree: Worktree | None) -> str:
        # Without its link, git in that folder would act on the main checkout.
        if not worktree or not worktree.head or not worktree.linked:
            return "git no longer knows its worktree"
        branch = one_line(worktree.branch, 60)
        if worktree.was_freed:
            assert self.inventory.repository
            has_moved = self.inventory.repository.branches.get(worktree.branch) != worktree.head
            if has_moved or worktree.branch in self.inventory.holders:
                return f"its branch {branch} has been taken up elsewhere"
            return ""
        if worktree.branch != self.conduct.published[attempt.id].branch and moved_after(attempt, worktree.git_dir):
            return f"its worktree is now on {branch or 'no branch'}"
        if worktree.operation == "rebase" and not worktree.holds_branch:
            return "its branch was freed in the middle of a rebase"
        return ""

    def _obstacle_in_checkout(self, attempt: Attempt, setting: Setting) -> str:
        repository = self.inventory.repository
        if not repository:
            return ""
        if not Path(attempt.cwd).resolve().is_relative_to(repository.root.resolve()):
            return "it worked in another copy of the repository"
        branch_then = branch_in_checkout(attempt, setting, self.conduct)
        if branch_then and branch_then != repository.branch and moved_after(attempt, repository.git_dir):
            return f"it worked on {one_line(branch_then, 60)}, and the checkout has left that branch"
        return ""

    def _edits_not_intact(self, conversation: list[Attempt], root: Path) -> list[str]:
        """Its files that are gone, or that changed when no agent was at work in that folder."""
        last = conversation[-1]
        last_write = self.last_writes[last.worktree]
        removed = [path for attempt in conversation for path in self._below(root, attempt, removed=True)]
        changed = []
        for attempt in conversation:
            for path in self._below(root, attempt):
                file = f"{root}/{path}"
                if os.path.lexists(file):
                    if os.lstat(file).st_mtime > last_write and not os.path.isdir(file):
                        changed.append(path)
                elif not any(Path(path).is_relative_to(gone) for gone in removed):
                    changed.append(path)
        committed = self._as_it_committed_them(conversation, root, last_write) if changed else set()
        return [path for path in changed if path not in committed]

    def _as_it_committed_them(self, conversation: list[Attempt], root: Path, last_write: float) -> set[str]:
        """Switching away and back gives a committed file a new time, and changes nothing else."""
        tools = [tool for attempt in conversation for tool in attempt.tools]
        shell_writes = {id(tool) for attempt in conversation for tool in self.conduct.written(attempt).commands}
        writes = [tool for tool in tools if tool.name in WRITING_TOOLS or id(tool) in shell_writes]
        if not self.inventory.repository or not writes or not commits(writes[-1]):
            return set()
        git = Git(root)
        during = paths_committed(git, "HEAD", since=conversation[0].started or 0)
        return (
            during - paths_committed(git, "HEAD", since=last_write + 1) - read_status(git, ignored=False).paths.keys()
        )

    def _below(self, root: Path, attempt: Attempt, removed: bool = False) -> Iterator[str]:
        written = self.conduct.written(attempt)
        for path in written.removed if removed else written.paths:
            relative = inside(absolute(path, attempt.cwd), str(root))
            if relative and _PATTERN_SIGNS.isdisjoint(relative):
                yield relative

    def _settings_changed(self, conversation: list[Attempt], root: Path) -> Iterator[str]:
        """By the paths that it named, and by time for whatever a script or git did."""
        for attempt in conversation:
            for path in self._below(root, attempt):
                parts = path.split("/")
                if CLAUDE_FOLDER in parts or parts[-1] == MCP_SERVERS:
                    yield path
        writers = [attempt for attempt in conversation if self.conduct.written(attempt).commands]
        for folder in {root, Path(conversation[-1].cwd)} if writers else ():
            for path in _settings_files(folder):
                changed_at = (folder / path).lstat().st_ctime
                if any((attempt.started or 0) < changed_at <= _last_write(attempt) for attempt in writers):
                    yield path


def _last_write(attempt: Attempt) -> float:
    return attempt.last_possible_write + _SECONDS_OF_SLACK


def _settings_files(folder: Path) -> Iterator[str]:
    """The runtime writes the local settings whenever a person grants a permission, so their time says nothing."""
    if os.path.lexists(folder / MCP_SERVERS):
        yield MCP_SERVERS
    for parent, folders, files in os.walk(folder / CLAUDE_FOLDER):
        below = Path(parent).relative_to(folder)
        folders[:] = [name for name in folders if not is_made_by_a_tool(f"{below / name}/")]
        yield from (str(below / name) for name in files if str(below / name) != LOCAL_SETTINGS)
