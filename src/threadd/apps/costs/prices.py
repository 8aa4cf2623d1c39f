"""Finds a model's rates at some time: the user's own, or else those of genai-prices.

The library's `calc_price` takes a quarter of a millisecond, which is too long to spend on each of
a history's requests. So it is asked only for the model, and `rates.cost` does the sums.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from threadd.apps.costs.overrides import Overrides
from threadd.apps.costs.rates import KINDS, Rate
from threadd.common.home import Home

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# These run a model on the user's own machine, where its vendor's price does not apply.
_LOCAL_PROVIDERS = {"llama.cpp", "lmstudio", "ollama", "vllm"}


class Prices:
    def __init__(self, home: Home) -> None:
        self._overrides = Overrides(home)
        # Keyed by the identity of the library's prices, which last as long as the process.
        self._converted: dict[int, list[Rate]] = {}

    def rates(self, model: str, provider: str, time: datetime) -> list[Rate] | None:
        """The rates at a time in UTC, or None if they are unknown."""
        if own := self._overrides.rates(model, time.date()):
            return own
        if not model or (listed := _listed_model(model, provider.lower())) is None:
            return None
        prices = listed.get_prices(time)
        if id(prices) not in self._converted:
            self._converted[id(prices)] = _rates(prices)
        return self._converted[id(prices)]


@functools.lru_cache(maxsize=1024)
def _listed_model(model: str, provider: str) -> ModelInfo | None:
    import genai_prices  # It is slow to load, and recorded costs need no prices.

    for name, vendor in _spellings(model, provider):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=vendor).model
    return None


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """The names and providers to try. Tools name a gateway, or a vendor that only made the API."""
    if provider in _LOCAL_PROVIDERS:
        return
    if provider:
        yield model, provider
    yield model, None
    vendor, slash, name = model.partition("/")
    if slash and vendor.lower() not in _LOCAL_PROVIDERS:
        yield name, vendor
        yield name, None
    if "anthropic." in model:  # Claude Code reports Bedrock's names as Anthropic's.
        yield model, "aws"


def _rates(prices: ModelPrice) -> list[Rate]:
    from genai_prices.types import TieredPrices

    # For each size of prompt at which something changes, the prices that do.
    changes: dict[int, dict[str, float]] = {0: {}}
    for kind in KINDS:
        price = getattr(prices, f"{kind}_mtok")
        if isinstance(price, TieredPrices):
            changes[0][kind] = float(price.base)
            for tier in price.tiers:
                changes.setdefault(tier.start, {})[kind] = float(tier.price)
        elif price is not None:
            changes[0][kind] = float(price)
    rates, current = [], dict[str, float]()
    for above in sorted(changes):
        current |= changes[above]
        rates.append(Rate.of(current, above))
    return rates
