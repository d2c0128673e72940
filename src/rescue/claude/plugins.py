"""Check that Claude Code can run our plugin's hooks and a Workflow.

The checks make no request to the model, and start no hook or server but our own hook.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from rescue import __version__
from rescue.claude.locate import config_folder
from rescue.claude.markers import PROBE, PROOF_VARIABLE, SESSION_VARIABLE
from rescue.claude.setup import flags as names
from rescue.claude.setup.flags import Flags, as_words, is_inline, parse_flags, with_absolute_paths
from rescue.claude.setup.private_files import write_private_json
from rescue.claude.setup.settings_files import PROJECT_SETTINGS, SOURCES, Settings, merged, read_settings, section
from rescue.support.lenient_json import fit
from rescue.support.lines import parse_line, text_or_empty
from rescue.support.subprocesses import run_within
from rescue.support.text import one_line

PLUGIN = "rescue"
MANIFEST = ".claude-plugin/plugin.json"
_SECONDS = 60
_FLAGS_THAT_TURN_HOOKS_OFF = ("--bare", "--safe-mode")
_FLAGS_PASSED_ON = (names.PLUGIN_DIR, "--plugin-url", names.POLICY, *_FLAGS_THAT_TURN_HOOKS_OFF)
_HOOKS_ARE_OFF = "disableAllHooks"
_WORKFLOWS_ARE_OFF = "disableWorkflows"
_PLUGINS = "enabledPlugins"
_ASKING = ("--print", "--no-session-persistence", "--output-format", "stream-json", "--verbose")
_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_SET_UP = "Run `rescue setup`."


class Problem(NamedTuple):
    fact: str
    mend: str


_LOGGED_OUT = Problem("Nobody is logged in to Claude Code.", "Run `claude auth login`.")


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


class _Layer(NamedTuple):
    """Settings, and the file or the flag that gives them."""

    where: str
    settings: Settings
    is_of_the_project: bool = False


class _Trial(NamedTuple):
    """What came of a session that was asked only for its cost."""

    init: _Event | None
    complaint: str
    hook_complaints: list[str]
    proof: str


def problems(claude: str, flags: Sequence[str], folder: Path) -> list[Problem]:
    """Return what would keep the guard from acting on a session in `folder` that has these flags."""
    env = {name: value for name, value in os.environ.items() if name != _TOKEN}
    checkup = check_up(claude, flags, folder, env)
    if checkup.login == _LOGGED_OUT and os.environ.get(_TOKEN):
        fact = f"Your only login is {_TOKEN}, which Claude Code keeps from hooks, and so from the guard."
        checkup = checkup._replace(login=Problem(fact, _LOGGED_OUT.mend))
    return checkup.problems


def check_up(claude: str, flags: Sequence[str], folder: Path, env: dict[str, str]) -> Checkup:
    given = with_absolute_paths(parse_flags(flags), str(folder))
    layers = _layers(given, folder)
    try:
        with tempfile.TemporaryDirectory(prefix="rescue-") as scratch:
            trial = _try_a_session(claude, given, layers, Path(scratch), env)
            if not trial.init:
                return Checkup(start=_does_not_start(claude, trial.complaint))
            login = _about_the_login(claude, given, layers, folder, Path(scratch), env)
    except subprocess.TimeoutExpired:
        return Checkup(start=_does_not_start(claude, f"it gave no answer in {_SECONDS} s"))
    except (OSError, ValueError) as error:
        return Checkup(start=_does_not_start(claude, str(error)))
    return Checkup(
        version=trial.init.claude_code_version,
        workflows=_about_workflows(trial.init, layers),
        login=login,
        hooks=_about_hooks(trial, trial.init, given, layers),
    )


def _layers(flags: Flags, folder: Path) -> list[_Layer]:
    """Return the settings that hold in `folder`, the weakest first."""
    paths = [config_folder() / "settings.json", *(folder / name for name in PROJECT_SETTINGS)]
    layers = []
    for source, path in zip(SOURCES, paths, strict=True):
        if not flags.has(names.SETTING_SOURCES) or source in flags.last(names.SETTING_SOURCES):
            layers.append(_Layer(str(path), read_settings(path), is_of_the_project=source != "user"))
    given = flags.last(names.SETTINGS)
    if is_inline(given):
        layers.append(_Layer(names.SETTINGS, parse_line(os.fsencode(given)) or {}))
    elif given:
        layers.append(_Layer(given, read_settings(Path(given))))
    return layers


def _settings_for_a_trial(layers: list[_Layer]) -> Settings:
    """Merge the layers, with no hook or plugin but ours. Of a project, which may be untrusted, take only switches."""
    combined: Settings = {}
    for layer in layers:
        kept = {name: value for name, value in layer.settings.items() if name != "hooks"}
        if layer.is_of_the_project:
            kept = {name: value for name, value in kept.items() if name in (_HOOKS_ARE_OFF, _WORKFLOWS_ARE_OFF)}
        combined = merged(combined, kept | {_PLUGINS: _switches_of_our_plugin(layer.settings)})
    return combined


def _switches_of_our_plugin(settings: Settings) -> Settings:
    return {name: is_on for name, is_on in section(settings, _PLUGINS).items() if name.startswith(f"{PLUGIN}@")}


def _try_a_session(claude: str, flags: Flags, layers: list[_Layer], scratch: Path, env: dict[str, str]) -> _Trial:
    env = env | {PROOF_VARIABLE: str(scratch / "proof"), SESSION_VARIABLE: PROBE}
    env["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"  # or each trial leaves a project folder behind
    settings = write_private_json(scratch, "settings", _settings_for_a_trial(layers))
    command = [claude, f"{names.SETTING_SOURCES}=", names.SETTINGS, settings]
    command += [*as_words(flags.only(*_FLAGS_PASSED_ON)), *_ASKING]
    done = run_within(_SECONDS, [*command, names.STRICT_MCP], b"/cost", cwd=scratch, env=env)
    if done.returncode and names.STRICT_MCP in done.stderr:  # an organization's list of servers forbids that flag
        done = run_within(_SECONDS, command, b"/cost", cwd=scratch, env=env)

    events = [fit(parse_line(line), _Event) or _Event() for line in done.stdout.encode().splitlines()]
    return _Trial(
        init=next((event for event in events if event.subtype == "init"), None),
        complaint=done.stderr.strip() or f"it ended with status {done.returncode}, and without a word",
        hook_complaints=[event.stderr for event in events if PLUGIN in event.stderr],
        proof=text_or_empty(scratch / "proof").strip(),
    )


def _what_sets(switch: str, layers: list[_Layer]) -> str:
    """Return the file or the flag by which a switch is on, or "" if it is off."""
    setting = [layer for layer in layers if switch in layer.settings]
    if setting and setting[-1].settings[switch]:
        return setting[-1].where
    return ""


def _does_not_start(claude: str, why: str) -> Problem:
    return Problem(
        f"Claude Code does not start as {claude}: {one_line(why, 300)}",
        "Mend that, or give the right program with --claude.",
    )


def _about_workflows(init: _Event, layers: list[_Layer]) -> Problem | None:
    if "Workflow" in init.tools:
        return None
    if where := _what_sets(_WORKFLOWS_ARE_OFF, layers):
        return Problem(f"Workflows are turned off in {where}.", f"Take {_WORKFLOWS_ARE_OFF} out there.")
    return Problem(
        f"Claude Code {init.claude_code_version} offers no Workflow tool.",
        "Run `claude update`, and turn Workflows on under /config.",
    )


def _about_the_login(
    claude: str, flags: Flags, layers: list[_Layer], folder: Path, scratch: Path, env: dict[str, str]
) -> Problem | None:
    """Ask in the project's folder, since its settings may give the login. That runs none of their commands."""
    command = [claude, *as_words(flags.only(names.SETTING_SOURCES))]
    if flags.last(names.SETTINGS):
        command += [names.SETTINGS, write_private_json(scratch, "given", layers[-1].settings)]
    status = run_within(_SECONDS, [*command, "auth", "status"], cwd=folder, env=env)
    if status.returncode == 0:
        return None
    if '"loggedIn":false' in status.stdout.replace(" ", ""):
        return _LOGGED_OUT
    why = one_line(status.stderr or status.stdout, 300)
    return Problem(f"The login could not be checked: {why}", "See what `claude auth status` says.")


