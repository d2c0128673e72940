"""`rescue finish` at work: a line for each event, and in a terminal a countdown or a table of agents beneath them."""

import sys
import time
from collections.abc import Sequence

from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rescue.finish.model import AgentAtWork
from rescue.support.system import line_typed_within
from rescue.support.text import duration, one_line, printable

_MAX_ROWS = 20
_SILENCE_WORTH_SHOWING = 60


class TerminalProgress:
    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False)
        self.live = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)

    def say(self, line: str) -> None:
        self.console.print(Text(f"{time.strftime('%H:%M:%S')}  {printable(line)}"), soft_wrap=True)

    def show_agents(self, agents: Sequence[AgentAtWork]) -> None:
        if not agents:
            self.live.stop()
            return
        table = Table.grid(padding=(0, 2))
        for agent in agents[:_MAX_ROWS]:
            is_silent = agent.silent_seconds > _SILENCE_WORTH_SHOWING
            silence = f"silent for {duration(agent.silent_seconds)}" if is_silent else ""
            cells = [f"  {one_line(agent.label, 40)}", f"{agent.tokens:,} tokens", duration(agent.seconds), silence]
            table.add_row(*map(Text, cells), style="dim")
        if len(agents) > _MAX_ROWS:
            table.add_row(Text(f"  and {len(agents) - _MAX_ROWS} more"), style="dim")
        self._show(table)

    def count_down(self, seconds_left: float) -> bool:
        minutes, seconds = divmod(round(seconds_left), 60)
        text = f"{minutes // 60}:{minutes % 60:02}:{seconds:02} to go. Ctrl-C is safe."
        if not (self.console.is_terminal and sys.stdin and sys.stdin.isatty()):
            self._show(Text(text))
            time.sleep(min(seconds_left, 1))
            return False
        self._show(Text(f"{text} Press Enter to start now."))
        return line_typed_within(min(seconds_left, 1))

    def _show(self, status: RenderableType) -> None:
        if self.console.is_terminal:
            self.live.start()
            self.live.update(status, refresh=True)
