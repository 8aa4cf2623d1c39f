import pytest
from support.over_http import ServingHttp


@pytest.fixture(scope="package")
def daemon():
    flags = "--store lmdb --cors-origin https://App.example.com/ --metrics 0"
    limits = "--max-request-bytes 2000000 --max-artifact-bytes 3000000"
    with ServingHttp(*flags.split(), *limits.split()) as running:
        yield running
        assert "ERROR" not in running.log, running.log


@pytest.fixture
def web(daemon, namespace):
    """A caller in a namespace of its own, which has the thread `trip`."""
    with daemon.web(namespace=namespace) as client:
        client.call("Create", id="trip")
        yield client


@pytest.fixture
def stranger(daemon):
    with daemon.stranger() as client:
        yield client
