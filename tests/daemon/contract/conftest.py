"""Every test here runs on every kind of store."""

import pytest


@pytest.fixture
def daemon(shared_daemon_on, store_kind):
    return shared_daemon_on(store_kind)
