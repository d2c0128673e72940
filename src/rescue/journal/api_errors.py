"""What the runtime's wording of a limit or an API error says about trying again."""

import re
from typing import Literal

from rescue.journal.model import CAUSE_WORDS, Call, Cause

# Trouble that has nothing to do with the request, so that the same request may succeed later.
Trouble = Literal["", "usage_limit", "spend_limit", "throttling", "outage", "login"]

Limit = Literal["", "throttling", "5-hour", "weekly", "spend", "usage"]
_PERIODS: dict[Limit, re.Pattern[str]] = {
    "weekly": re.compile(r"(?i)\bweekly|7-day"),
    "5-hour": re.compile(r"(?i)5-hour|session limit"),
}
_LIMIT_WORDS: dict[Limit, str] = {
    "throttling": "throttled by the server",
    "5-hour": "stopped by a usage limit (5-hour)",
    "weekly": "stopped by a usage limit (weekly)",
    "spend": "stopped by a spend limit",
}

_SIGNS: dict[Trouble, re.Pattern[str]] = {
    # Server is temporarily limiting requests (not your usage limit); API Error: Request rejected (429)
    "throttling": re.compile(r"(?i)not your usage limit|API Error:? (?:Request rejected )?\(?429\b|rate limit"),
    # You've hit your monthly spend limit; Credit balance is too low
    "spend_limit": re.compile(r"(?i)spend(?:ing)? (?:limit|cap)|credit balance|monthly (?:usage )?limit"),
    # Invalid API key · Please run /login; API Error: 401
    "login": re.compile(
        r"(?i)/login|not logged in|failed to authenticate|invalid api key|oauth token|Error:? \(?40[13]\b"
    ),
    # API Error: 529 Overloaded; Unable to connect to API; Request timed out
    "outage": re.compile(r"(?i)Error:? \(?5\d\d\b|overloaded|connection|unable to connect|timed out|server error"),
}


def trouble_of(cause: Cause, message: str) -> Trouble:
    if cause not in ("usage_limit", "api_error"):
        return ""
    for trouble, sign in _SIGNS.items():
        if sign.search(message):
            return trouble
    return "usage_limit" if cause == "usage_limit" else ""


def will_recur(cause: Cause, message: str) -> bool:
    """Whether the call brought this ending on itself, so that running it unchanged will probably end the same way."""
    if cause == "api_error":
        return not trouble_of(cause, message)
    return cause in ("stall", "no_structured_output")


def limit_of(cause: Cause, message: str) -> Limit:
    """The runtime reports all of these in the same way, and each has another remedy."""
    trouble = trouble_of(cause, message)
    if trouble == "throttling":
        return "throttling"
    if trouble == "spend_limit":
        return "spend"
    if trouble != "usage_limit":
        return ""
    return next((limit for limit, sign in _PERIODS.items() if sign.search(message)), "usage")


def cause_in_words(cause: Cause, message: str) -> str:
    return _LIMIT_WORDS.get(limit_of(cause, message)) or CAUSE_WORDS[cause]


def why_it_is_a_gap(call: Call) -> str:
    return cause_in_words(call.cause, call.standing.ending.message if call.standing else "")
