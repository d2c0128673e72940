"""What `rescue` refuses, and the exit status that goes with it."""


class RescueError(Exception):
    """A failure that the user can act on. The message gives the fact, then the next step."""

    exit_status = 1


class BadUsage(RescueError):
    exit_status = 2


class MayBeLive(RescueError):
    exit_status = 3


class GitFailed(Exception):
    """A git command that failed, with git's own complaint. For many callers, failing is an answer."""
