"""One Claude Code: its main conversation, its stream of events, and the tools that only it has."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

from tests.support.stand_in import plugins
from tests.support.stand_in.conversation import Conversation, ToolFailed, TurnEnd, append_line, read_lines
from tests.support.stand_in.hooks import Hooks
from tests.support.stand_in.settings import config_folder

AGENTS_TOOLS = ("Bash", "Read", "Write", "Edit", "Skill", "WebFetch", "EnterWorktree")
_NEWS = "<task-notification>"
_DOLLARS_FOR_A_TOKEN = {"input_tokens": 2e-6, "output_tokens": 1e-5}
_DEFAULT_MODEL = "claude-sonnet-5-6"


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, capture_output=True, text=True).stdout.strip()


def _project_folder(cwd):
    return config_folder() / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(cwd))


class Session:
    def __init__(self, settings, switches):
        self.settings, self.switches = settings, switches
        self.cwd = self.launch_dir = Path.cwd()
        self.earlier = self._transcript_to_resume()
        is_the_same = self.earlier and "--fork-session" not in settings.flags
        self.id = self.earlier.stem if is_the_same else settings.flag("--session-id", str(uuid.uuid4()))
        self.effort = settings.flag("--effort", "medium")
        self.is_in_the_background = "--in-the-background" in settings.flags
        is_headless = "--print" in settings.flags
        self.entrypoint = "sdk-cli" if is_headless else "cli"
        self.stamp = {"entrypoint": self.entrypoint, "sessionId": self.id, "version": switches.version}
        self.stamp["gitBranch"] = git(self.cwd, "branch", "--show-current") or "HEAD"
        self.plugins = plugins.loaded(settings)
        self.hooks = Hooks(settings, self.plugins, switches, None if is_headless else self._wake)
        self.main = Conversation(self, None, self.cwd, self._tools(), settings.flag("--model", _DEFAULT_MODEL))
        self.at_work = 0  # how many Workflows
        self.inbox = queue.Queue()  # of prompts
        self.dollars, self.started = 0.0, time.time()
        self._printing = threading.Lock()
        self._process_file = config_folder() / "sessions" / f"{os.getpid()}.json"

    @property
    def folder(self):
        return _project_folder(self.cwd) / self.id

    @property
    def transcript(self):
        return self.folder.with_suffix(".jsonl")

    @property
    def shell_env(self):
        programs = [str(folder / "bin") for folder in self.plugins]
        return os.environ | {"CLAUDECODE": "1", "PATH": os.pathsep.join([os.environ["PATH"], *programs])}

    def print_the_answer(self, prompt):
        """Answer the prompt, and each Workflow's end. Return the exit status."""
        self._start()
        ends = [TurnEnd("It has cost nothing.")] if prompt == "/cost" else [self._answer(prompt)]
        while self.at_work:
            ends.append(self._answer(self.inbox.get()))
            self.at_work -= 1
        for end in ends:
            outcome = {"is_error": bool(end.refused), "result": end.text, "structured_output": end.output}
            self.emit(type="result", subtype="success", total_cost_usd=self.dollars, **outcome)
        self._end()
        return 1 if ends[-1].refused else 0

    def stay_open(self, prompt):
        """Answer each prompt and each piece of news, until the input ends as when a terminal is closed."""
        self._start()
        if not self.is_in_the_background:
            threading.Thread(target=self._read_prompts, daemon=True).start()
        while prompt:
            self._note_status("busy")
            self._answer(prompt)
            self._note_status("idle")
            prompt = self.inbox.get()
        self._end()
        os._exit(0)  # without waiting for agents

    def hear_of(self, run):
        self.emit(type="system", subtype="task_notification", task_id=run.task_id, status=run.status)
        self.inbox.put(run.notification)

    def pay_for(self, usage):
        self.dollars += sum(usage.get(kind, 0) * price for kind, price in _DOLLARS_FOR_A_TOKEN.items())
        if self.dollars > float(self.settings.flag("--max-budget-usd", "inf")):
            self.emit(type="result", subtype="error_max_budget_usd", is_error=True, total_cost_usd=self.dollars)
            self._end()
            os._exit(1)

    def emit(self, **event):
        if self.settings.flag("--output-format") == "stream-json":
            with self._printing:
                print(json.dumps(event | {"session_id": self.id}, separators=(",", ":")), flush=True)

    def fire(self, event, cwd, **given):
        given |= {"hook_event_name": event, "session_id": self.id, "transcript_path": str(self.transcript)}
        given |= {"cwd": str(cwd), "permission_mode": self.settings.mode}
        env = {name: value for name, value in self.settings.env.items() if name != "CLAUDE_CODE_OAUTH_TOKEN"}
        env |= {"CLAUDECODE": "1", "CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_ENTRYPOINT": self.entrypoint}
        env |= {"CLAUDE_CODE_SESSION_ID": self.id, "CLAUDE_PROJECT_DIR": str(self.launch_dir)}
        return self.hooks.fire(given, env)

    def crash_if(self, moment):
        if self.switches.crashes == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def without_denied(self, tools):
        return [tool for tool in tools if tool not in self.settings.denied]

    def run_tool(self, tool, given):
        if tool == "EnterWorktree":
            return self._enter_worktree(Path(given["path"]))
        if tool != "Workflow":
            raise ToolFailed(f"The stand-in has no {tool}.")
        from tests.support.stand_in.workflow import Run

        self.crash_if("before the launch")
        run = Run(self, given)
        self.at_work += 1
        threading.Thread(target=run.see_through, daemon=True).start()
        outcome = {"status": "async_launched", "taskId": run.task_id, "runId": run.id, "scriptPath": run.script_path}
        return f"Workflow launched in background. Task ID: {run.task_id}", outcome

    def _transcript_to_resume(self):
        named = self.settings.flag("--resume")
        if "--continue" in self.settings.flags:
            return max(_project_folder(self.cwd).glob("*.jsonl"), key=os.path.getmtime)
        if not named:
            return None
        path = Path(named) if named.endswith(".jsonl") else _project_folder(self.cwd) / f"{named}.jsonl"
        if not path.exists():
            sys.exit(f"No conversation found: {named}")
        return path

    def _tools(self):
        own_type = self.settings.agent_types.get(self.settings.flag("--agent"), {})
        tools = list(own_type.get("tools", [*AGENTS_TOOLS, "Workflow"]))
        if self.settings.is_on("disableWorkflows"):
            tools.remove("Workflow")
        if "--json-schema" in self.settings.flags:
            tools.append("StructuredOutput")
        return self.without_denied(tools)

    def _start(self):
        self.crash_if("at the start")
        signal.signal(signal.SIGTERM, self._end_at_a_signal)
        self._note_status("busy")
        if "--no-session-persistence" not in self.settings.flags:
            self.main.transcript = self.transcript
        if self.earlier:
            self.main.lines = read_lines(self.earlier)
            for line in self.main.lines if self.earlier != self.transcript else []:
                append_line(self.transcript, line)

        answer = self.main.fire("SessionStart", source="resume" if self.earlier else "startup")
        for done in answer.ran:
            self.emit(type="system", subtype="hook_response", stdout=done.stdout, stderr=done.stderr)
        self.main.hear_context("SessionStart", answer)
        self.emit(
            type="system",
            subtype="init",
            tools=self.main.tools,
            mcp_servers=[],
            model=self.main.model,
            permissionMode=self.settings.mode,
            apiKeySource="ANTHROPIC_API_KEY" if os.environ.get("ANTHROPIC_API_KEY") else "none",
            claude_code_version=self.switches.version,
            agents=["general-purpose", "Explore", "Plan", *self.settings.agent_types],
            plugins=[{"name": plugins.manifest(folder)["name"], "path": str(folder)} for folder in self.plugins],
        )

    def _note_status(self, status):
        process = {"pid": os.getpid(), "cwd": str(self.cwd), "startedAt": int(self.started * 1000), "status": status}
        process["kind"] = "bg" if self.is_in_the_background else "interactive"
        draft = self._process_file.with_suffix(".draft")
        append_line(draft, process | self.stamp | {"unwatched": self.is_in_the_background})
        draft.replace(self._process_file)

    def _read_prompts(self):
        for line in sys.stdin:
            self.inbox.put(line.strip())
        self.inbox.put("")

    def _wake(self, said):
        self.inbox.put(f"{_NEWS}\n{said}")

    def _answer(self, prompt):
        origin = {"kind": "task-notification" if prompt.startswith(_NEWS) else "human"}
        answer = self.main.fire("UserPromptSubmit", prompt=prompt)
        if answer.decision == "deny":
            return TurnEnd(answer.reason)
        self.main.hear(prompt, permissionMode=self.settings.mode, origin=origin)
        self.main.hear_context("UserPromptSubmit", answer)
        end = self.main.take_turn()
        if end.refused:
            self.main.fire("StopFailure")
        elif not end.was_stopped:
            self.main.fire("Stop", stop_hook_active=False, last_assistant_message=end.text)
        return end

    def _enter_worktree(self, path):
        if not (path / ".git").exists():
            raise ToolFailed(f"Cannot enter worktree: {path} is none.")
        self.cwd = self.main.cwd = path
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        self.main.transcript = self.main.transcript.rename(self.transcript)
        return f"Entered worktree at {path}", {"worktreePath": str(path)}

    def _end(self):
        self.main.fire("SessionEnd", reason="other")
        self.hooks.end()
        self._process_file.unlink(missing_ok=True)

    def _end_at_a_signal(self, number, _frame):
        self._end()
        os._exit(128 + number)
