"""A daemon that runs out of memory says so, and loses nothing."""

import resource
import sys
from contextlib import contextmanager

import psutil
import pytest
from support.clients import refused, said, texts

from threadd.common.limits import MIB
from threadd.testing import Daemon

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses prlimit")]


@contextmanager
def short_of_memory(daemon, spare):
    process = psutil.Process(daemon.pid)
    soft, hard = process.rlimit(resource.RLIMIT_DATA)
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + spare, hard))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_DATA, (soft, hard))


def test_a_turn_that_does_not_fit_is_not_taken_for_damaged(tmp_path):
    text = "long" * 7 * MIB
    with Daemon(tmp_path) as daemon, daemon.connect(timeout=120) as db:
        db.create("chat").enqueue(said(text))
        daemon.restart()
        with daemon.connect(retry_for=0) as once, short_of_memory(daemon, 20 * MIB):
            for call in once.thread("chat").accept, once.thread("chat").inbox:
                with refused("OVERLOADED", "out of memory"):
                    call()
        db.thread("chat").accept()
        assert texts(db.thread("chat").turns()) == [text], "DELIVERED"
