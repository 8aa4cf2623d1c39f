"""Times and durations as people write them, on the command line and in the viewer's addresses."""

import re
from datetime import UTC, date, datetime, time, timedelta

_UNITS = {
    name: timedelta(seconds=seconds)
    for seconds, names in {
        1: "s sec second",
        60: "m min minute",
        3600: "h hr hour",
        86400: "d day",
        7 * 86400: "w week",
        30 * 86400: "mo month",
        365 * 86400: "y year",
    }.items()
    for name in names.split()
}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?) *([a-z]+) *"
# This is the longest time that protobuf's Duration can hold.
_LONGEST = timedelta(days=10_000 * 365)


def duration(argument: str) -> timedelta:
    """Parse a duration such as `90s`, `1h30m` or `2 weeks`."""
    argument = argument.strip().lower()
    if argument == "0":
        return timedelta()
    if re.fullmatch(f"(?:{_AMOUNT})+", argument):
        total = timedelta()
        try:
            for amount, unit in re.findall(_AMOUNT, argument):
                # The plural's s is dropped only from words: `ms` is not minutes.
                total += float(amount) * _UNITS[unit.removesuffix("s") if len(unit) > 2 else unit]
        except (KeyError, OverflowError):
            pass
        else:
            if total <= _LONGEST:
                return total
    raise ValueError(f"{argument!r} is not a length of time such as 90s, 12h, 7d or 2w")


def moment(argument: str) -> datetime:
    """An age such as `7d`, a day by name, or an ISO date or time, local unless it has a zone."""
    word = argument.strip().lower()
    days_back = {"today": 0, "yesterday": 1}
    try:
        if word in days_back:
            found = datetime.combine(date.today() - timedelta(days_back[word]), time())
        elif re.match(r"[0-9]{4}-", word):
            found = datetime.fromisoformat(word.upper())
        else:
            age = timedelta() if word == "now" else duration(word.removesuffix("ago"))
            found = datetime.now(UTC) - age
        return found.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{argument!r} is not a time such as 7d, yesterday, 2026-03-01 or 2026-03-01T09:30"
        ) from None
