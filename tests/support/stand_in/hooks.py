"""Run a session's hooks, and merge their answers."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.stand_in.settings import read_json

_BLOCKS = 2  # the exit status with which a hook refuses


@dataclass
class Answer:
    ran: list = field(default_factory=list)  # each hook's process
    decision: str = ""  # "allow" or "deny"
    reason: str = ""
    new_input: dict | None = None
    context: list = field(default_factory=list)
    stop: str | None = None  # the reason

    def take(self, done):
        self.ran.append(done)
        if done.returncode == _BLOCKS:
            self.decision, self.reason = "deny", done.stderr
        if done.returncode or not done.stdout.startswith("{"):
            return
        said = json.loads(done.stdout)
        specific = said.get("hookSpecificOutput", {})
        decision = specific.get("permissionDecision") or specific.get("decision", {}).get("behavior")
        if said.get("decision") == "block":
            decision = "deny"
        if decision and self.decision != "deny":
            self.decision, self.reason = decision, specific.get("permissionDecisionReason", said.get("reason", ""))
        self.new_input = specific.get("updatedInput", self.new_input)
        if "additionalContext" in specific:
            self.context.append(specific["additionalContext"])
        if said.get("continue") is False:
            self.stop = said.get("stopReason", "")


class Hooks:
    def __init__(self, settings, plugin_folders, switches, wake):
        """`wake` takes what a hook that waited in the background has to say. A headless session gives None."""
        self.switches, self.wake = switches, wake
        self.waiting = []
        self.sources = [(layer, "") for layer in settings.layers]
        self.sources += [(read_json(folder / "hooks/hooks.json"), str(folder)) for folder in plugin_folders]
        if switches.skips_hooks or settings.is_on("disableAllHooks") or "--bare" in settings.flags:
            self.sources = []

    def fire(self, given, env):
        answer = Answer()
        for handler, plugin_root in self._handlers(given):
            command = [handler["command"], *handler["args"]] if "args" in handler else ["sh", "-c", handler["command"]]
            if self._loses_the_program(given):
                python = str(Path(sys.executable).parent)
                command = [word.replace(python, "/nonexistent") for word in command]
            options = {"cwd": given["cwd"], "env": env | {"CLAUDE_PLUGIN_ROOT": plugin_root}, "text": True}
            if handler.get("asyncRewake"):
                self._wait_in_the_background(command, given, options)
                continue
            try:
                answer.take(subprocess.run(command, input=json.dumps(given), capture_output=True, **options))
            except OSError as error:
                answer.take(subprocess.CompletedProcess(command, 1, "", os.strerror(error.errno)))
        return answer

    def end(self):
        for process in self.waiting:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def _wait_in_the_background(self, command, given, options):
        if not self.wake:
            return
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command, start_new_session=True, **pipes, **options)
        self.waiting.append(process)

        def wait():
            _, said = process.communicate(json.dumps(given))
            if process.returncode == _BLOCKS:
                self.wake(said)

        threading.Thread(target=wait, daemon=True).start()

    def _handlers(self, given):
        subject = given.get("tool_name") or given.get("source")
        for source, plugin_root in self.sources:
            for group in source.get("hooks", {}).get(given["hook_event_name"], []):
                matcher = group.get("matcher") or "*"
                if subject and matcher != "*" and not re.fullmatch(matcher, subject):
                    continue
                for handler in group["hooks"]:
                    yield handler, plugin_root

    def _loses_the_program(self, given):
        when = self.switches.loses_hook_program
        return when == "always" or (when == "for agents" and "agent_id" in given)
