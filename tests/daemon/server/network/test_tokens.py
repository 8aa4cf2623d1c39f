import asyncio
import threading
import time

import grpc
import pytest
from support.cli import Cli
from support.clients import said, texts, wait_until
from support.network import Listening, mint

import threadd
import threadd.aio
from threadd import v1
from threadd.testing import Daemon
from threadd.v1.artifact_pb2_grpc import ArtifactServiceStub

SECRET = "s" * 32


@pytest.fixture
def cli(daemon, namespace):
    return Cli(daemon.home, namespace)


def test_create_use_list_revoke(cli, daemon, namespace):
    made = cli("token", "create", "slack bot", "--access", "write")
    assert f"write access to '{namespace}'" in made.err
    remote = {"THREADD_ADDR": daemon.tcp, "THREADD_TOKEN": made.out}
    cli("new", "--id", "over-tcp", env=remote)
    status = [line.split()[0] for line in cli("status", env=remote).lines[1:]]
    assert status == ["address", "threads", "turns"]
    assert "admin token for all" in cli("token", "ls", env=remote, status=1).err

    (row,) = [row for row in cli("token", "ls").rows if row[0] == "slack bot"]
    assert (row[1], row[3]) == ("write", repr(namespace))
    assert "already" in cli("token", "create", "slack bot", status=1).err

    cli("token", "revoke", "slack bot")
    assert "revoked" in cli("ls", env=remote, status=1).err
    assert "no token is named" in cli("token", "revoke", "slack bot", status=1).err


def test_the_reach_of_a_new_token(cli):
    (some,) = cli("token", "create", "some", "--for", "b", "--for", "a", "--json").objects
    (every,) = cli("token", "create", "every", "--all-namespaces", "--json").objects
    assert (some["token"]["access"], some["token"]["namespaces"]) == ("ACCESS_READ", ["a", "b"])
    assert every["token"]["all_namespaces"]
    assert every["token"] in cli("token", "ls", "--json").objects
    cli("token", "create", "both", "--for", "a", "--all-namespaces", status=2)


def test_status_says_where_it_listens(cli, daemon):
    assert ["listen", daemon.tcp] in [line.split() for line in cli("status").lines]
    assert not daemon.tcp.endswith(":0")


@pytest.mark.slow
def test_a_token_outlives_a_restart_and_its_secret_is_in_no_file(tmp_path):
    with Listening(home=tmp_path) as daemon:
        secret = mint(daemon, "read", name="findable-name")
        daemon.restart()
        daemon.remote(secret).close()
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"findable-name" in stored
    assert secret.encode() not in stored


@pytest.mark.parametrize(
    ("change", "secret", "named"),
    [
        ({"name": ""}, SECRET, "token.name"),
        ({"name": "n" * 2000}, SECRET, "token.name"),
        ({"access": 0}, SECRET, "token.access"),
        ({"access": 4}, SECRET, "token.access"),
        ({"namespaces": []}, SECRET, "either"),
        ({"all_namespaces": True}, SECRET, "either"),
        ({"namespaces": [""]}, SECRET, "empty"),
        ({}, "short", "secret"),
        ({}, SECRET + "\n", "secret"),
    ],
)
def test_a_malformed_token_is_refused(db, change, secret, named):
    token = {"name": "n", "access": "ACCESS_READ", "namespaces": ["a"]} | change
    with pytest.raises(threadd.InvalidInput, match=named):
        db.call(v1.CreateTokenRequest(token=token, secret=secret))


def test_a_retry_makes_one_token_and_does_not_revive_it(db, daemon):
    token = {"name": "once", "access": "ACCESS_READ", "all_namespaces": True}
    request = v1.CreateTokenRequest(request_id="r", token=token, secret=SECRET)
    first = db.call(request)
    with pytest.raises(threadd.Conflict, match="secret"):
        db.call(v1.CreateTokenRequest(token=token | {"name": "twin"}, secret=SECRET))
    db.call(v1.RevokeTokenRequest(name="once"))
    assert db.call(request) == first, "ONCE"
    with pytest.raises(threadd.Unauthenticated):
        daemon.remote(SECRET)


def test_the_socket_ignores_tokens(daemon):
    with daemon.connect(token="stale") as db:
        assert db.stats().pid == daemon.pid


