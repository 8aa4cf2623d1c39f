import asyncio

import pytest

import threadd
from threadd.integrations._shared import Clients, require


@pytest.fixture
def environment(monkeypatch, daemon, namespace):
    monkeypatch.setenv("THREADD_ADDR", daemon.address)
    monkeypatch.setenv("THREADD_NAMESPACE", namespace)


@pytest.mark.parametrize("module", ["absent_framework", "absent_framework.inner", "json.absent"])
def test_a_missing_framework_names_its_extra(module):
    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[extra\]'"):
        require(module, "extra")


def test_adapters_share_one_client_on_a_loop_which_closes_with_it(environment):
    async def open_many():
        first, *others = await asyncio.gather(*(Clients().aio() for _ in range(5)))
        assert all(other is first for other in others)
        await first.create()
        return first

    first, second = asyncio.run(open_many()), asyncio.run(open_many())
    assert first is not second
    assert len(Clients().sync().list().all()) == 2
    with pytest.raises(threadd.Unavailable, match="closed"):
        asyncio.run(first.stats())


def test_the_environment_is_followed(environment, monkeypatch):
    assert Clients().sync() is Clients().sync()
    monkeypatch.setenv("THREADD_NAMESPACE", "another")
    assert Clients().sync().namespace == "another"


async def test_a_given_client_serves_its_kind_and_lends_its_options(db, adb):
    assert Clients(db).sync() is db
    assert await Clients(adb).aio() is adb
    await (await Clients(db).aio()).create("made")
    assert Clients(adb).sync().thread("made").id == "made"
    assert Clients(adb).sync().options == db.options


def test_what_is_no_client_is_refused():
    with pytest.raises(threadd.InvalidInput, match="client cannot be a str"):
        Clients("sessions.db")
