"""The user's own prices: the table `prices` of config.toml."""

from collections import defaultdict
from datetime import date
from fnmatch import fnmatchcase
from typing import Any

from threadd.apps.costs.rates import KINDS, Rate
from threadd.common import config
from threadd.common.errors import InvalidInput, quoted
from threadd.common.home import Home

_KEYS = (*KINDS, "since", "above")
_HIGHEST_PRICE = 1e12
_EXAMPLE = '[prices."gpt-5.1"]'

# A model's rates, by the day from which they apply.
Schedule = dict[date, list[Rate]]


class Overrides:
    def __init__(self, home: Home) -> None:
        table = config.read(home).get(config.PRICES, {})
        if not isinstance(table, dict):
            raise InvalidInput(f"{home.config}: prices takes a table a model, such as {_EXAMPLE}")
        self._schedules: dict[str, Schedule] = {}
        # The longest pattern is tried first, since it is the most specific.
        for pattern in sorted(table, key=len, reverse=True):
            try:
                self._schedules[pattern.lower()] = _schedule(table[pattern])
            except ValueError as error:
                raise InvalidInput(f"{home.config}: prices of {quoted(pattern)}: {error}") from None

    def rates(self, model: str, day: date) -> list[Rate] | None:
        model = model.lower()
        matching = [model] if model in self._schedules else []
        matching += [pattern for pattern in self._schedules if fnmatchcase(model, pattern)]
        for schedule in map(self._schedules.__getitem__, matching):
            if begun := [since for since in schedule if since <= day]:
                return schedule[max(begun)]
        return None


def _schedule(value: Any) -> Schedule:
    schedule: Schedule = defaultdict(list)
    for entry in value if isinstance(value, list) else [value]:
        since, rate = _entry(entry)
        schedule[since].append(rate)
    for rates in schedule.values():
        rates.sort(key=lambda rate: rate.above)
        if rates[0].above:
            raise ValueError("an entry with `above` needs one without it, with the same `since`")
        if len({rate.above for rate in rates}) < len(rates):
            raise ValueError("two entries have the same `since` and `above`")
    return schedule


def _entry(entry: Any) -> tuple[date, Rate]:
    if not isinstance(entry, dict):
        raise ValueError(f"give a table, such as {_EXAMPLE}, with `input` and `output`")
    for key, value in entry.items():
        if key not in _KEYS and isinstance(value, dict | list):
            raise ValueError(f"a model's name with a dot needs quotes, as in {_EXAMPLE}")
        if key not in _KEYS:
            raise ValueError(f"{quoted(key)} is unknown; give {', '.join(_KEYS)}")
        if key in KINDS and not (type(value) in (int, float) and 0 <= value <= _HIGHEST_PRICE):
            raise ValueError(f"`{key}` must be a number of 0 or more, for a million tokens")
    if not {"input", "output"} <= entry.keys():
        raise ValueError("give both `input` and `output`")
    since, above = entry.get("since", date.min), entry.get("above", 0)
    if type(since) is not date:
        raise ValueError("`since` must be a day without quotes, such as 2026-03-01")
    if type(above) is not int or above < 0:
        raise ValueError("`above` must be a number of tokens")
    return since, Rate.of({kind: float(entry[kind]) for kind in KINDS if kind in entry}, above)
