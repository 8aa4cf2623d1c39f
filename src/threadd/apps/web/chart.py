"""Lays out amounts over time as stacked bars."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

# Any series beyond this many share one further colour.
COLOURS = 5
MOST_BARS = 100


@dataclass
class Unit:
    """The time that one bar stands for."""

    name: str
    longest: timedelta
    pattern: str

    def start(self, moment: datetime) -> datetime:
        hour = moment.replace(minute=0, second=0, microsecond=0)
        day = hour.replace(hour=0)
        return {
            "hour": hour,
            "day": day,
            "week": day - timedelta(day.weekday()),
            "month": day.replace(day=1),
            "year": day.replace(month=1, day=1),
        }[self.name]

    def end(self, start: datetime) -> datetime | None:
        """The start of the next bar, unless the calendar ends first."""
        return self.start(start + self.longest) if start < datetime.max - self.longest else None

    def label(self, start: datetime) -> str:
        return f"{start:{self.pattern}}".removeprefix("0")


UNITS = (
    Unit("hour", timedelta(hours=1), "%d %b, %H:00"),
    Unit("day", timedelta(1), "%d %b"),
    Unit("week", timedelta(7), "%d %b %Y"),
    Unit("month", timedelta(31), "%b %Y"),
    Unit("year", timedelta(366), "%Y"),
)


@dataclass
class Bar:
    label: str
    start: datetime
    end: datetime | None
    # The amounts by colour.
    stack: list[float]


@dataclass
class Chart:
    unit: str
    bars: list[Bar]
    # The amounts at which gridlines are drawn, from 0 to the top.
    rules: list[float]


def draw(
    amounts: Sequence[tuple[datetime, str, float]], series: list[str], span: Sequence[datetime]
) -> Chart:
    """A chart of the amounts, which also covers the moments in `span`."""
    moments = [*span, *(moment for moment, _, _ in amounts)]
    first, last = min(moments), max(moments)
    unit = next((u for u in UNITS if (last - first) / u.longest < MOST_BARS), UNITS[-1])
    colour = {name: min(rank, COLOURS) for rank, name in enumerate(series)}
    sums: defaultdict[datetime, list[float]] = defaultdict(lambda: [0.0] * (COLOURS + 1))
    for moment, name, amount in amounts:
        sums[unit.start(moment)][colour[name]] += amount

    bars = []
    start: datetime | None = unit.start(first)
    while start and start <= last:
        bars.append(Bar(unit.label(start), start, unit.end(start), sums[start]))
        start = bars[-1].end
    return Chart(unit.name, bars, _rules(max(sum(bar.stack) for bar in bars)))


def _rules(highest: float) -> list[float]:
    """Round values for gridlines, which reach `highest` in at most five steps."""
    highest = highest if 1e-9 < highest < math.inf else 1
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(power * n for n in (1, 2, 5, 10, 20) if power * n * 5 >= highest)
    return [step * n for n in range(math.ceil(highest / step) + 1)]
