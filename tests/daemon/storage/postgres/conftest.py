from contextlib import ExitStack

import pytest
from support.postgres_pooler import PgBouncer

from threadd.testing import Daemon


@pytest.fixture(scope="package")
def pooler(postgres_server):
    with PgBouncer(postgres_server, daemons=2) as running:
        yield running


@pytest.fixture(scope="package", params=["direct", "pooled"])
def route(request):
    return request.param


@pytest.fixture(scope="package")
def url(postgres_server, route):
    return postgres_server.fresh_database()


@pytest.fixture(scope="package")
def fleet(request, url, route):
    """Two daemons on one database, which they reach directly or through PgBouncer."""
    flags = ["--store", url] if route == "direct" else request.getfixturevalue("pooler").flags(url)
    with ExitStack() as stack:
        daemons = [stack.enter_context(Daemon(flags=flags)) for _ in range(2)]
        yield daemons
        for daemon in daemons:
            assert "Traceback" not in daemon.log, daemon.log


@pytest.fixture
def here(fleet, namespace):
    with fleet[0].connect(namespace=namespace) as db:
        yield db


@pytest.fixture
def there(fleet, namespace):
    with fleet[1].connect(namespace=namespace) as db:
        yield db
