"""Ask Claude Code what a session would have.

A probe makes no request to the model, runs no hook of the person's, and starts no server that they have not approved.
"""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude import hooks
from rescue.claude.launch.headless import StreamEvent, parse_event
from rescue.claude.markers import HOOK_RAN, PROBE, SESSION_VARIABLE
from rescue.claude.setup import flags as names
from rescue.claude.setup import modes, servers
from rescue.claude.setup.access import Access
from rescue.claude.setup.agent_types import LAUNCHER
from rescue.claude.setup.flags import Flag, Flags, as_words
from rescue.claude.setup.payer import Payer, payer_of_a_session
from rescue.claude.setup.private_files import with_servers_in_files, write_private_json
from rescue.claude.setup.session_notes import LAUNCHER_TYPE
from rescue.claude.setup.settings_files import Settings, merged, section
from rescue.claude.versions import version_numbers
from rescue.support.lines import parse_line
from rescue.support.subprocesses import run_within

_SECONDS = 60
# Claude Code answers /cost by itself, after the event that lists what the session has.
_QUESTION = b"/cost"
_ASKING = ("--print", "--no-session-persistence", "--output-format", "stream-json", "--verbose")
_NO_SIDELOADING = "disableSideloadFlags"
_SERVER_HAS_SETTLED = ("connected", "failed", "needs-auth", "disabled")

_Answer = subprocess.CompletedProcess[str]


class Probe(Struct, frozen=True):
    init: StreamEvent | None = None  # None if Claude Code did not say, so that nothing is certain
    hooks_run: bool = True
    signed_out: bool = False
    complaint: str = ""  # with which it refused to start
    failure: str = ""  # why it gave no answer at all
    assumed_version: tuple[int, ...] = ()  # that of the run, for when Claude Code does not say
    payer: Payer = Payer()
    takes_agent_types: bool = True  # a policy may refuse --agents
    reads_agent_types_from_a_file: bool = False  # older versions ignore one, without a word

    @property
    def version(self) -> tuple[int, ...]:
        if not self.init:
            return self.assumed_version
        return version_numbers(self.init.claude_code_version)

    @property
    def default_mode(self) -> str:
        if not self.init or not self.init.permissionMode:
            return modes.DEFAULT
        return modes.as_recorded(self.init.permissionMode)

    @property
    def agent_types(self) -> tuple[str, ...]:
        if not self.init:
            return ()
        return tuple(self.init.agents)

    @property
    def enters_worktrees(self) -> bool:
        return not self.init or "EnterWorktree" in self.init.tools

    @property
    def has_workflows(self) -> bool:
        return not self.init or "Workflow" in self.init.tools

    @property
    def has_servers_that_are_starting(self) -> bool:
        return self.init is not None and any(it.status not in _SERVER_HAS_SETTLED for it in self.init.mcp_servers)


def probe(claude: str, access: Access, launch_dir: Path) -> Probe:
    with tempfile.TemporaryDirectory(prefix="rescue-") as scratch, ThreadPoolExecutor() as pool:
        asker = _Asker(claude, replace(access, launch_dir=launch_dir), Path(scratch))
        session = pool.submit(asker.about_the_session)
        hooks_run = pool.submit(asker.whether_hooks_run)
        status = pool.submit(asker.about_the_login)
        try:
            return replace(
                session.result(),
                hooks_run=hooks_run.result(),
                signed_out=status.result().get("loggedIn") is False,
                payer=payer_of_a_session(asker.variables, status.result()),
            )
        except subprocess.TimeoutExpired:
            return Probe(failure=f"it gave no answer within {_SECONDS} seconds")
        except (OSError, ValueError) as error:
            return Probe(failure=f"it could not be started: {error}")


class _Asker:
    def __init__(self, claude: str, access: Access, scratch: Path) -> None:
        self.claude = claude
        self.access = access
        self.scratch = scratch
        self.agent_types = access.agent_types
        self.environment = access.headless_environment() | {SESSION_VARIABLE: PROBE}
        dropped = access.dropped_variables()
        self.variables = {name: value for name, value in access.variables().items() if name not in dropped}
        # A hook of the person's may pull, commit or notify, which no check is entitled to.
        quiet = {"disableAllHooks": True} | servers.turned_off(access.unapproved_servers())
        self.settings = write_private_json(scratch, "settings", merged(access.headless_settings(), quiet))

    def about_the_session(self) -> Probe:
        flags = self.access.plain_flags.without(*names.SPOILERS, names.NO_COMMANDS)
        words = [names.SETTINGS, self.settings, *as_words(with_servers_in_files(flags, self.scratch)), *_ASKING]
        types = write_private_json(self.scratch, "agents", self.agent_types | {LAUNCHER_TYPE: LAUNCHER})
        answer = self._ask([names.AGENTS, types, *words], _QUESTION)
        takes_agent_types = _NO_SIDELOADING not in answer.stderr
        if not takes_agent_types and not self.agent_types:
            answer = self._ask(words, _QUESTION)

        init = _init_of(answer)
        if init:
            reads_a_file = LAUNCHER_TYPE in init.agents
            known = [name for name in dict.fromkeys([*init.agents, *self.agent_types]) if name != LAUNCHER_TYPE]
            init = replace(init, agents=known)
            return Probe(init, takes_agent_types=takes_agent_types, reads_agent_types_from_a_file=reads_a_file)
        if answer.returncode > 0 and answer.stderr.strip():
            return Probe(complaint=answer.stderr.strip())
        return Probe(failure=f"it ended with status {answer.returncode}, and did not say what a session has")

    def whether_hooks_run(self) -> bool:
        """Run our real hook, in a session that has nothing of the person's but their policy and their variables."""
        theirs = self.access.all_settings()
        if theirs.get("disableAllHooks") is True:
            return False
        variables = {name: self.variables.get(name, "") for name in section(theirs, "env")}
        ours = {"hooks": {hooks.SESSION_START: hooks.handlers_for()}, "env": variables}
        flags = Flags([Flag(names.SETTING_SOURCES, ("",)), Flag(names.STRICT_MCP)])
        flags = flags.plus(self.access.flags.only(names.POLICY))
        settings = write_private_json(self.scratch, "hook", ours)
        answer = self._ask([names.SETTINGS, settings, *as_words(flags), *_ASKING], _QUESTION)
        # Where it does not answer, hooks are taken to run. Then no agent starts unless they do.
        return not _init_of(answer) or any(HOOK_RAN in event.stdout for event in _events_of(answer))

    def about_the_login(self) -> Settings:
        sources = as_words(self.access.flags.only(names.SETTING_SOURCES))
        answer = self._ask([names.SETTINGS, self.settings, *sources, "auth", "status"])
        status = parse_line(answer.stdout.encode())
        if not isinstance(status, dict):
            return {}
        return status

    def _ask(self, words: list[str], question: bytes = b"") -> _Answer:
        return run_within(_SECONDS, [self.claude, *words], question, cwd=self.access.launch_dir, env=self.environment)


def _events_of(answer: _Answer) -> list[StreamEvent]:
    return [parse_event(line) for line in answer.stdout.encode().splitlines()]


def _init_of(answer: _Answer) -> StreamEvent | None:
    return next((event for event in _events_of(answer) if event.subtype == "init"), None)
