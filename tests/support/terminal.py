"""A program in a real pseudo-terminal, and the screen that a person would see."""

import signal
import time

import pexpect
import pyte

ENTER, DOWN, CTRL_C = "\r", "\x1b[B", "\x03"


class Terminal:
    def __init__(self, command, cwd, env, columns=80, rows=40):
        self.screen = pyte.HistoryScreen(columns, rows, history=5000)
        self.stream, self.raw = pyte.ByteStream(self.screen), b""
        env = {"TERM": "xterm-256color"} | env
        self.process = pexpect.spawn(command[0], command[1:], cwd=cwd, env=env, dimensions=(rows, columns))
        self.screen.write_process_input = self.process.send  # answers a request for the cursor's position

    def _read(self):
        try:
            data = self.process.read_nonblocking(65536, 0.1)
        except pexpect.TIMEOUT:
            return False
        self.raw += data
        self.stream.feed(data)
        return True

    @property
    def rows(self):
        scrolled = ["".join(row[x].data for x in range(self.screen.columns)) for row in self.screen.history.top]
        return "\n".join(row.rstrip() for row in scrolled + self.screen.display).rstrip().split("\n")

    @property
    def text(self):
        return " ".join(" ".join(self.rows).split())

    def wait_until(self, condition, patience=60):
        deadline = time.monotonic() + patience
        while self._read_or_fail() or not condition():
            if condition() and time.monotonic() > deadline - patience + 1:
                return  # the screen never comes to rest, as with a spinner
            assert time.monotonic() < deadline, "\n".join(self.rows)

    def _read_or_fail(self):
        try:
            return self._read()
        except pexpect.EOF:
            raise AssertionError("The program ended:\n" + "\n".join(self.rows)) from None

    def at(self, text, *keys):
        """Wait until `text` is on the screen, then press the keys."""
        self.wait_until(lambda: text in self.text)
        for key in keys:
            self.process.send(key)
        return self

    def close(self):
        self.process.kill(signal.SIGHUP)
        self.finish()

    def finish(self, patience=60):
        deadline = time.monotonic() + patience
        try:
            while not self.process.closed:
                self._read()
                assert time.monotonic() < deadline, "\n".join(self.rows)
        except pexpect.EOF:
            self.process.close()
        return self.process.exitstatus
