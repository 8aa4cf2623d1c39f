"""The listener: its settings, TLS, and what it serves besides the API."""

import socket
import threading

import grpc
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from support.cli import Cli
from support.network import Listening, mint, tcp_address

import threadd
from threadd.client.transport import Target
from threadd.common.endpoint import Endpoint
from threadd.daemon.server.network import Network
from threadd.daemon.server.tls import Tls
from threadd.testing import Daemon


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A directory with an authority, what it signed, and what another signed."""
    directory = tmp_path_factory.mktemp("pem")
    ours, other = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(directory / "ca.pem")
    other.cert_pem.write_to_path(directory / "other-ca.pem")
    for name, authority in {"server": ours, "client": ours, "stranger": other}.items():
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")
        issued.private_key_pem.write_to_path(directory / f"{name}.key")
    key = serialization.load_pem_private_key((directory / "server.key").read_bytes(), None)
    (directory / "locked.key").write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"passphrase"),
        )
    )
    return directory


@pytest.fixture
def channel(daemon):
    with grpc.insecure_channel(daemon.tcp, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--listen 0.0.0.0:0", "needs TLS"),
        ("--listen [::]:0", "needs TLS"),
        ("--listen 7070", "not HOST:PORT"),
        ("--listen :7070", "not HOST:PORT"),
        ("--listen localhost:70000", "not HOST:PORT"),
        ("--tls-by-proxy", "need --listen"),
        ("--listen localhost:0 --tls-cert server.pem", "go together"),
        ("--listen localhost:0 --tls-client-ca ca.pem", "needs --tls-cert"),
        ("--listen localhost:0 --tls-cert absent.pem --tls-key server.key", "does not exist"),
        ("--listen localhost:0 --tls-cert server.key --tls-key server.pem", "no certificate"),
        ("--listen localhost:0 --tls-cert server.pem --tls-key client.key", "not the private key"),
        ("--listen localhost:0 --tls-cert server.pem --tls-key locked.key", "passphrase"),
    ],
)
def test_bad_settings_are_refused_before_the_daemon_runs(
    pem, tmp_path, monkeypatch, flags, complaint
):
    monkeypatch.chdir(pem)
    monkeypatch.setattr(
        "threadd.daemon.server.lifecycle.run", lambda *_, **__: pytest.fail("it ran")
    )
    assert complaint in Cli(tmp_path)("serve", *flags.split(), status=2).err


def test_tls_or_the_word_of_a_proxy_allows_any_host(pem):
    anywhere = Endpoint("0.0.0.0", 7070)
    assert Network(anywhere, tls_by_proxy=True).tls is None
    assert Network(anywhere, tls=Tls(pem / "server.pem", pem / "server.key")).tls.for_grpc()


@pytest.mark.slow
def test_a_port_is_never_shared(daemon):
    with pytest.raises(threadd.Unavailable, match=f"cannot listen on {daemon.tcp}"):
        Daemon(flags=["--listen", daemon.tcp]).__enter__()


def test_tls_set_in_config_toml(pem, tmp_path, monkeypatch):
    # As a Windows editor saves them.
    for name in ("server.pem", "server.key", "ca.pem"):
        text = (pem / name).read_text()
        (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
    (tmp_path / "config.toml").write_text(
        'listen = "127.0.0.1:0"\ntls_cert = "server.pem"\ntls_key = "server.key"\n'
    )
    with Daemon(tmp_path) as daemon:
        address, secret = tcp_address(daemon), mint(daemon, "write")
        with pytest.raises(threadd.Unavailable, match="without TLS"):
            threadd.connect(address, token=secret)
        monkeypatch.setenv("THREADD_TLS_CA", str(pem / "other-ca.pem"))
        trusting = grpc.ssl_channel_credentials((pem / "ca.pem").read_bytes())
        with threadd.Manager(
            address, token=secret, credentials=trusting, cache_dir=tmp_path / "cache"
        ) as chats:
            assert chats.list() == []
        with pytest.raises(threadd.Unavailable, match=r"with TLS.*set THREADD_TLS_CA"):
            threadd.connect(address, token=secret)
        monkeypatch.setenv("THREADD_TLS_CA", str(tmp_path / "ca.pem"))
        with pytest.raises(threadd.Unauthenticated):
            threadd.connect(address)
        with threadd.connect(address, token=secret) as db:
            assert db.create("private").info().id == "private"


def test_a_client_certificate_is_needed_besides_the_token(pem, monkeypatch):
    def show(name):
        monkeypatch.setenv("THREADD_TLS_CERT", str(pem / f"{name}.pem"))
        monkeypatch.setenv("THREADD_TLS_KEY", str(pem / f"{name}.key"))

    tls = ["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key"]
    with Listening(*tls, "--tls-client-ca", pem / "ca.pem") as daemon:
        secret = mint(daemon, "read")
        monkeypatch.setenv("THREADD_TLS_CA", str(pem / "ca.pem"))
        with pytest.raises(threadd.Unavailable):
            daemon.remote(secret)
        show("stranger")
        with pytest.raises(threadd.Unavailable):
            daemon.remote(secret)
        show("client")
        with pytest.raises(threadd.Unauthenticated):
            daemon.remote("")
        daemon.remote(secret).close()


@pytest.mark.parametrize(
    ("address", "env", "secure"),
    [
        ("127.0.0.1:1", {}, False),
        ("LocalHost:1", {}, False),
        ("[::1]:1", {}, False),
        ("threadd.example:1", {}, True),
        ("localhost.example:1", {}, True),
        ("192.0.2.1:1", {}, True),
        ("localhost:1", {"THREADD_TLS_CA": "ca.pem"}, True),
        ("localhost:1", {"THREADD_TLS": "on"}, True),
        ("threadd.example:1", {"THREADD_TLS": "off", "THREADD_TLS_CA": "ca.pem"}, False),
        ("unix:threadd.sock", {"THREADD_TLS": "on"}, False),
    ],
)
def test_when_the_client_chooses_tls(pem, monkeypatch, address, env, secure):
    monkeypatch.chdir(pem)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    (target,) = Target.find(address, None, None, None)
    assert (target.channel_credentials is not None) == secure


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("THREADD_TLS", "maybe", "on or off"),
        ("THREADD_TLS_CA", "absent.pem", "cannot read THREADD_TLS_CA"),
        ("THREADD_TLS_CA", "server.key", "no certificate"),
        ("THREADD_TLS_CERT", "client.pem", "go together"),
    ],
)
def test_the_clients_bad_tls_settings_are_named(daemon, pem, monkeypatch, name, value, complaint):
    monkeypatch.chdir(pem)
    monkeypatch.setenv("THREADD_TLS", "on")
    monkeypatch.setenv(name, value)
    with pytest.raises(threadd.InvalidInput, match=complaint):
        threadd.connect(daemon.tcp)


def test_a_stranger_is_refused_before_its_request_is_read(channel):
    refused = threading.Event()

    def never_sent():
        refused.wait()
        yield b""

    call = channel.stream_unary("/threadd.v1.ThreadService/Append").future(never_sent(), 60)
    code = call.exception().code()
    refused.set()
    assert code is grpc.StatusCode.UNAUTHENTICATED


def test_a_call_without_a_request_is_refused(daemon, channel):
    headers = [("authorization", f"bearer {mint(daemon, 'read')}")]
    call = channel.stream_unary("/threadd.v1.StoreService/Get").future(iter([]), 60, headers)
    assert call.exception().code() is grpc.StatusCode.INVALID_ARGUMENT


def test_health_needs_no_token(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 60)
    assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_reflection_needs_a_token(daemon, channel):
    def services(*headers):
        ask = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        (reply,) = ask(
            iter([reflection_pb2.ServerReflectionRequest(list_services="")]), 60, headers
        )
        return [service.name for service in reply.list_services_response.service]

    with pytest.raises(grpc.RpcError) as caught:
        services()
    assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
    secret = mint(daemon, "read", "any")
    assert "threadd.v1.StoreService" in services(("authorization", f"Bearer {secret}"))


def test_a_browser_at_the_port_disturbs_nothing(daemon):
    with socket.create_connection(Endpoint.parse(daemon.tcp)) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    with daemon.remote(mint(daemon, "read")) as db:
        assert db.stats().version == threadd.__version__
