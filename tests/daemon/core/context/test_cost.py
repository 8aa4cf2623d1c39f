"""What Context reads is counted, in this process, over a real store."""

import math

import pytest
from support.turns import call, turn

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import Limits
from threadd.daemon.core import write
from threadd.daemon.core.context import offload, writing
from threadd.daemon.core.context.build import Builder
from threadd.daemon.core.turns import history


@pytest.fixture
def rows_read(monkeypatch):
    seen, span_rows = [], history.span_rows

    def counting(*args, **kwargs):
        for seq, row in span_rows(*args, **kwargs):
            seen.append(seq)
            yield seq, row

    monkeypatch.setattr(history, "span_rows", counting)
    return seen


async def create(store, *turns):
    await write.write(store, "default", v1.CreateRequest(id="t"))
    await write.write(store, "default", v1.AppendRequest(thread_id="t", turns=turns))


async def build(store, **budget):
    request = v1.ContextRequest(thread_id="t", format="anthropic", **budget)
    return await Builder(store)("default", request)


def long_history():
    return turn("system", "Rules."), *(turn("user", f"note {n}") for n in range(5000))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("budget", "least", "most"),
    [({"max_turns": 20}, 20, 100), ({"max_tokens": 150}, 20, 100), ({}, 5001, 5100)],
)
async def test_it_reads_the_window_and_not_the_thread(store, rows_read, budget, least, most):
    await create(store, *long_history())
    reply = await build(store, **budget)
    assert "note 4999" in reply.request
    assert least <= len(rows_read) <= most


async def test_it_jumps_over_what_a_summary_replaces(store, rows_read):
    await create(
        store, *long_history(), turn("user", "So far.", replaces=v1.Range(first=3, last=4990))
    )
    reply = await build(store)
    assert reply.request.count("note") == 12
    assert len(rows_read) <= 100


@pytest.mark.parametrize("text", ["x" * 1000, "\x01" * 30])
async def test_a_reply_past_the_limit_is_refused_and_a_budget_helps(store, text):
    await create(store, *[turn("user", text)] * 1000)
    store.limits = Limits(max_request_bytes=100_000)
    with pytest.raises(InvalidInput, match=r"max_tokens.*max_request_bytes is 100,000"):
        await build(store)
    assert (await build(store, max_turns=50)).omitted[0].last == 950


@pytest.mark.slow
async def test_a_stable_window_reads_a_few_windows_and_finds_its_summary(store, rows_read):
    summary = turn("user", "So far.", replaces=v1.Range(first=2, last=2))
    await create(store, turn("system", "Rules."), turn("user", "old"), summary, *long_history()[1:])
    reply = await build(store, max_turns=20, stable=True)
    assert "So far." in reply.request
    assert len(rows_read) <= 200


@pytest.mark.slow
@pytest.mark.parametrize("turns", [[turn("user", "x" * 5_000_000)], [turn("user", "a")] * 6000])
async def test_the_worker_writes_a_large_context_as_the_daemon_would(
    store, builder, monkeypatch, turns
):
    await create(store, *turns, turn("assistant", call("a")))
    asked = v1.ContextRequest(thread_id="t", format="anthropic")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "write", None)
        from_worker = await builder("default", asked)
    monkeypatch.setattr(offload, "THREAD_BYTES", math.inf)
    monkeypatch.setattr(offload, "THREAD_PARTS", math.inf)
    assert await builder("default", asked) == from_worker
    assert [repair.kind for repair in from_worker.repairs] == ["unanswered_call"]
