"""A client with several addresses. Two homes take turns on one LMDB store."""

import os
import signal

import pytest
from support.clients import said, texts, wait_until
from support.network import mint

import threadd
import threadd.aio
from threadd.client.transport import Target
from threadd.testing import Daemon


@pytest.mark.parametrize(
    ("given", "addresses"),
    [
        ("a:1,b:2", ["a:1", "b:2"]),
        (" a:1 , [::1]:2, ", ["a:1", "[::1]:2"]),
        (["a:1", "b:2"], ["a:1", "b:2"]),
        ("unix:/no/a,b/s,c:3,unix:/no/s", ["unix:/no/a,b/s", "c:3", "unix:/no/s"]),
    ],
)
def test_several_addresses(given, addresses):
    assert [target.address for target in Target.find(given, None, None, None)] == addresses


@pytest.mark.parametrize("given", [",", "a:1,b", "a", "https://a:1", ["a:1", ""]])
def test_a_malformed_address(given):
    with pytest.raises(threadd.InvalidInput, match="HOST:PORT"):
        Target.find(given, None, None, None)


def test_connecting_names_each_daemon_that_is_down(tmp_path):
    with pytest.raises(threadd.Unavailable, match=r"first.*second"):
        threadd.connect([f"unix:{tmp_path}/first", f"unix:{tmp_path}/second"])


async def test_connecting_passes_over_a_daemon_that_is_down(daemon, tmp_path):
    addresses = f"unix:{tmp_path}/down,{daemon.tcp}"
    async with threadd.aio.connect(addresses, token=mint(daemon, "read")) as db:
        assert (await db.stats()).version
        assert db.address == db.options["address"] == addresses


def test_calls_leases_watches_and_drafts_carry_on_at_the_next(tmp_path):
    flags = ["--store", f"lmdb:{tmp_path}/store"]
    second = Daemon(tmp_path / "second", flags)
    with (
        Daemon(tmp_path / "first", flags) as first,
        threadd.connect([first.address, second.address], timeout=120, retry_for=120) as db,
    ):
        chat = db.create("chat")
        with chat.lock(ttl=600) as lease, chat.watch() as events, chat.draft() as draft:
            chat.append(said("before"))
            draft.text("Hel")
            assert texts(next(events).turns) == ["before"]
            assert next(events).text == "Hel"
            first.kill()
            with second:
                chat.append(said("after"))
                draft.text("lo")
                seen = [next(events) for _ in range(3)]
                assert [event.kind for event in seen] == ["draft_ended", "appended", "draft_grew"]
                assert (texts(seen[1].turns), seen[2].text) == (["after"], "Hello"), "GAPLESS"
                draft.close()
                lease.release()
                assert not chat.info().is_running


@pytest.mark.slow
def test_a_renewal_that_times_out_leaves_the_daemon_that_hangs(daemon, namespace):

    with Daemon() as hanging:
        addresses = [hanging.address, daemon.address]
        with threadd.connect(addresses, namespace=namespace) as client:
            lease = client.create("chat").lock(ttl=1)
            os.kill(hanging.pid, signal.SIGSTOP)
            wait_until(lambda: lease.lost)
            assert client.stats().pid == daemon.pid
