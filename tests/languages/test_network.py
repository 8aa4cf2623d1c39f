"""Tokens and TLS, on loopback."""

import pytest
import trustme
from support.languages import by_grpc, refused
from support.network import Listening, mint

from threadd import v1

pytestmark = by_grpc


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    directory, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca")
    trustme.CA().cert_pem.write_to_path(directory / "other-ca")
    for name in ("server", "client"):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(directory / name)
        issued.private_key_pem.write_to_path(directory / f"{name}.key")
    return directory


@pytest.fixture(scope="module")
def plain():
    with Listening() as running:
        yield running


@pytest.fixture(scope="module")
def secure(pem):
    flags = ["--tls-cert", pem / "server", "--tls-key", pem / "server.key"]
    with Listening(*flags, "--tls-client-ca", pem / "ca") as running:
        yield running


@pytest.fixture
def env(secure, pem):
    """All that the secure daemon asks of a caller."""
    return {
        "THREADD_ADDR": secure.tcp,
        "THREADD_TOKEN": mint(secure, "write"),
        "THREADD_TLS_CA": pem / "ca",
        "THREADD_TLS_CERT": pem / "client",
        "THREADD_TLS_KEY": pem / "client.key",
    }


def test_a_token_allows_what_it_was_made_for(driver, plain, namespace):
    env = {"THREADD_ADDR": plain.tcp, "THREADD_NAMESPACE": namespace}
    for token in ("", "wrong"):
        with refused("Unauthenticated"):
            driver.connect(env | {"THREADD_TOKEN": token})
    driver.connect(env | {"THREADD_TOKEN": mint(plain, "read", namespace) + "\r\n"})
    assert driver.list() == []
    with refused("PermissionDenied"):
        driver.create()


def test_revoking_the_token_ends_a_watch(driver, plain, namespace):
    driver.connect(
        {"THREADD_ADDR": plain.tcp, "THREADD_TOKEN": mint(plain, "read", name=namespace)}
    )
    driver.watch()
    with plain.connect() as db:
        db.call(v1.RevokeTokenRequest(name=namespace))
    with refused("Unauthenticated"):
        driver.next()


def test_tls_with_a_client_certificate(driver, env):
    thread = driver.connect(env).create()
    assert driver.say(thread, text="hello")["seqs"] == ["1"]


def test_files_as_windows_saves_them(driver, env, tmp_path):
    for name in ("THREADD_TLS_CA", "THREADD_TLS_CERT", "THREADD_TLS_KEY"):
        (tmp_path / name).write_text(env[name].read_text(), "utf-8-sig", newline="\r\n")
        env[name] = tmp_path / name
    assert driver.connect(env).create()


def test_the_variable_overrides_the_choice(driver, plain, pem):
    env = {"THREADD_ADDR": plain.tcp, "THREADD_TOKEN": mint(plain, "write")}
    assert driver.connect(env | {"THREADD_TLS_CA": pem / "ca", "THREADD_TLS": "Off"}).create()
    with refused("Unavailable", "with TLS"):
        driver.connect(env | {"THREADD_TLS": "on"})


@pytest.mark.parametrize(
    ("changes", "kind", "complaint"),
    [
        ({"TLS_CA": "other-ca"}, "Unavailable", "with TLS.*certificate"),
        ({"TLS_CERT": "", "TLS_KEY": ""}, "Unavailable", "with TLS"),
        ({"TLS_CA": ""}, "Unavailable", "without TLS"),
        ({"TLS_KEY": ""}, "InvalidInput", "go together"),
        ({"TLS_KEY": "server.key"}, "InvalidInput", "THREADD_TLS_KEY"),
        ({"TLS_CA": "absent"}, "InvalidInput", "cannot read THREADD_TLS_CA"),
        ({"TLS_CA": "client.key"}, "InvalidInput", "no certificate"),
        ({"TLS": "ca"}, "InvalidInput", "on or off"),
    ],
)
def test_a_wrong_setting_is_named(driver, env, pem, changes, kind, complaint):
    env |= {f"THREADD_{name}": file and pem / file for name, file in changes.items()}
    with refused(kind, complaint):
        driver.connect(env)


def test_a_certificate_for_another_name_is_refused(driver, env):
    env["THREADD_ADDR"] = env["THREADD_ADDR"].replace("127.0.0.1", "localhost")
    with refused("Unavailable", "with TLS"):
        driver.connect(env)
