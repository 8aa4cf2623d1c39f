import pytest
from support.wal import daemon_without_timer


@pytest.fixture
def logging_daemon(tmp_path):
    with daemon_without_timer(tmp_path) as daemon:
        yield daemon
        assert "Traceback" not in daemon.log, daemon.log