def _about_hooks(trial: _Trial, init: _Event, flags: Flags, layers: list[_Layer]) -> Problem | None:
    ours = [plugin for plugin in init.plugins if plugin.name == PLUGIN]
    if not trial.proof:
        return _why_no_hook_ran(trial, bool(ours), flags, layers)
    if trial.proof != __version__:
        return Problem(f"The plugin runs rescue {one_line(trial.proof, 20)}, and this is {__version__}.", _SET_UP)
    versions = [str(read_settings(Path(plugin.path, MANIFEST)).get("version")) for plugin in ours]
    if versions and __version__ not in versions:
        return Problem(f"The plugin is from rescue {one_line(versions[0], 20)}, and this is {__version__}.", _SET_UP)
    return None


def _why_no_hook_ran(trial: _Trial, is_loaded: bool, flags: Flags, layers: list[_Layer]) -> Problem:
    for flag in flags:
        if flag.name in _FLAGS_THAT_TURN_HOOKS_OFF:
            return Problem(f"{flag.name} turns hooks off.", "Leave that flag out.")
    if where := _what_sets(_HOOKS_ARE_OFF, layers):
        return Problem(f"Hooks are turned off in {where}.", f"Take {_HOOKS_ARE_OFF} out there.")
    if not is_loaded:
        return _why_the_plugin_is_not_loaded(layers)
    if trial.hook_complaints:
        return Problem(f"The plugin's hook fails: {one_line(trial.hook_complaints[0], 300)}", _SET_UP)
    return Problem(
        "The plugin is there, but its hook does not run this rescue.",
        "Run `rescue setup`. If that does not help, a policy of your organization may turn hooks off.",
    )


def _why_the_plugin_is_not_loaded(layers: list[_Layer]) -> Problem:
    for layer in layers:
        if layer.is_of_the_project and False in _switches_of_our_plugin(layer.settings).values():
            return Problem(f"The plugin is turned off in {layer.where}.", f"Take it out of {_PLUGINS} there.")
    return Problem("The rescue plugin is not installed in Claude Code, or is turned off.", _SET_UP)
