"""Fixtures that run a test on each kind of store."""

from contextlib import ExitStack

import pytest
from support import postgres, s3

from threadd.testing import Daemon

DURABLE_STORES = ["lmdb", "json", "postgres"]
STORES = ["memory", *DURABLE_STORES]


@pytest.fixture(params=STORES)
def store_kind(request):
    return request.param


@pytest.fixture(scope="session")
def postgres_server():
    if postgres.programs() is None:
        pytest.skip("PostgreSQL's server is not installed")
    with postgres.Server() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    if s3.program() is None:
        pytest.skip("SeaweedFS is not installed")
    with s3.Server() as server:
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
def shared_daemon_on(daemon_on):
    """Gives the session's one daemon on some kind of store, or another for a special use."""
    running = {}
    with ExitStack() as stack:

        def get(kind, use="any"):
            if (kind, use) not in running:
                running[kind, use] = stack.enter_context(daemon_on(kind))
            return running[kind, use]

        yield get
        for daemon in running.values():
            assert "Traceback" not in daemon.log, daemon.log


@pytest.fixture(params=DURABLE_STORES)
def durable_daemon(request, daemon_on):
    """A daemon for one test to kill, on each store that outlives that."""
    with daemon_on(request.param) as running:
        yield running
