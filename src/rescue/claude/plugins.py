"""Check that Claude Code can run our plugin's hooks and a Workflow. No check makes a request to the model."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from rescue import __version__
from rescue.claude.locate import config_folder
from rescue.claude.markers import SESSION_VARIABLE
from rescue.claude.setup.flags import Flag, as_words, parse_flags, with_absolute_paths
from rescue.claude.setup.settings_files import PROJECT_SETTINGS, read_settings
from rescue.support.lenient_json import fit
from rescue.support.lines import parse_line, text_or_empty
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line

PLUGIN = "rescue"
MANIFEST = ".claude-plugin/plugin.json"
_PROOF_VARIABLE = "RESCUE_HOOK_PROOF"  # names a file, into which our SessionStart hook writes its version
_SECONDS = 60
_FLAGS_THAT_TURN_HOOKS_OFF = ("--bare", "--safe-mode")
_FLAGS_OF_SETTINGS = ("--settings", "--setting-sources")
_FLAGS_THAT_MATTER = ("--plugin-dir", "--plugin-url", *_FLAGS_OF_SETTINGS, *_FLAGS_THAT_TURN_HOOKS_OFF)
_SWITCHES_IN_SETTINGS = ("disableAllHooks", "disableWorkflows")
_NO_SERVERS = "--strict-mcp-config"
_ASKING = ("--print", "--no-session-persistence", "--output-format", "stream-json", "--verbose")
_SET_UP = "Run `rescue setup`."


class Problem(NamedTuple):
    fact: str
    mend: str


class Checkup(NamedTuple):
    """What the checks found. Where there is no problem, the check has passed."""

    version: str = ""  # of Claude Code
    start: Problem | None = None  # if it does not start, nothing else was checked
    workflows: Problem | None = None
    login: Problem | None = None
    hooks: Problem | None = None

    @property
    def problems(self) -> list[Problem]:
        return [problem for problem in (self.start, self.workflows, self.login, self.hooks) if problem]


class _LoadedPlugin(Struct):
    name: str = ""
    path: str = ""


class _Event(Struct):
    """A line of `--output-format stream-json`."""

    subtype: str = ""
    stderr: str = ""  # of a hook
    tools: list[str] = []
    plugins: list[_LoadedPlugin] = []
    claude_code_version: str = ""


class _Trial(NamedTuple):
    """What came of a session that was asked only for its cost."""

    init: _Event | None
    complaint: str
    hook_complaints: list[str]
    proof: str


def problems(claude: str, flags: Sequence[str], folder: Path) -> list[Problem]:
    """Return what would keep the guard from acting on a session in `folder` that has these flags."""
    return check_up(claude, flags, folder).problems


def check_up(claude: str, flags: Sequence[str], folder: Path) -> Checkup:
    given = [flag for flag in parse_flags(flags) if flag.name in _FLAGS_THAT_MATTER]
    given = with_absolute_paths(given, str(folder))
    try:
        trial = _try_a_session(claude, given, folder)
        if not trial.init:
            return Checkup(start=_does_not_start(claude, trial.complaint))
        login = _about_the_login(claude, given, folder)
    except subprocess.TimeoutExpired:
        return Checkup(start=_does_not_start(claude, f"it gave no answer in {_SECONDS} s"))
    except (OSError, ValueError) as error:
        return Checkup(start=_does_not_start(claude, str(error)))
    return Checkup(
        version=trial.init.claude_code_version,
        workflows=_about_workflows(trial.init, folder),
        login=login,
        hooks=_about_hooks(trial, trial.init, given, folder),
    )


def _try_a_session(claude: str, flags: list[Flag], folder: Path) -> _Trial:
    """Start a session in an empty folder, where no hook or server of a repository can run without being trusted."""
    with tempfile.TemporaryDirectory(prefix="rescue-") as name:
        scratch = Path(name)
        _copy_switches(folder, scratch)
        env = os.environ | {_PROOF_VARIABLE: str(scratch / "proof"), SESSION_VARIABLE: "probe"}
        env["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"  # or each trial leaves a project folder behind
        command = [claude, *_with_settings_in_a_file(flags, scratch), *_ASKING]
        done = run_within(_SECONDS, [*command, _NO_SERVERS], b"/cost", cwd=scratch, env=env)
        if done.returncode and _NO_SERVERS in done.stderr:  # an organization's list of servers forbids that flag
            done = run_within(_SECONDS, command, b"/cost", cwd=scratch, env=env)
        proof = text_or_empty(scratch / "proof").strip()

    events = [fit(parse_line(line), _Event) or _Event() for line in done.stdout.encode().splitlines()]
    return _Trial(
        init=next((event for event in events if event.subtype == "init"), None),
        complaint=done.stderr.strip() or f"it ended with status {done.returncode}, and without a word",
        hook_complaints=[event.stderr for event in events if PLUGIN in event.stderr],
        proof=proof,
    )


def _with_settings_in_a_file(flags: list[Flag], scratch: Path) -> list[str]:
    """Return the flags as words. Inline settings may hold a key, so they stay out of the process list."""
    words = []
    for place, flag in enumerate(flags):
        if flag.name == "--settings" and "".join(flag.values).lstrip().startswith("{"):
            file = scratch / f"settings-{place}.json"
            file.write_text(flag.values[0], encoding="utf-8")
            flag = Flag(flag.name, (str(file),))
        words += as_words([flag])
    return words


def _copy_switches(folder: Path, scratch: Path) -> None:
    """Give the scratch folder those settings of the project that turn hooks, Workflows or our plugin on or off."""
    for name in PROJECT_SETTINGS:
        settings = read_settings(folder / name)
        switches = {key: settings[key] for key in _SWITCHES_IN_SETTINGS if key in settings}
        switches["enabledPlugins"] = _switches_of_our_plugin(folder / name)
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).write_text(json.dumps(switches))


def _switches_of_our_plugin(settings_file: Path) -> dict[str, object]:
    enabled = read_settings(settings_file).get("enabledPlugins")
    if not isinstance(enabled, dict):
        return {}
    return {name: is_on for name, is_on in enabled.items() if name.startswith(f"{PLUGIN}@")}


def _settings_files(folder: Path) -> list[Path]:
    """Return the settings files that hold in `folder`, the strongest first."""
    return [*(folder / name for name in reversed(PROJECT_SETTINGS)), config_folder() / "settings.json"]


def _file_that_sets(switch: str, folder: Path) -> Path | None:
    for path in _settings_files(folder):
        settings = read_settings(path)
        if switch in settings:
            return path if settings[switch] else None
    return None


def _does_not_start(claude: str, why: str) -> Problem:
    return Problem(
        f"Claude Code does not start as {claude}: {one_line(why, 300)}",
        "Mend that, or give the right program with --claude.",
    )


def _about_workflows(init: _Event, folder: Path) -> Problem | None:
    if "Workflow" in init.tools:
        return None
    if path := _file_that_sets("disableWorkflows", folder):
        return Problem(f"Workflows are turned off in {path}.", "Take disableWorkflows out of that file.")
    return Problem(
        f"Claude Code {init.claude_code_version} offers no Workflow tool.",
        "Run `claude update`, and turn Workflows on under /config.",
    )


def _about_the_login(claude: str, flags: list[Flag], folder: Path) -> Problem | None:
    with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
        words = _with_settings_in_a_file([flag for flag in flags if flag.name in _FLAGS_OF_SETTINGS], Path(scratch))
        status = run_within(_SECONDS, [claude, *words, "auth", "status"], cwd=folder)
    if status.returncode == 0:
        return None
    if '"loggedIn":false' in status.stdout.replace(" ", ""):
        return Problem("Nobody is logged in to Claude Code.", "Run `claude auth login`.")
    why = one_line(status.stderr or status.stdout, 300)
    return Problem(f"The login could not be checked: {why}", "See what `claude auth status` says.")


def _about_hooks(trial: _Trial, init: _Event, flags: list[Flag], folder: Path) -> Problem | None:
    ours = [plugin for plugin in init.plugins if plugin.name == PLUGIN]
    if not trial.proof:
        return _why_no_hook_ran(trial, bool(ours), flags, folder)
    if trial.proof != __version__:
        return Problem(f"The plugin runs rescue {one_line(trial.proof, 20)}, and this is {__version__}.", _SET_UP)
    versions = [str(read_settings(Path(plugin.path, MANIFEST)).get("version")) for plugin in ours]
    if versions and __version__ not in versions:
        return Problem(f"The plugin is from rescue {one_line(versions[0], 20)}, and this is {__version__}.", _SET_UP)
    return None


def _why_no_hook_ran(trial: _Trial, is_loaded: bool, flags: list[Flag], folder: Path) -> Problem:
    for flag in flags:
        if flag.name in _FLAGS_THAT_TURN_HOOKS_OFF:
            return Problem(f"{flag.name} turns hooks off.", "Leave that flag out.")
    if path := _file_that_sets("disableAllHooks", folder):
        return Problem(f"Hooks are turned off in {path}.", "Take disableAllHooks out of that file.")
    if not is_loaded:
        return _why_the_plugin_is_not_loaded(folder)
    if trial.hook_complaints:
        return Problem(f"The plugin's hook fails: {one_line(trial.hook_complaints[0], 300)}", _SET_UP)
    return Problem(
        "The plugin is there, but its hook does not run this rescue.",
        "Run `rescue setup`. If that does not help, a policy of your organization may turn hooks off.",
    )


def _why_the_plugin_is_not_loaded(folder: Path) -> Problem:
    *of_the_project, _ = _settings_files(folder)
    for path in of_the_project:
        if False in _switches_of_our_plugin(path).values():
            return Problem(f"The plugin is turned off in {path}.", "Take it out of enabledPlugins in that file.")
    return Problem("The rescue plugin is not installed in Claude Code, or is turned off.", _SET_UP)
