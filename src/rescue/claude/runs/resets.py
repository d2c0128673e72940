"""Read from the message of a usage limit when that limit resets."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from rescue.support.patterns import regex

_RESET = regex(
    r"resets (?:at )?"
    r"(?:(?P<weekday>Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? (?:at )?)?"  # Mon
    r"(?:(?P<month>[A-Z][a-z]{2})[a-z]* (?P<day>\d{1,2}),? (?:(?P<year>\d{4}),? )?(?:at )?)?"  # Jan 2, 2027,
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m|[AP]M)"  # 7:52am
    r"(?: \((?P<zone>[\w/+-]+)\))?"  # (Asia/Tokyo)
)
# A gateway gives a whole date, or only the day. Its periods are those of UTC.
_RESET_ON_A_DATE = regex(
    r"(?i)reset(?:s|ting)?(?: at| on)?:? (?P<date>\d{4}-\d\d-\d\d)"  # 2027-01-01
    r"(?:(?:T| | at )(?P<time>\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?))?"  # 00:00
)
_RESET_ON_A_DAY = regex(r"resets (?:on )?(?P<month>[A-Z][a-z]{2})[a-z]* (?P<day>\d{1,2})\b(?:, (?P<year>\d{4}))?")
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
# A limit can outlast the minute that it names, and clocks differ. Such a time does not mean tomorrow.
_JUST_PAST = timedelta(minutes=10)


def reset_time(message: str, said_at: float | None) -> float | None:
    """Return the first time after `said_at` that fits "resets 7:52am (UTC)", "resets Sep 23" or the like."""
    try:
        if found := _RESET_ON_A_DATE.search(message):
            reset = datetime.fromisoformat(f"{found['date']} {found['time'] or '00:00'}")
            return reset.replace(tzinfo=reset.tzinfo or UTC).timestamp()
        if said_at and (found := _RESET.search(message)):
            said = datetime.fromtimestamp(said_at, ZoneInfo(found["zone"]) if found["zone"] else None)
            return _next_time_that_fits(found, said.replace(second=0, microsecond=0)).timestamp()
        if said_at and (found := _RESET_ON_A_DAY.search(message)):
            midnight = datetime.fromtimestamp(said_at, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
            return _on_the_day(found, midnight).timestamp()
    except (ValueError, KeyError, OSError):  # no such date or zone
        pass
    return None


def _next_time_that_fits(found: re.Match[str], said: datetime) -> datetime:
    hour = int(found["hour"]) % 12
    if found["half"].lower() == "pm":
        hour += 12
    reset = said.replace(hour=hour, minute=int(found["minute"] or 0))
    if not found["month"]:
        reset -= timedelta(days=1)
        while reset < said - _JUST_PAST or found["weekday"] not in (None, _WEEKDAYS[reset.weekday()]):
            reset += timedelta(days=1)
        return reset
    return _on_the_day(found, reset)


def _on_the_day(found: re.Match[str], today: datetime) -> datetime:
    """Move a time of today to the next day of that name."""
    month = _MONTHS.index(found["month"]) + 1
    day = int(found["day"])
    year = int(found["year"] or today.year)
    if not found["year"] and (month, day) < (today.month, today.day):
        year += 1
    return today.replace(year=year, month=month, day=day)
