"""Read from the message of a usage limit when that limit resets."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from rescue.support.patterns import regex

_RESET = regex(
    r"resets (?:at )?"
    r"(?:(?P<weekday>Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? (?:at )?)?"  # Mon
    r"(?:(?P<month>[A-Z][a-z]{2})[a-z]* (?P<day>\d{1,2}),? (?:(?P<year>\d{4}),? )?(?:at )?)?"  # Jan 2, 2027,
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m|[AP]M)"  # 7:52am
    r"(?: \((?P<zone>[\w/+-]+)\))?"  # (Asia/Tokyo)
)
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
# A limit can outlast the minute that it names, and clocks differ. Such a time does not mean tomorrow.
_JUST_PAST = timedelta(minutes=10)


def reset_time(message: str, said_at: float | None) -> float | None:
    """The first time after `said_at` that fits "resets 7:52am (UTC)" or "resets Sep 23, 1 pm (Asia/Tokyo)"."""
    found = _RESET.search(message)
    if not found or not said_at:
        return None
    try:
        said = datetime.fromtimestamp(said_at, ZoneInfo(found["zone"]) if found["zone"] else None)
        reset = _next_time_that_fits(found, said.replace(second=0, microsecond=0))
    except (ValueError, KeyError, OSError):  # no such date or zone
        return None
    return reset.timestamp()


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

    month = _MONTHS.index(found["month"]) + 1
    day = int(found["day"])
    year = int(found["year"] or said.year)
    if not found["year"] and (month, day) < (said.month, said.day):
        year += 1
    return reset.replace(year=year, month=month, day=day)
