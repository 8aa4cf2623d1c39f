import pytest

from threadd.client.pipes import Pipe


@pytest.fixture
def piped(monkeypatch):
    """The requests that this process sends over a pipe."""
    requests, begin = [], Pipe.begin

    def record(pipe, request):
        requests.append(request)
        begin(pipe, request)

    monkeypatch.setattr(Pipe, "begin", record)
    return requests
