"""Sums of tokens and cost that keep apart what was recorded, what is estimated, and the unknown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC

from threadd import v1
from threadd.apps.costs import rates
from threadd.apps.costs.prices import Prices

TOKENS = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")
COSTS = ("input_cost", "output_cost", "cache_write_cost", "cache_read_cost")


@dataclass
class Tally:
    # The tokens and recorded costs, by their names in `Usage`.
    usage: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(TOKENS, 0) | dict.fromkeys(COSTS, 0.0)
    )
    # For the tokens that have no recorded cost. None if there are none whose price is known.
    estimated_cost: float | None = None
    # The tokens that have neither a recorded cost nor a known price, by model.
    unknown: Counter[str] = field(default_factory=Counter)

    @property
    def tokens(self) -> int:
        return int(sum(self.usage[name] for name in TOKENS))

    @property
    def recorded_cost(self) -> float:
        return sum(self.usage[name] for name in COSTS)

    @property
    def cost(self) -> float:
        return self.recorded_cost + (self.estimated_cost or 0)

    def add(self, other: "Tally") -> None:
        for name, amount in other.usage.items():
            self.usage[name] += amount
        if other.estimated_cost is not None:
            self.estimated_cost = (self.estimated_cost or 0) + other.estimated_cost
        if other.unknown:
            self.unknown.update(other.unknown)

    def marked(self, amount: str) -> str:
        """`cost`, formatted as `amount`, with `~` if it is estimated and `+?` if it is partial."""
        if self.estimated_cost is not None:
            amount = f"~{amount}"
        elif self.unknown and not self.recorded_cost:
            return "unknown"
        return f"{amount}+?" if self.unknown else amount


def tallies(
    spendings: Sequence[v1.Spending], prices: Prices
) -> Iterator[tuple[v1.Spending, Tally]]:
    """Price the spendings of a Usage that was asked `with_unpriced`."""
    paid_for = {spending.thread_id for spending in spendings if _is_bare_cost(spending)}
    for spending in spendings:
        tally = Tally({name: getattr(spending.usage, name) for name in TOKENS + COSTS})
        if spending.unpriced and spending.thread_id not in paid_for:
            time = spending.time.ToDatetime(UTC)
            if known := prices.rates(spending.model, spending.provider, time):
                tally.estimated_cost = sum(rates.cost(known, each) for each in spending.unpriced)
            else:
                tally.unknown[spending.model] = _unpriced_tokens(spending)
        yield spending, tally


def _is_bare_cost(spending: v1.Spending) -> bool:
    """Whether it has a cost without tokens, as from a tool that only prices a whole session."""
    usage = spending.usage
    if not any(getattr(usage, name) for name in COSTS):
        return False
    return bool(_unpriced_tokens(spending) == _tokens(usage))


def _unpriced_tokens(spending: v1.Spending) -> int:
    return sum(_tokens(each.usage) for each in spending.unpriced)


def _tokens(usage: v1.Usage) -> int:
    return sum(getattr(usage, name) for name in TOKENS)
