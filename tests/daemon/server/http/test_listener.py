"""The HTTP listener's settings, and its life from start to stop."""

import os
import signal
import socket
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from support.cli import Cli
from support.clients import wait_until
from support.daemons import patched, scrape
from support.over_http import ServingHttp, path_of, reason_of, sent_events

import threadd
from threadd.testing import Daemon

IMPATIENT = """
from threadd.daemon.server.http import listener
listener._IDLE_SECONDS = listener._HEAD_SECONDS = 3
"""


def connect(daemon):
    return socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), 60)


def head(web, path, length):
    lines = [f"POST {path} HTTP/1.1", "host: x", f"content-length: {length}"]
    lines += [f"{name}: {web.headers[name]}" for name in ("authorization", "threadd-namespace")]
    return "\r\n".join(
        [*lines, "content-type: application/json", "expect: 100-continue", "", ""]
    ).encode()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--http 0.0.0.0:0", "--http 0.0.0.0:0 is not on loopback, so it needs TLS"),
        ("--cors-origin https://a.example", "needs --http"),
        ("--http localhost:0 --cors-origin a.example", "is no origin"),
        ("--http localhost:0 --cors-origin https://a.example/app", "is no origin"),
        ("--http localhost:0 --cors-origin https://*.example", "is no origin"),
        ("--http localhost:0", "pip install '.[http]'"),
    ],
)
def test_bad_settings_are_refused_before_the_daemon_runs(tmp_path, monkeypatch, flags, complaint):
    monkeypatch.setattr("threadd.daemon.server.lifecycle.run", lambda *_, **__: pytest.fail("ran"))
    if "pip" in complaint:
        monkeypatch.setitem(sys.modules, "connectrpc", None)
    assert complaint in Cli(tmp_path)("serve", *flags.split(), status=2).err


def test_status_shows_the_url(daemon):
    assert f"http     {daemon.url}" in Cli(daemon.home)("status").lines


def test_health_checks_need_no_token(stranger):
    assert [stranger.get(path).status_code for path in ("/livez", "/readyz")] == [200, 200]


def test_a_refusal_is_logged_with_the_callers_address(daemon, stranger):
    stranger.get("/watch")
    wait_until(lambda: "127.0.0.1" in "".join(x for x in daemon.log.splitlines() if "refus" in x))


def test_a_caller_that_hangs_up_ends_its_call_and_stores_nothing(daemon, web):
    def cancelled():
        counts = scrape(daemon)
        return [
            counts.get(("threadd_calls_total", c, "CANCELLED"), 0)
            for c in ("PutArtifact", "WatchAll")
        ]

    wait_until(lambda: not scrape(daemon).get(("threadd_open_streams", "WatchAll")))
    uploads, watches = cancelled()
    with connect(daemon) as connection, web.stream("GET", "/watch"):
        connection.sendall(head(web, "/artifacts?scope.threadId=trip", 10))
        assert b"100 Continue" in connection.recv(4096)
        connection.sendall(b"half")
    wait_until(lambda: cancelled() == [uploads + 1, watches + 1])
    assert web.call("ListArtifacts", scope={"threadId": "trip"}) == [{}]


@pytest.mark.slow
def test_a_port_is_never_shared(daemon):
    place = urlsplit(daemon.url).netloc
    with pytest.raises(threadd.Unavailable, match=f"cannot listen on {place}"):
        Daemon(flags=["--http", place]).__enter__()


@pytest.mark.slow
def test_a_connection_that_finishes_no_request_is_closed_but_not_a_watch(tmp_path):
    with patched(ServingHttp(), tmp_path, IMPATIENT) as daemon, daemon.web() as web:
        web.get("/livez")
        with web.stream("GET", "/watch") as watch:
            with connect(daemon) as silent, connect(daemon) as stalled:
                stalled.sendall(b"GET /livez HTTP/1.1\r\nhost: x\r\n\r\n")
                with stalled.makefile("rb") as reply:
                    assert b"ok\n" in reply
                stalled.sendall(b"GET /li")
                assert (silent.recv(1), stalled.recv(1)) == (b"", b"")
            web.call("Create", id="trip")
            assert any("data" in event for event in sent_events(watch))


@pytest.mark.slow
def test_cors_is_off_by_default():
    with ServingHttp() as daemon, daemon.web() as web:
        response = web.post(path_of("Create"), json={}, headers={"origin": "https://a.example"})
        assert not [name for name in response.headers if name.startswith("access-control")]


@pytest.mark.slow
def test_a_stop_finishes_calls_ends_watches_and_outwaits_a_stalled_caller():
    with (
        ServingHttp() as daemon,
        daemon.web() as web,
        connect(daemon) as late,
        connect(daemon) as stalled,
    ):
        for connection in (late, stalled):
            connection.sendall(head(web, path_of("Create"), 2))
            assert b"100 Continue" in connection.recv(4096)
        with web.stream("GET", "/watch") as watch:
            os.kill(daemon.pid, signal.SIGTERM)
            *_, last = sent_events(watch)
        assert (last["event"], reason_of(last["data"])) == ("failure", "UNAVAILABLE")
        late.sendall(b"{}")
        assert late.recv(4096).startswith(b"HTTP/1.1 200")
        assert daemon.wait() == 0
        assert "ERROR" not in daemon.log


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_damaged_file_never_arrives_whole(tmp_path, size):
    with ServingHttp(home=tmp_path) as daemon, daemon.web() as web:
        stored = web.post("/artifacts?scope.app=a", content=bytes(size)).json()["artifact"]
        [blob] = tmp_path.rglob(f"*{stored['sha256'][-20:]}")
        blob.chmod(0o600)
        blob.write_bytes(bytes(size - 1) + b"x")
        if size == 10:
            assert reason_of(web.get(f"/artifacts/{stored['shortCode']}")) == "DAMAGED"
        else:
            with pytest.raises(httpx.RemoteProtocolError, match="complete message body"):
                web.get(f"/artifacts/{stored['shortCode']}")
