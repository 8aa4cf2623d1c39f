"""Fixtures for pytest, which loads them wherever threadd is installed."""

import uuid
from collections.abc import Iterator

import pytest

import threadd
from threadd.testing import Daemon


@pytest.fixture(scope="session")
def threadd_daemon() -> Iterator[Daemon]:
    """A throwaway daemon that the whole test session shares."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def threadd_db(threadd_daemon: Daemon) -> Iterator["threadd.Client"]:
    """A blocking client in a namespace that no other test uses."""
    with threadd_daemon.connect(namespace=f"test-{uuid.uuid4().hex}") as db:
        yield db
