"""Write a session's own transcript, turn by turn."""

import time

from tests.support.runs import append, iso

SESSION = "5e551011-0000-4000-8000-000000000000"


class Session:
    def __init__(self, world, name=SESSION):
        self.folder, self.clock = world.repo, time.time() - 600
        self.path = world.config / "projects/-repo" / f"{name}.jsonl"

    def _line(self, role, content, **fields):
        self.clock += 1
        line = {"type": role, "cwd": str(self.folder), "timestamp": iso(self.clock)}
        append(self.path, line | {"message": {"content": content}} | fields)
        return self

    def asks(self, text):
        return self._line("user", text)

    def says(self, text, **fields):
        return self._line("assistant", [{"type": "text", "text": text}], **fields)

    def uses(self, tool, given, output="", error=False, **fields):
        self._line("assistant", [{"type": "tool_use", "id": "t", "name": tool, "input": given}])
        return self._line(
            "user", [{"type": "tool_result", "tool_use_id": "t", "content": output, "is_error": error}], **fields
        )

    def runs(self, command, output="", error=False, **fields):
        return self.uses("Bash", {"command": command}, output, error, **fields)