def test_revoking_ends_the_tokens_watches_and_no_others(daemon, db, namespace):
    chat = db.create("chat")
    with (
        daemon.remote(mint(daemon, "read", name="leaving"), namespace) as leaving,
        daemon.remote(mint(daemon, "read"), namespace) as staying,
    ):
        ended = [leaving.watch(), leaving.thread("chat").watch()]
        going = staying.watch()
        db.call(v1.RevokeTokenRequest(name="leaving"))
        chat.append(said("afterwards"))
        for watch in ended:
            with pytest.raises(threadd.Unauthenticated):
                next(watch)
        assert texts(next(going).turns) == ["afterwards"]


def test_revoking_ends_a_read_that_waits_for_its_reader(daemon, db, namespace):
    chat = db.create("chat")
    chat.append(*(said("x" * 500_000) for _ in range(40)))
    with daemon.remote(mint(daemon, "read", name="slow"), namespace) as slow:
        turns = slow.thread("chat").turns()
        db.call(v1.RevokeTokenRequest(name="slow"))
        with pytest.raises(threadd.Unauthenticated):
            turns.all()


def test_revoking_ends_an_upload(daemon, db, namespace):
    secret, done = mint(daemon, "write", name="uploader"), threading.Event()

    def pieces():
        yield v1.PutArtifactRequest(scope={"namespace": True})
        # More than gRPC buffers, so the daemon has begun to read.
        yield from [v1.PutArtifactRequest(data=bytes(2**20))] * 24
        db.call(v1.RevokeTokenRequest(name="uploader"))
        done.wait()

    headers = [("authorization", f"Bearer {secret}"), ("threadd-namespace", namespace)]
    with grpc.insecure_channel(daemon.tcp, [("grpc.enable_http_proxy", 0)]) as channel:
        error = ArtifactServiceStub(channel).PutArtifact.future(pieces(), 60, headers).exception()
        done.set()
    assert error.code() is grpc.StatusCode.UNAUTHENTICATED
    assert db.artifacts().all() == []


def test_a_token_can_revoke_itself(daemon):
    with daemon.remote(mint(daemon, "admin", name="self")) as admin:
        assert admin.call(v1.RevokeTokenRequest(name="self")).existed
        with pytest.raises(threadd.Unauthenticated):
            admin.put_artifact(bytes(8 * 2**20))


async def test_the_async_client_gets_the_same_errors(daemon, namespace):
    secret = mint(daemon, "read", namespace)
    async with threadd.aio.connect(daemon.tcp, token=secret, namespace=namespace) as reader:
        calls = [reader.create(), reader.create(), reader.get_by("k", "v"), reader.create()]
        calls += [reader.put_artifact(bytes(size)) for size in (1, 2**20, 8 * 2**20) * 5]
        errors = [type(error) for error in await asyncio.gather(*calls, return_exceptions=True)]
    assert errors.pop(2) is threadd.NotFound
    assert set(errors) == {threadd.PermissionDenied}


def test_daemons_on_one_database_share_tokens_and_revocations(postgres_server):
    store = ["--store", postgres_server.fresh_database()]
    with Daemon(flags=store) as here, Listening(*store) as there:
        secret = mint(here, "read", name="shared")
        with here.connect() as db, there.remote(secret) as reader:
            watch = reader.watch(timeout=60)
            db.call(v1.RevokeTokenRequest(name="shared"))
            with pytest.raises(threadd.Unauthenticated):
                reader.stats()
            with pytest.raises(threadd.Unauthenticated):
                next(watch)


def test_revoking_or_expiry_stops_a_draft_on_any_daemon(postgres_server):
    def may_publish(db):
        try:
            db.call(v1.PublishRequest(thread_id="chat", draft_id="d", deltas=[{"text": "a"}]))
        except threadd.Unauthenticated:
            return False
        return True

    store = ["--store", postgres_server.fresh_database()]
    with Listening(*store) as here, Listening(*store) as there, here.connect() as db:
        db.create("chat")
        secret = mint(here, "write", name="shared")
        with here.remote(secret) as near, there.remote(secret) as far:
            visit = near.mint_token(thread_id="chat", access="write", ttl=3)
            with there.remote(visit.secret) as visitor:
                assert may_publish(visitor)
                time.sleep(3)
                assert not may_publish(visitor)
            assert may_publish(near)
            assert may_publish(far)
            db.call(v1.RevokeTokenRequest(name="shared"))
            assert not may_publish(near)
            wait_until(lambda: not may_publish(far))
