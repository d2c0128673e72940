"""What the Bash sandbox leaves in a checkout.

To keep a command from writing a file that does not exist, the sandbox mounts an empty one in its place. The mount
point is there while the command runs, and stays if Claude Code is killed.
"""

import os
import stat
from pathlib import Path

from rescue.support.patterns import regex

_PROTECTED = regex(
    r"(?:^|/)(?:\.(?:gitconfig|gitmodules|bashrc|bash_profile|zshrc|zprofile|profile|ripgreprc|mcp\.json|vscode|idea)"
    r"|\.claude(?:/[^/]+)?)$"
)
_MODE_OF_A_MOUNT_POINT = 0o444


def is_a_sandbox_stand_in(checkout: Path, path: str) -> bool:
    """Return whether this untracked file is such a mount point, and so nobody's work."""
    try:
        on_disk = os.lstat(checkout / path)
    except (OSError, ValueError):
        return False
    if on_disk.st_size or not stat.S_ISREG(on_disk.st_mode):
        return False
    # The person's own deny rules can protect any other name.
    return _PROTECTED.search(path) is not None or stat.S_IMODE(on_disk.st_mode) == _MODE_OF_A_MOUNT_POINT
