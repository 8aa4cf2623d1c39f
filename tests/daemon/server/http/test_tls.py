"""One certificate serves gRPC and HTTP, and is renewed for both without a restart."""

import ssl
from contextlib import suppress

import httpx
import pytest
import trustme
from support.clients import wait_until
from support.network import mint
from support.over_http import ServingHttp

import threadd

pytestmark = pytest.mark.slow


class Authority:
    """An authority with a certificate for the daemon, and one for its callers."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, authority = folder, trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        for name in ("server", "client"):
            issued = authority.issue_cert("127.0.0.1")
            issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
            issued.private_key_pem.write_to_path(folder / f"{name}.key")

    def install(self, folder, *names):
        for name in names:
            (folder / name).write_bytes((self.folder / name).read_bytes())

    def context(self, caller):
        context = ssl.create_default_context(cafile=self.folder / "ca.pem")
        if caller:
            context.load_cert_chain(caller.folder / "client.pem", caller.folder / "client.key")
        return context


@pytest.fixture
def old(tmp_path):
    return Authority(tmp_path / "old")


@pytest.fixture
def new(tmp_path):
    return Authority(tmp_path / "new")


@pytest.fixture
def daemon(tmp_path, old):
    old.install(tmp_path, "server.pem", "server.key", "ca.pem")
    files = {"--tls-cert": "server.pem", "--tls-key": "server.key", "--tls-client-ca": "ca.pem"}
    with ServingHttp(*(f"{flag}={tmp_path / name}" for flag, name in files.items())) as running:
        yield running


@pytest.fixture
def answers(daemon, monkeypatch):
    """Which transports answer a caller that trusts one authority, and was certified by another."""
    token = mint(daemon, "read")

    def transports(trusted, caller):
        answered = []
        monkeypatch.setenv("THREADD_TLS_CA", str(trusted.folder / "ca.pem"))
        monkeypatch.setenv("THREADD_TLS_CERT", str(caller.folder / "client.pem") if caller else "")
        monkeypatch.setenv("THREADD_TLS_KEY", str(caller.folder / "client.key") if caller else "")
        with suppress(threadd.Unavailable), daemon.remote(token, retry_for=0):
            answered.append("grpc")
        with (
            suppress(httpx.TransportError),
            daemon.web(token, verify=trusted.context(caller)) as web,
        ):
            web.call("Ping")
            answered.append("http")
        return answered

    return transports


def test_callers_need_a_certificate_from_the_named_authority(answers, old, new):
    assert answers(old, old) == ["grpc", "http"]
    assert answers(old, None) == answers(old, new) == []


def test_a_renewal_counts_only_once_it_is_whole(daemon, answers, old, new, tmp_path):
    def logs(line, times):
        wait_until(lambda: daemon.log.count(line) == times)

    whole = (new.folder / "server.pem").read_bytes()
    halves = [b"", whole[:300], whole]  # The last is whole, but its key is still to come.
    with (
        daemon.web(mint(daemon, "read"), verify=old.context(old)) as web,
        web.stream("GET", "/watch") as watch,
    ):
        for count, content in enumerate(halves, 1):
            (tmp_path / "server.pem").write_bytes(content)
            logs("keeping the old certificate", count)
            assert answers(old, old) == ["grpc", "http"]
        new.install(tmp_path, "server.key")
        logs("took up the renewed certificate", 1)
        assert (answers(new, old), answers(old, old)) == (["grpc", "http"], [])
        new.install(tmp_path, "ca.pem")
        logs("took up the renewed certificate", 2)
        assert (answers(new, new), answers(new, old), answers(new, None)) == (
            ["grpc", "http"],
            [],
            [],
        )
        with daemon.connect() as db:
            db.create("still-connected")
        assert any("still-connected" in line for line in watch.iter_lines())
