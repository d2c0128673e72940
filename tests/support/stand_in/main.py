"""The stand-in's command line."""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

from tests.support.stand_in import StandIn, background, plugins
from tests.support.stand_in.settings import Settings, config_folder

_SPELLINGS = {"-p": "--print", "-c": "--continue", "-r": "--resume"}
_LISTS = ("--allowedTools", "--disallowedTools", "--add-dir", "--mcp-config", "--tools")
_SWITCHES = """--print --verbose --version --help --json --continue --fork-session --no-session-persistence --bare
--strict-mcp-config --safe-mode --dangerously-skip-permissions --bg --in-the-background""".split()  # noqa: SIM905
_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


def main():
    words, flags = _parse(sys.argv[1:])
    stand_in = StandIn(Path(sys.argv[0]).resolve().parent)
    if words[:1] in (["plugin"], ["auth"], ["stop"]) or "--version" in flags:
        _command(words, flags, stand_in.note_start("command"))
        return
    if "--bg" in flags:
        background.start(flags["--resume"][0], " ".join(words), stand_in.note_start("command"))
        return
    prompt = " ".join(words) or sys.stdin.read()
    if not prompt:
        sys.exit("Error: there is no prompt")

    from tests.support.stand_in.session import Session

    switches = stand_in.note_start("probe" if prompt == "/cost" else "session")
    session = Session(Settings(flags), switches)
    if "--print" in flags:
        sys.exit(session.print_the_answer(prompt))
    session.stay_open(prompt)


def _parse(arguments):
    """Return the words that belong to no flag, and the values of each flag."""
    words, flags = [], defaultdict(list)
    taking = None
    for place, argument in enumerate(arguments):
        if argument == "--":
            return words + arguments[place + 1 :], dict(flags)
        if argument.startswith("-"):
            name, equals, value = argument.partition("=")
            name = _SPELLINGS.get(name, name)
            flags[name] += [value] if equals else []
            taking = None if equals or name in _SWITCHES else name
        elif taking:
            flags[taking].append(argument)
            taking = taking if taking in _LISTS else None
        else:
            words.append(argument)
    return words, dict(flags)


def _command(words, flags, switches):
    if "--version" in flags:
        print(f"{switches.version} (Claude Code)")
    elif words[0] == "plugin":
        plugins.command(words[1:])
    elif words[0] == "stop":
        background.stop(words[1])
    else:
        logged_in = any(map(os.environ.get, _LOGINS)) or (config_folder() / ".credentials.json").exists()
        method = "api_key" if os.environ.get("ANTHROPIC_API_KEY") else "oauth_token"
        print(json.dumps({"loggedIn": logged_in, "authMethod": method if logged_in else "none"}, indent=2))
        sys.exit(0 if logged_in else 1)
