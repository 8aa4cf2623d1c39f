"""The price of each kind of token."""

from collections.abc import Sequence
from dataclasses import dataclass

from threadd import v1


@dataclass(frozen=True)
class Rate:
    """Prices for a million tokens. They apply to a whole request whose prompt is over `above`."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    above: int

    @classmethod
    def of(cls, prices: dict[str, float], above: int) -> "Rate":
        """A cached token that has no price of its own costs the same as any other input."""
        input = prices.get("input", 0.0)
        write = prices.get("cache_write", input)
        read, hour = prices.get("cache_read", input), prices.get("cache_write_1h", write)
        return cls(input, prices.get("output", 0.0), read, write, hour, above)


KINDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def cost(rates: Sequence[Rate], request: v1.Unpriced) -> float:
    """`rates` rise in `above`, and the first applies to a request of any size."""
    size, rate = request.prompt_tokens, rates[0]
    for step in rates[1:]:
        if size > step.above:
            rate = step
    usage, hour = request.usage, request.cache_write_1h_tokens
    millionths: float = (
        usage.input_tokens * rate.input
        + usage.output_tokens * rate.output
        + usage.cache_read_tokens * rate.cache_read
        + (usage.cache_write_tokens - hour) * rate.cache_write
        + hour * rate.cache_write_1h
    )
    return millionths / 1e6
