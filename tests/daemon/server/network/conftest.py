import pytest
from support.network import Listening


@pytest.fixture(scope="package")
def daemon():
    with Listening("--store", "lmdb") as running:
        yield running
        assert "Traceback" not in running.log, running.log
