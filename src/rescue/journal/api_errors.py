"""What the runtime's wording of an API error says about trying again."""

_MARKS_OF_A_PASSING_ERROR = (
    "429",  # too many requests
    "500",  # these four are the server's own trouble
    "502",
    "503",
    "529",
    "verloaded",  # Overloaded, overloaded_error
    "onnection",  # Connection error, connection reset
    "timed out",  # Request timed out
    "401",  # these three end when the user logs in again
    "403",
    "login",  # Please run /login
)


def is_passing(message: str) -> bool:
    """Whether the error had nothing to do with the request, so that the same request may succeed later."""
    return any(mark in message for mark in _MARKS_OF_A_PASSING_ERROR)
