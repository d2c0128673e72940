"""What a limit or an API error says about trying again. The runtime's fields decide, and then its wording."""

import re
from typing import Literal

from rescue.journal.model import CANCELLED, CAUSE_WORDS, MODEL_FAMILIES, Call, Cause, Ending

# Trouble that has nothing to do with the request, so that the same request may succeed later.
Trouble = Literal["", "usage_limit", "spend_limit", "throttling", "outage", "login", "usage_credits"]
Limit = Literal["", "throttling", "5-hour", "weekly", "spend", "usage", "credits"]

_TROUBLE_OF_KIND: dict[str, Trouble] = {
    "billing_error": "spend_limit",
    "authentication_failed": "login",
    "server_error": "outage",
}
_TROUBLE_OF_STATUS: dict[int, Trouble] = {401: "login", 402: "spend_limit", 403: "login"}
_TROUBLE_IN_WORDS: list[tuple[Trouble, str]] = [
    # You've hit your monthly spend limit · … · your 5-hour limit resets 4:52am
    ("usage_limit", r"your [\w-]+ limit resets"),
    # Server is temporarily limiting requests (not your usage limit); API Error: Request rejected (429)
    ("throttling", r"not your usage limit|API Error:? (?:Request rejected )?\(?429\b|rate limit"),
    # Credit balance is too low; You have reached your specified API usage limits
    (
        "spend_limit",
        r"spend(?:ing)? (?:limit|cap)|credit balance|usage credits|monthly (?:usage )?limit|API usage limit",
    ),
    # Invalid API key · Please run /login; API Error: 401
    ("login", r"/login|not logged in|failed to authenticate|invalid api key|oauth token|Error:? \(?40[13]\b"),
]
# Fable now uses usage credits · the prompt to confirm went unanswered — nothing was sent · answer it where …
_CREDITS_QUESTION = r"usage credits.{0,10}(?:the prompt to confirm|and needs a one-time consent)"
# spend limit reached (daily; resets 2027-01-01 00:00 UTC), perhaps after the runtime's own words for any 429
_GATEWAYS_CAP = (
    r"\b(?:spend(?:ing)? (?:limit|cap)|budget|(?:daily|weekly|monthly) (?:\w+ )?(?:cap|quota))"
    r" (?:has been |was |is )?(?:reached|exceeded|exhausted)"
)
_REJECTED_KINDS = ("invalid_request", "max_output_tokens", "model_not_found")
_REJECTED_STATUSES = (400, 404, 413, 422)
_REJECTED_IN_WORDS = r"Error:? \(?4(?:00|04|13|22)\b|too (?:long|large)|content filter|usage policy|token maximum"
_OUTAGE_IN_WORDS = r"API Error|overloaded|connect|timed out|server error|stopped arriving|ENOTFOUND|to sleep"
_LIMIT_WORDS: dict[Limit, str] = {
    "throttling": "throttled by the server",
    "5-hour": "stopped by a usage limit (5-hour)",
    "weekly": "stopped by a usage limit (weekly)",
    "spend": "stopped by a spend limit",
    "credits": "stopped at a question about usage credits that went unanswered",
}


def trouble_of(ending: Ending) -> Trouble:
    """Return what stopped the attempt from outside, or "" if it was no limit or API error, or was the request's own
    fault.
    """
    if ending.cause not in ("usage_limit", "api_error"):
        return ""
    error = ending.error
    if error.code == "consent_unanswered" or _says(_CREDITS_QUESTION, ending):
        return "usage_credits"
    if error.quota == "overage":
        return "spend_limit"
    if error.quota:
        return "usage_limit"
    if is_a_gateways_cap(ending.message):
        if ending.resets_at:
            return "usage_limit"
        return "spend_limit"
    if trouble := _TROUBLE_OF_KIND.get(error.kind) or _TROUBLE_OF_STATUS.get(error.status):
        return trouble
    for trouble, words in _TROUBLE_IN_WORDS:
        if _says(words, ending):
            return trouble
    if ending.cause == "usage_limit":
        return "usage_limit"
    if error.kind in _REJECTED_KINDS or error.status in _REJECTED_STATUSES or _says(_REJECTED_IN_WORDS, ending):
        return ""
    if error.kind or _says(_OUTAGE_IN_WORDS, ending):
        return "outage"
    return ""


def is_a_gateways_cap(message: str) -> bool:
    return re.search(_GATEWAYS_CAP, message, re.IGNORECASE) is not None


def _says(words: str, ending: Ending) -> bool:
    return re.search(words, ending.message, re.IGNORECASE) is not None


def will_recur(cause: Cause, trouble: Trouble) -> bool:
    """Return whether the call brought this ending on itself, so that running it unchanged will probably end the same
    way.
    """
    return cause in ("api_error", "stall", "no_structured_output") and not trouble


def limit_of(ending: Ending) -> Limit:
    """Return which limit it met. The runtime reports them all as `rate_limit`, and each has another remedy."""
    trouble = trouble_of(ending)
    if trouble == "throttling":
        return "throttling"
    if trouble == "spend_limit":
        return "spend"
    if trouble == "usage_credits":
        return "credits"
    if trouble != "usage_limit":
        return ""
    if ending.error.quota.startswith("seven_day") or _says(r"\bweekly|7-day", ending):
        return "weekly"
    if ending.error.quota == "five_hour" or _says(r"5-hour|session limit", ending):
        return "5-hour"
    return "usage"


def limited_model(ending: Ending) -> str:
    """Return the family, such as "opus", of a limit that holds for those models alone."""
    if trouble_of(ending) != "usage_limit":
        return ""
    for family in MODEL_FAMILIES:
        if ending.error.quota.endswith(family) or _says(rf"your {family}\b", ending):
            return family
    return ""


def cause_in_words(cause: Cause, limit: Limit) -> str:
    return _LIMIT_WORDS.get(limit) or CAUSE_WORDS[cause]


def why_it_is_a_gap(call: Call) -> str:
    if not call.standing:
        return cause_in_words(call.cause, "")
    if call.standing.ending.message == CANCELLED:
        return "stopped in its session"
    return cause_in_words(call.cause, limit_of(call.standing.ending))
