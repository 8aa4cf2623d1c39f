"""Adding up tokens and cost."""

import math

from threadd import v1
from threadd.common.errors import InvalidInput

TOKENS = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")
COSTS = ("input_cost", "output_cost", "cache_write_cost", "cache_read_cost")
WINDOWS = ("context_window", "max_context_window")

_LARGEST_SUM = 2**64 - 1
_LARGEST_COST = 1e18


def check(usage: v1.Usage, subject: str) -> None:
    for name in COSTS:
        cost = getattr(usage, name)
        if not (math.isfinite(cost) and 0 <= cost <= _LARGEST_COST):
            raise InvalidInput(f"{subject}.{name} is {cost}; give a cost of zero or more")


def add(total: v1.Usage, more: v1.Usage) -> None:
    for field, amount in more.ListFields():
        if field.name in WINDOWS:
            setattr(total, field.name, amount)
        else:
            setattr(total, field.name, min(getattr(total, field.name) + amount, _LARGEST_SUM))


def remove(total: v1.Usage, less: v1.Usage) -> None:
    for name in TOKENS + COSTS:
        setattr(total, name, max(0, getattr(total, name) - getattr(less, name)))
