"""The span of time that the usage page sums."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from threadd.apps import times
from threadd.apps.web import formatting
from threadd.apps.web.visit import Visit
from threadd.common.errors import InvalidInput

# By the value of `days`: a label, and the start as `threadd usage --since` takes it.
PRESETS = {
    "all": ("All time", ""),
    "365": ("Year", "365d"),
    "30": ("30 days", "30d"),
    "7": ("7 days", "7d"),
    "1": ("Today", "today"),
}


@dataclass
class Period:
    """From `since` up to but not including `before`, in local time. None leaves an end open."""

    since: datetime | None
    before: datetime | None
    # The key in PRESETS, unless the address gives a time.
    preset: str | None

    @classmethod
    def of(cls, visit: Visit) -> Self:
        preset = visit.choice("days", PRESETS)
        since = _moment("since", visit.text("since") or PRESETS[preset][1])
        before = _moment("before", visit.text("before")) or visit.midnight("until", days_later=1)
        if since and before and since >= before:
            raise InvalidInput("the period ends before it begins; give the earlier time first")
        is_custom = any(map(visit.text, ("since", "before", "until")))
        return cls(since, before, None if is_custom else preset)

    @property
    def last(self) -> datetime | None:
        """The last moment that is included."""
        return self.before and self.before - timedelta.resolution

    def part(self, start: datetime, end: datetime | None) -> dict[str, str]:
        """The query parameters for as much of a bar's time as lies in this period."""
        since = max(filter(None, [start, self.since and wall_clock(self.since)]))
        before = min(filter(None, [end, self.before and wall_clock(self.before)]), default=None)
        return {"since": _written(since), "before": _written(before) if before else ""}


def wall_clock(moment: datetime) -> datetime:
    """The local time without its zone, so that a day from any midnight ends at the next."""
    return formatting.local(moment).replace(tzinfo=None)


def _written(moment: datetime) -> str:
    return moment.isoformat().removesuffix("T00:00:00")


def _moment(name: str, text: str) -> datetime | None:
    try:
        return formatting.local(times.moment(text)) if text else None
    except ValueError as error:
        raise InvalidInput(f"{name}: {error}") from None
