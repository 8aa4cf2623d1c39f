"""Fixtures that run a test on each kind of store."""

import pytest
from support import postgres

from threadd.testing import Daemon

DURABLE_STORES = ["lmdb", "json", "postgres"]
STORES = ["memory", *DURABLE_STORES]


@pytest.fixture(scope="session", params=STORES)
def store_kind(request):
    return request.param


@pytest.fixture(scope="session")
def postgres_server():
    if postgres.programs() is None:
        pytest.skip("PostgreSQL's server is not installed")
    with postgres.Server() as server:
        yield server


@pytest.fixture(scope="session")
def daemon_on(request, tmp_path_factory):
    """Makes a daemon, yet to be started, with an empty store of some kind."""

    def make(kind, *flags):
        home = tmp_path_factory.mktemp(kind)
        if kind == "json":
            kind = f"json:{home / 'threads'}"
        elif kind == "postgres":
            kind = request.getfixturevalue("postgres_server").fresh_database()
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
