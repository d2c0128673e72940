"""Ask Claude Code what a session would have, with no request to the model."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from msgspec import Struct

from rescue.claude.hooks import handlers_for
from rescue.claude.launch.headless import StreamEvent, parse_event
from rescue.claude.markers import HOOK_RAN, PROBE, SESSION_VARIABLE
from rescue.claude.setup.access import Access, merged
from rescue.claude.setup.flags import Flag, as_words
from rescue.claude.versions import version_numbers
from rescue.support.subprocesses import run_within

_SECONDS = 60
SPOILERS = {
    "--no-session-persistence": "leaves no record of what the agents do",
    "--continue": "would go on with another conversation",
    "--resume": "would go on with another conversation",
    "--from-pr": "would go on with another conversation",
    "--fork-session": "would go on with another conversation",
    "--session-id": "would give every session the same id",
    "--bare": "leaves out your hooks and CLAUDE.md, and the hook that pins the launch",
    "--safe-mode": "turns Workflows and hooks off",
    "--worktree": "would launch the script in another checkout",
    "--bg": "would start a session that cannot be followed",
    "--input-format": "would keep the session from reading its prompt",
    "--json-schema": "is for a session's own answer, which nobody reads",
}


class Probe(Struct, frozen=True):
    init: StreamEvent | None = None  # None if Claude Code did not say, so that nothing is certain
    hooks_run: bool = True
    signed_out: bool = False
    complaint: str = ""  # about its flags
    assumed_version: tuple[int, ...] = ()  # that of the run, for when Claude Code does not say

    @property
    def version(self) -> tuple[int, ...]:
        return version_numbers(self.init.claude_code_version) if self.init else self.assumed_version


def probe(claude: str, access: Access, launch_dir: Path) -> Probe:
    """`/cost` is answered by Claude Code itself, after the event that lists what the session has."""
    flags = [flag for flag in access.plain_flags if flag.name not in (*SPOILERS, "--disable-slash-commands")]
    if access.agent_types:
        flags.append(Flag("--agents", (json.dumps(access.agent_types),)))
    hook = {"hooks": {"SessionStart": handlers_for()}}
    with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
        settings = Path(scratch, "settings.json")
        settings.write_text(json.dumps(merged(access.settings, hook)))
        command = [claude, "--settings", str(settings)]
        asking = ["--print", "--no-session-persistence", "--output-format", "stream-json", "--verbose"]
        ask = partial(run_within, _SECONDS, cwd=launch_dir, env={**os.environ, SESSION_VARIABLE: PROBE})
        try:
            session, login = ask([*command, *as_words(flags), *asking], b"/cost"), ask([*command, "auth", "status"])
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return Probe()
    errors = session.stderr.strip()
    events = [parse_event(line) for line in session.stdout.encode().splitlines()]
    init = next((event for event in events if event.subtype == "init"), None)
    return Probe(
        init=init,
        hooks_run=not init or any(HOOK_RAN in event.stdout for event in events),
        signed_out='"loggedIn":false' in login.stdout.replace(" ", ""),
        complaint=errors if not init and errors.lower().startswith("error") else "",
    )
