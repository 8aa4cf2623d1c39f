import asyncio
import time
from datetime import timedelta

import pytest
from support.clients import said

import threadd
import threadd.aio
from threadd import v1
from threadd.daemon.core.tokens import Stored
from threadd.daemon.server.auth.authenticator import Grant
from threadd.daemon.server.auth.rate_limits import RateLimits

HOUR = 3600


@pytest.fixture
def limited(daemon, db):
    def connect(calls, period, **options):
        minted = db.mint_token(user="mia", access="write", rate_limit=(calls, period))
        return daemon.remote(minted.secret, db.namespace, **options)

    return connect


def test_a_call_past_the_limit_is_refused_with_the_time_to_wait(db, limited):
    with limited(3, timedelta(hours=3)) as mia, limited(3, 3 * HOUR) as another:
        mia.create(), mia.list().all(), mia.watch().close()
        for call in (mia.create, mia.watch, lambda: mia.user("mia").put_artifact(b"")):
            with pytest.raises(threadd.RateLimited) as refused:
                call()
            assert 0.9 * HOUR < refused.value.retry_after <= HOUR
        another.create()
    assert len(db.list().all()) == 2


def test_each_write_of_a_batch_counts_and_a_refused_batch_costs_nothing(limited):
    with limited(5, HOUR) as mia:
        with pytest.raises(threadd.InvalidInput, match="split it"):
            mia.batch([v1.CreateRequest()] * 6)
        mia.batch([v1.CreateRequest()] * 3)
        with pytest.raises(threadd.RateLimited):
            mia.batch([v1.CreateRequest()] * 3)
        mia.batch([v1.CreateRequest()] * 2)
        with pytest.raises(threadd.RateLimited):
            mia.create()


def test_minting_is_no_way_round_the_makers_limit(daemon, db, namespace):
    token = {"name": namespace, "access": "ACCESS_WRITE", "namespaces": [namespace]}
    token["rate_limit"] = {"calls": 3, "period": {"seconds": HOUR}}
    db.call(v1.CreateTokenRequest(restricted_token=token, secret=namespace))
    with daemon.remote(namespace, namespace) as back_end:
        secret = back_end.mint_token(user="mia", rate_limit=(100, 1)).secret
    with daemon.remote(secret, namespace) as mia:
        mia.list().all(), mia.list().all()
        with pytest.raises(threadd.RateLimited):
            mia.list().all()


def test_the_client_waits_as_long_as_it_is_told(limited, monkeypatch):
    pauses = []
    monkeypatch.setattr(
        "threadd.client.sync.runtime.sleep", lambda s: (pauses.append(s), time.sleep(s))
    )
    with limited(1, 0.3) as mia:
        for _ in range(3):
            mia.create()
    assert len(pauses) <= 2, "each wait was long enough for the next attempt"


async def test_concurrent_writes_all_arrive_in_the_end(daemon, db, namespace):
    chat = db.create("chat", user="mia")
    secret = db.mint_token(user="mia", access="write", rate_limit=(5, 0.1)).secret
    async with threadd.aio.connect(daemon.tcp, token=secret, namespace=namespace) as mia:
        thread = await mia.thread("chat")
        await asyncio.gather(*(thread.append(said(str(n))) for n in range(20)))
    assert sorted(int(turn.text) for turn in chat.turns()) == list(range(20))


@pytest.mark.slow
def test_a_draft_holds_its_fragments_back_and_loses_none(db, limited):
    watch, text = db.create("chat", user="mia").watch(timeout=60), ""
    with limited(2, 0.5) as mia, mia.thread("chat").draft() as draft:
        for digit in "0123456789":
            draft.text(digit)
        while len(text) < 10:
            text += "".join(delta.text for delta in next(watch).proto.draft_grew.deltas)
    assert text == "0123456789"


def test_full_buckets_are_forgotten():
    limits, token = RateLimits(), v1.Token(rate_limit={"calls": 1, "period": {"nanos": 1}})
    for visit in range(1000):
        limits.spend(Grant(Stored(b"%d" % visit, token), None), 1)
    assert len(limits._full_at) < 10
