"""Waiting in line for a lease."""

from contextlib import closing

import pytest
from support.clients import stand_in_line
from support.languages import ALL_LANGUAGES, environment, in_all_languages, refused
from support.proxy import PATIENCE, Proxy

import threadd
from threadd import v1

LONG = 600_000


@pytest.fixture
def held(chat):
    with chat.lock(holder="first", ttl=600) as lease:
        yield lease


@pytest.fixture
def proxy(daemon, tmp_path):
    with closing(Proxy(tmp_path / "proxy", daemon)) as running:
        yield running


def through(db, *proxies):
    return environment(db) | {"THREADD_ADDR": ",".join(each.address for each in proxies)}


@pytest.fixture
def waiter(driver, proxy, db):
    yield driver.connect(through(db, proxy))
    if not driver.owed:
        driver.close()


def holder(chat):
    with pytest.raises(threadd.Locked) as refusal:
        chat.lock()
    return refusal.value.metadata["holder"]


def confirm(db, line):
    return db.call(v1.RenewRequest(thread_id="chat", lease_token=next(line).lease.token)).lease


def test_all_languages_share_one_line_and_none_polls(drivers, proxy, db, chat, held):
    everyone = {name: drivers(name).connect(through(db, proxy)) for name in ALL_LANGUAGES}
    for name, client in everyone.items():
        client.begin("lock", "chat", text=name, wait_ms=LONG, ttl_ms=LONG)
        proxy.await_waiter()
    held.release()
    for name, client in everyone.items():
        client.finish()
        assert holder(chat) == name
        client.say("chat", text=name)
        client.release()
    counts = {proxy.calls.count(name) for name in ("Lock", "WaitForLease", "Renew")}
    assert counts == {len(everyone)}


@in_all_languages
def test_a_wait_outlasts_the_timeout_of_a_call(waiter, proxy, db, chat, held):
    waiter.connect(through(db, proxy), timeout_ms=1000)
    waiter.begin("lock", "chat", text="patient", wait_ms=LONG)
    assert not proxy.await_waiter().wait(1.2)
    held.release()
    waiter.finish()
    assert holder(chat) == "patient"


@in_all_languages
@pytest.mark.parametrize(
    ("limit", "kind", "message"),
    [
        ({"wait_ms": 500}, "Locked", "first"),
        ({"wait_ms": LONG, "cancel_ms": 500}, "Cancelled", None),
    ],
)
def test_a_waiter_that_gives_up_leaves_the_line(waiter, proxy, held, limit, kind, message):
    with refused(kind, message):
        waiter.lock("chat", **limit)
    proxy.await_idle()


def test_a_deadline_in_go_ends_the_wait_and_is_no_outage(
    drivers, daemon, proxy, db, held, tmp_path
):
    with closing(Proxy(tmp_path / "spare", daemon)) as spare:
        go = drivers("go").connect(through(db, proxy, spare))
        with refused("Locked", "first"):
            go.lock_by_deadline("chat", wait_ms=1500)
        go.info("chat")
        assert spare.calls == []


@in_all_languages
@pytest.mark.parametrize("fails_over", [False, True])
def test_a_waiter_keeps_its_place(waiter, daemon, proxy, db, chat, held, tmp_path, fails_over):
    with closing(Proxy(tmp_path / "spare", daemon)) as spare:
        waiter.connect(through(db, proxy, spare) if fails_over else through(db, proxy))
        waiter.begin("lock", "chat", text="early", wait_ms=LONG)
        proxy.await_waiter()
        late = stand_in_line(db, "chat", "late")
        successor = spare if fails_over else proxy
        spare.stop()
        proxy.stop()
        successor.start()
        successor.await_waiter()
        held.release()
        assert holder(chat) == "early"
        waiter.finish()
        waiter.release()
        assert confirm(db, late).holder == "late"


@in_all_languages
def test_a_lease_that_came_too_late_is_waited_for_again(waiter, proxy, db, chat, held):
    proxy.delivers.clear()
    waiter.begin("lock", "chat", text="slow", wait_ms=LONG)
    proxy.await_waiter()
    second, third = (stand_in_line(db, "chat", name) for name in ("second", "third"))
    held.release()
    lease = confirm(db, second)
    proxy.delivers.set()
    proxy.await_waiter()
    db.call(v1.UnlockRequest(thread_id="chat", lease_token=lease.token))
    assert holder(chat) == "slow"
    waiter.finish()
    waiter.release()
    assert confirm(db, third).holder == "third"


@in_all_languages
def test_deleting_the_thread_ends_the_wait(waiter, proxy, chat, held):
    waiter.begin("lock", "chat", wait_ms=LONG)
    proxy.await_waiter()
    chat.delete(force=True)
    with refused("NotFound"):
        waiter.finish()


def test_a_closing_client_does_not_take_up_its_own_lease(waiter, proxy, chat):
    waiter.lock("chat", ttl_ms=LONG)
    waiter.queue("chat", text="sibling")
    proxy.await_waiter()
    waiter.close()
    proxy.await_idle()
    chat.lock(wait=PATIENCE).release()
    assert "Renew" not in proxy.calls
