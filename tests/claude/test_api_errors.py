"""Whose fault an error is, which limit it names, and when that resets."""

from datetime import UTC, datetime

import pytest

from rescue.claude.runs.resets import reset_time
from tests.support.runs import FakeRun

CAPPED = "You've hit your org's monthly spend limit · ask your admin · your 5-hour limit resets 4:52am (UTC)"
CONSOLE_CAP = "API Error: 400 You have reached your specified API usage limits. You will regain access on 2027-01-01."
ANY_429 = "API Error: Server is temporarily limiting requests (not your usage limit)"
A_429 = {"error": "rate_limit", "apiErrorStatus": 429}
CREDITS = "Fable 5 now uses usage credits · the prompt to confirm went unanswered — nothing was sent"


def quota(kind):
    return {"error": "rate_limit", "quotaLimits": {"rateLimitType": kind, "resetsAt": 4_000_000_000}}


@pytest.mark.parametrize(
    ("message", "fields", "trouble", "limit"),
    [
        (CAPPED, quota("five_hour"), "usage_limit", "5-hour"),
        (CAPPED, {"error": "rate_limit"}, "usage_limit", "5-hour"),
        ("You've hit your spend limit", quota("seven_day"), "usage_limit", "weekly"),
        ("You've hit your monthly spend limit · raise it", {"error": "rate_limit"}, "spend_limit", "spend"),
        ("You're out of usage credits · resets Jan 8, 2027, 4:11pm", quota("overage"), "spend_limit", "spend"),
        (CONSOLE_CAP, {"error": "unknown", "apiErrorStatus": 400}, "spend_limit", "spend"),
        pytest.param(CREDITS, {"error": "billing_error"}, "usage_credits", "credits", id="credits-by-wording"),
        pytest.param("New words", A_429 | {"apiError": "consent_unanswered"}, "usage_credits", "credits", id="by-code"),
        pytest.param(
            f"{ANY_429} · spend limit reached (daily; resets 2027-01-01 00:00 UTC)",
            A_429,
            "usage_limit",
            "usage",
            id="a-gateways-cap",
        ),
        pytest.param("spend limit reached · resets Aug 8 · ask Ann", A_429, "usage_limit", "usage", id="cap-by-day"),
        pytest.param(
            "API Error: 400 Budget has been exceeded! It resets at 2027-01-01T00:00:00Z",
            {"error": "unknown", "apiErrorStatus": 400},
            "usage_limit",
            "usage",
            id="another-gateways-cap",
        ),
        pytest.param(f"{ANY_429} · spend limit reached", A_429, "spend_limit", "spend", id="a-cap-with-no-reset"),
        pytest.param(f"{ANY_429} · spend limit unavailable", A_429, "throttling", "throttling", id="no-cap-was-met"),
        ("API Error: 402 pay up", {"error": "unknown", "apiErrorStatus": 402}, "spend_limit", "spend"),
        ("API Error: The response stopped arriving", {"error": "server_error"}, "outage", ""),
        ("API Error: Your computer went to sleep mid-response", {"error": "unknown"}, "outage", ""),
        ("API Error: getaddrinfo ENOTFOUND api.example.com", {}, "outage", ""),
        ("API Error: API returned an empty or malformed response (HTTP 200)", {"error": "unknown"}, "outage", ""),
        ("Something that no release has said yet", {"error": "unknown"}, "outage", ""),
        ("API Error: 500 prompt is too long to log", {"error": "server_error"}, "outage", ""),
        ("Your sign-in has lapsed", {"error": "authentication_failed"}, "login", ""),
        ("API Error: 400 connection is not a valid block", {"error": "unknown", "apiErrorStatus": 400}, "", ""),
        ("Request too large (max 32MB).", {"error": "invalid_request", "apiErrorStatus": 413}, "", ""),
    ],
)
def test_the_fields_decide_and_an_error_is_the_agents_own_only_when_that_is_known(
    world, message, fields, trouble, limit
):
    run = FakeRun(world, "return agent('a')")
    run.agent("a").bash("ls")._errs(message, **fields)

    (call,) = world.plan(run, "--offline")["calls"]

    assert (call["attempts"][0]["trouble"], call["limit"]) == (trouble, limit)
    assert call["start"] == ("revive" if trouble else "afresh")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("resets Jan 2, 2027, 4am (UTC)", "2027-01-02 04:00"),
        ("resets January 2, 2028 at 4:30pm (UTC)", "2028-01-02 16:30"),
        ("resets Mon 12:00am (UTC)", "2027-01-04 00:00"),
        ("resets Tue 9pm (UTC)", "2026-12-29 21:00"),
        ("resets Tuesday at 9am (UTC)", "2027-01-05 09:00"),
        ("resets Sat, Jan 2, 1 pm (Asia/Tokyo)", "2027-01-02 04:00"),
        pytest.param("(daily; resets 2027-01-01 00:00 UTC)", "2027-01-01 00:00", id="a-whole-date"),
        pytest.param("resets at 2027-01-01T09:00:00+09:00", "2027-01-01 00:00", id="with-an-offset"),
        pytest.param("resets Jan 1 · ask Ann", "2027-01-01 00:00", id="only-a-day"),
    ],
)
def test_resets_with_a_year_or_a_weekday(words, expected):
    tuesday_noon = datetime(2026, 12, 29, 12, tzinfo=UTC).timestamp()
    assert f"{datetime.fromtimestamp(reset_time(words, tuesday_noon), UTC):%Y-%m-%d %H:%M}" == expected
