"""Estimates the cost of tokens that were stored without one, for `usage` and the viewer."""

from threadd.apps.costs.prices import Prices
from threadd.apps.costs.tally import Tally, tallies

__all__ = ["Prices", "Tally", "tallies"]
