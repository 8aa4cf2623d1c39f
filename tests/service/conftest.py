"""Every test here runs on every kind of store."""

import pytest


@pytest.fixture
def daemon(daemon_on_each_store):
    return daemon_on_each_store
