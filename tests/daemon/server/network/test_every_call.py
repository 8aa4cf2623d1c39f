"""Walks the descriptors with a stock gRPC client, so that no call can be added unguarded."""

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode
from support.network import METHODS, mint

import threadd
from threadd import v1
from threadd.daemon.server.auth import permissions

# Stated apart from the daemon's table. A call that is in neither set must refuse a read token.
READS = {
    *("Ping", "Stats", "Get", "GetBy", "List", "Search", "Recall", "WatchAll", "Usage"),
    *("GetRecords", "ScanRecords", "GetArtifact", "ListArtifacts", "Lineage", "Tree", "Diff"),
    *("Read", "ReadNew", "Context", "Watch", "GetState", "Render", "Dump", "ReadInbox"),
    *("CountUser", "DumpUser", "ListScopes", "ListNamespaces"),
}
WRITES = {field.message_type.name.removesuffix("Request") for field in v1.Write.DESCRIPTOR.fields}
WRITES = WRITES - {"Erase"} | {"Batch", "Publish", "PutArtifact", "Load", "WaitForLease"}
WRITES |= {"MintToken"}
REFUSALS = (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED)


@pytest.fixture(scope="module")
def outcomes(daemon):
    """The status of each call when it is sent with these headers and an empty request."""

    def status(method, headers):
        path = f"/{method.containing_service.full_name}/{method.name}"
        request = GetMessageClass(method.input_type)().SerializeToString()
        call = channel.stream_stream(path)(iter([request]), metadata=headers, timeout=60)
        try:
            next(call, None)
        except grpc.RpcError as error:
            return error.code()
        call.cancel()
        return StatusCode.OK

    with grpc.insecure_channel(daemon.tcp, [("grpc.enable_http_proxy", 0)]) as channel:
        yield lambda *headers: {name: status(method, headers) for name, method in METHODS.items()}


def bearer(secret):
    return ("authorization", f"Bearer {secret}")


def test_the_table_names_each_call_and_no_other():
    assert permissions.NEEDS.keys() == METHODS.keys()


def test_a_call_that_the_table_lacks_is_refused_to_the_widest_token():
    widest = v1.Token(access="ACCESS_ADMIN", all_namespaces=True)
    with pytest.raises(threadd.PermissionDenied):
        permissions.check_call(widest, "default", "Novelty")


@pytest.mark.parametrize(
    "headers",
    [[], [bearer("")], [bearer("x" * 43)], [("authorization", "Basic YTpi")]],
    ids=["none", "empty", "wrong", "other scheme"],
)
def test_every_call_needs_a_token(outcomes, headers):
    assert outcomes(*headers) == dict.fromkeys(METHODS, StatusCode.UNAUTHENTICATED)


def test_every_call_refuses_a_revoked_token(outcomes, daemon, db):
    secret = mint(daemon, "admin", name="short-lived")
    daemon.remote(secret).close()
    db.call(v1.RevokeTokenRequest(name="short-lived"))
    assert outcomes(bearer(secret)) == dict.fromkeys(METHODS, StatusCode.UNAUTHENTICATED)


@pytest.mark.parametrize("named", [[], [""], ["theirs"], ["Ours"], ["ours%00"], ["theirs", "ours"]])
def test_every_call_refuses_a_token_for_another_namespace(outcomes, daemon, named):
    headers = [bearer(mint(daemon, "admin", "ours")), *(("threadd-namespace", n) for n in named)]
    assert outcomes(*headers) == dict.fromkeys(METHODS, StatusCode.PERMISSION_DENIED)


@pytest.mark.parametrize(
    ("access", "everywhere", "allowed"),
    [
        ("read", False, READS),
        ("read", True, READS),
        ("write", False, READS | WRITES),
        ("write", True, READS | WRITES),
        ("admin", False, READS | WRITES | {"Erase", "Redact"}),
        ("admin", True, set(METHODS)),
    ],
)
def test_a_token_allows_its_calls_and_no_more(
    outcomes, daemon, namespace, access, everywhere, allowed
):
    secret = mint(daemon, access, *([] if everywhere else ["other", namespace]))
    found = outcomes(bearer(secret), ("threadd-namespace", namespace))
    refused = {name: status for name, status in found.items() if status in REFUSALS}
    assert refused == dict.fromkeys(METHODS.keys() - allowed, StatusCode.PERMISSION_DENIED)


@pytest.mark.parametrize("atomic", [False, True])
def test_a_read_token_is_refused_each_write_in_a_batch(daemon, namespace, atomic):
    with daemon.remote(mint(daemon, "read", namespace), namespace) as reader:
        for field in v1.Write.DESCRIPTOR.fields:
            with pytest.raises(threadd.PermissionDenied):
                reader.batch([GetMessageClass(field.message_type)()], atomic=atomic)


def test_a_batch_needs_what_its_writes_need(daemon, db, namespace):
    with daemon.remote(mint(daemon, "write", namespace), namespace) as writer:
        writer.batch([v1.CreateRequest(id="kept", fields={"user": "mia"})])
        with pytest.raises(threadd.PermissionDenied, match="Erase in a Batch needs an admin"):
            writer.batch([v1.CreateRequest(id="more"), v1.EraseRequest(user="mia")])
    assert [info.id for info in db.list()] == ["kept"]


def test_a_read_token_finds_by_metadata_but_does_not_create(daemon, db, namespace):
    db.create("a", metadata={"k": "v"})
    with daemon.remote(mint(daemon, "read", namespace), namespace) as reader:
        assert reader.get_by("k", "v").id == "a"
        with pytest.raises(threadd.PermissionDenied):
            reader.get_by("k", "new", create=True)
    assert [info.id for info in db.list()] == ["a"]
