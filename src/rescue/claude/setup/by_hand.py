"""The command with which a person starts a session like the one that launched a run."""

from rescue.claude.setup import flags, modes
from rescue.journal.model import Setup
from rescue.support.text import shell_word


def command_for(setup: Setup) -> str:
    """Return the command, without a mode that is the default, launches nothing, or leaves out all checks."""
    values = {flags.MODEL: setup.model, flags.EFFORT: setup.effort}
    if setup.mode not in (modes.DEFAULT, modes.PLAN, modes.BYPASS):
        values[flags.MODE] = setup.mode
    given = [f"{flag} {shell_word(value)}" for flag, value in values.items() if value]
    return " ".join(["claude", *given])
