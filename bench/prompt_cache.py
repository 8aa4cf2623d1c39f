"""The share of a long chat's input that a provider's prompt cache would serve."""

import json
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import threadd
from bench.lab import Lab
from bench.report import Result
from threadd.testing import Daemon

_BUDGETS = (8_000, 32_000)
# The providers cache no shorter prefix.
_LEAST_TOKENS = 1024
_EXTENDING, _FULLNESS = 0.9, 0.6


class _Run(NamedTuple):
    # The share of input tokens that the cache serves, and of requests that extend the last.
    served: float
    extending: float
    # The smallest request, as a share of the budget.
    fullness: float


def served(lab: Lab) -> Iterator[Result]:
    with Daemon(lab.folder()) as daemon, daemon.connect() as db:
        for budget in _BUDGETS:
            stable, plain = _chat(db, lab, budget)
            yield Result(
                f"Input tokens that a prompt cache serves, at a budget of {budget:,}",
                f"{stable.served:.0%} with `stable`; {stable.extending:.0%} of requests extend the"
                f" last; the window is at least {stable.fullness:.0%} full",
                f"without: {plain.served:.0%}; {plain.extending:.0%} extend",
                f"{(1 - stable.served) / (1 - plain.served):.2f}× the uncached share",
                f"{_EXTENDING:.0%} extend; over {_FULLNESS:.0%} full",
                stable.extending >= _EXTENDING and stable.fullness > _FULLNESS,
            )


def _chat(db: threadd.Client, lab: Lab, budget: int) -> list[_Run]:
    """One chat of many conversations, with a request before each reply once it is over budget."""
    chat = db.create()
    chat.append(lab.corpus.originals[0][0])
    messages = lab.corpus.messages()
    while not chat.context(max_tokens=budget).omitted:
        chat.append(*islice(messages, 20))
    requests: dict[bool, list[threadd.Context]] = {True: [], False: []}
    while len(requests[True]) < 2 * lab.sizes.exchanges:
        if (message := next(messages))["role"] == "assistant":
            for stable, made in requests.items():
                made.append(chat.context(max_tokens=budget, stable=stable))
        chat.append(message)
    return [_score(made, budget) for made in requests.values()]


def _score(requests: list[threadd.Context], budget: int) -> _Run:
    """The cache serves the messages that a request shares, from its start, with the one before."""
    sent = [[json.dumps(message) for message in request["messages"]] for request in requests]
    cached = extending = 0.0
    for request, old, new in zip(requests[1:], sent, sent[1:], strict=False):
        shared = [
            a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
        ]
        tokens = request.estimated_tokens * sum(map(len, shared)) / sum(map(len, new))
        cached += tokens if tokens >= _LEAST_TOKENS else 0
        extending += len(shared) == len(old)
    sizes = [request.estimated_tokens for request in requests[1:]]
    return _Run(cached / sum(sizes), extending / len(sizes), min(sizes) / budget)
