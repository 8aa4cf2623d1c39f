from contextlib import ExitStack

import pytest

from threadd.testing import Daemon


@pytest.fixture(scope="package")
def url(postgres_server):
    return postgres_server.fresh_database()


@pytest.fixture(scope="package")
def fleet(url):
    """Two daemons on one database."""
    with ExitStack() as stack:
        daemons = [stack.enter_context(Daemon(flags=["--store", url])) for _ in range(2)]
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
