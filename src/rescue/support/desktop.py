"""The desktop's own notification, where there is a desktop."""

import html
import os
import subprocess
import sys

from rescue.support.text import printable

_SECONDS = 10
_SIGNS_OF_A_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
# The texts are this script's arguments, so nothing in them is ever run.
_APPLESCRIPT = "on run given\ndisplay notification (item 2 of given) with title (item 1 of given)\nend run"


def notify(title: str, message: str) -> bool:
    """Show a notification, and return whether the desktop took it. It never raises."""
    command = _command(printable(title), printable(message))
    if not command:
        return False
    nowhere = subprocess.DEVNULL
    try:
        done = subprocess.run(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, timeout=_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _command(title: str, message: str) -> list[str]:
    if sys.platform == "darwin":
        return ["osascript", "-e", _APPLESCRIPT, "--", title, message]
    if not any(os.environ.get(name) for name in _SIGNS_OF_A_DESKTOP):
        return []
    # notify-send reads backslash escapes in the body, and the desktop then reads it as markup.
    body = html.escape(message, quote=False).replace("\\", "\\\\")
    return ["notify-send", "--app-name=rescue", "--", title, body]
