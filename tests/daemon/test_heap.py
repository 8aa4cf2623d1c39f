"""The memory that the daemon readies for a huge value goes back to the system."""

import platform

import psutil
import pytest
from support.clients import wait_until

import threadd
from threadd.common.limits import MIB
from threadd.testing import Daemon


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_it_is_kept_after_the_call_and_then_given_back(tmp_path):
    def private_bytes():
        memory = psutil.Process(daemon.pid).memory_info()
        return memory.rss - memory.shared

    with Daemon(tmp_path) as daemon, daemon.connect(timeout=120) as db:
        records, before = db.create().records, private_bytes()
        records.put("huge", bytes(30 * MIB))
        assert records.get("huge").value == bytes(30 * MIB)
        assert private_bytes() > before + 100 * MIB
        wait_until(lambda: private_bytes() < before + 30 * MIB)
        for _ in range(2):
            with pytest.raises(threadd.NotFound):
                db.thread("missing", check=False).records.put("huge", bytes(30 * MIB))
        wait_until(lambda: private_bytes() < before + 30 * MIB)
