"""Fixtures that run a test on each kind of store."""

import pytest

from threadd.testing import Daemon

DURABLE_STORES = ["lmdb"]
STORES = ["memory", *DURABLE_STORES]


@pytest.fixture(scope="session", params=STORES)
def store_kind(request):
    return request.param


@pytest.fixture(scope="session")
def daemon_on(request, tmp_path_factory):
    """Makes a daemon, yet to be started, with an empty store of some kind."""

    def make(kind, *flags):
        home = tmp_path_factory.mktemp(kind)
        return Daemon(home, ["--store", kind, *flags])

    return make


@pytest.fixture(scope="session")
def daemon_on_each_store(daemon_on, store_kind):
    with daemon_on(store_kind) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.fixture(params=DURABLE_STORES)
def durable_daemon(request, daemon_on):
    """A daemon for one test to kill, on each store that outlives that."""
    with daemon_on(request.param) as running:
        yield running
