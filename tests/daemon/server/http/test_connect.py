"""The API by the Connect protocol, as Connect's own client for Python calls it."""

import gzip
import socket
from urllib.parse import urlsplit

import pytest
from connectrpc.client import ConnectClientSync
from connectrpc.code import Code
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.protocol import ProtocolType
from google.rpc.error_details_pb2 import ErrorInfo
from support.daemons import scrape
from support.network import mint
from support.over_http import path_of, reason_of

from threadd import v1
from threadd.daemon.server.handlers import METHODS

WAYS = {
    "binary": {"codec": google_protobuf_binary_codec()},
    "json": {"codec": google_protobuf_json_codec(ignore_unknown_fields=False)},
    "grpc-web": {"codec": google_protobuf_binary_codec(), "protocol": ProtocolType.GRPC_WEB},
}
HELLO = b'{"role": "user",  "content": "hello"}'
JSON = {"content-type": "application/json"}


@pytest.fixture(params=WAYS)
def stock(request, daemon, web):
    """Makes a call, with a list of requests if it streams them. The client sends gzip."""
    headers = {name: web.headers[name] for name in ("authorization", "threadd-namespace")}

    def call(name, asked, **options):
        method = METHODS[name]
        if method.client_streaming:
            kind, execute = StreamType.CLIENT_STREAM, client.execute_client_stream
        elif method.server_streaming:
            kind, execute = StreamType.SERVER_STREAM, client.execute_server_stream
        else:
            kind, execute = StreamType.UNARY, client.execute_unary
        info = MethodInfo(
            name=name,
            service_name=method.containing_service.full_name,
            input=getattr(v1, method.input_type.name),
            output=getattr(v1, method.output_type.name),
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=kind,
        )
        return execute(request=asked, method=info, headers=headers, **options)

    with ConnectClientSync(daemon.url, **WAYS[request.param]) as client:
        yield call


def test_a_stock_client_gets_what_a_local_one_does(stock, db):
    turn = v1.Turn(native={"format": "openai-chat", "data": HELLO}, state_delta={"k": '"v"'})
    stock("Append", v1.AppendRequest(thread_id="trip", turns=[turn]))
    [page] = stock("Read", v1.ReadRequest(thread_id="trip"))
    assert (page.turns[0].native.data, page.turns[0].state_delta) == (HELLO, {"k": '"v"'})
    assert [turn.text for turn in db.thread("trip").turns()] == ["hello"]


def test_a_stock_client_streams_both_ways(stock):
    scope = v1.Scope(thread_id="trip")
    pieces = [v1.PutArtifactRequest(scope=scope, data=b"ab"), v1.PutArtifactRequest(data=b"cd")]
    artifact = stock("PutArtifact", iter(pieces)).artifact
    got = stock("GetArtifact", v1.GetArtifactRequest(short_code=artifact.short_code))
    assert b"".join(piece.data for piece in got) == b"abcd"


@pytest.mark.parametrize("method", ["Append", "Read"])
def test_an_error_has_its_reason(stock, method):
    with pytest.raises(ConnectError, match="absent") as raised:
        list(stock(method, getattr(v1, f"{method}Request")(thread_id="absent", **_extra(method))))
    info = ErrorInfo.FromString(raised.value.details[0].message_bytes)
    assert raised.value.code is Code.NOT_FOUND
    assert (info.domain, info.reason) == ("threadd", "THREAD_NOT_FOUND")


def _extra(method):
    return {"turns": [{"role": "user", "parts": [{"text": "hi"}]}]} if method == "Append" else {}


def test_a_deadline_ends_a_stream(stock):
    with pytest.raises(ConnectError) as raised:
        list(stock("Watch", v1.WatchRequest(thread_id="trip"), timeout_ms=50))
    assert raised.value.code is Code.DEADLINE_EXCEEDED


def test_the_plain_routes_report_an_error_as_the_library_does(web):
    by_library = web.attempt("GetState", scope={"threadId": "absent"})
    by_route = web.attempt("ListArtifacts", scope={"threadId": "absent"})
    assert (by_route.status_code, by_route.json()) == (by_library.status_code, by_library.json())
    assert (by_route.status_code, reason_of(by_route)) == (404, "THREAD_NOT_FOUND")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_every_method_needs_a_token(stranger, method):
    headers = {"content-type": "application/connect+json"} if method == "PutArtifact" else JSON
    response = stranger.post(path_of(method), headers=headers, content=b"{}")
    assert b'"UNAUTHENTICATED"' in response.content
    assert response.headers["www-authenticate"] == "Bearer"


def test_a_token_allows_only_what_it_does_over_grpc(daemon, web, namespace):
    with daemon.web(mint(daemon, "read", namespace), namespace) as reader:
        assert reader.call("Get", threadId="trip")["thread"]["id"] == "trip"
        assert reader.attempt("Delete", threadId="trip").status_code == 403
        assert reader.post("/artifacts?scope.threadId=trip", content=b"x").status_code == 403
        assert reader.get("/watch", headers={"threadd-namespace": "other"}).status_code == 403


@pytest.mark.parametrize(
    ("path", "media_type"),
    [
        (path_of("Append"), "application/json"),
        (path_of("Read"), "application/json"),
        (path_of("Read"), "application/connect+proto"),
        (path_of("PutArtifact"), "application/connect+proto"),
        ("/artifacts", "image/png"),
    ],
)
def test_a_stranger_is_refused_before_its_body_is_sent(daemon, path, media_type):
    head = f"POST {path} HTTP/1.1\r\nhost: x\r\ncontent-type: {media_type}\r\ncontent-length: 9"
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), 30) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        answer = b""
        while b"UNAUTHENTICATED" not in answer:
            answer += connection.recv(4096) or pytest.fail(f"it answered {answer}")


@pytest.mark.parametrize("method", ["Get", "Read"])
@pytest.mark.parametrize(
    ("body", "compression", "reason"),
    [
        pytest.param(b" " * 2_000_001, "identity", "LIMIT_EXCEEDED", id="large"),
        pytest.param(gzip.compress(b" " * 2_000_001), "gzip", "LIMIT_EXCEEDED", id="inflates"),
        pytest.param(gzip.compress(b"{}")[:-4], "gzip", "INVALID_INPUT", id="cut"),
        pytest.param(b"{}", "gzip", "INVALID_INPUT", id="not gzip"),
        pytest.param(b"{}", "br", "INVALID_INPUT", id="unknown"),
    ],
)
@pytest.mark.slow
def test_a_bad_body_is_refused(web, method, body, compression, reason):
    headers = JSON | {"content-encoding": compression}
    response = web.post(path_of(method), content=body, headers=headers)
    assert (response.status_code, reason_of(response)) == (400, reason)


def test_calls_are_counted_in_the_metrics(daemon, web):
    key = ("threadd_calls_total", "Lineage", "THREAD_NOT_FOUND")
    before = scrape(daemon).get(key, 0)
    web.attempt("Lineage", threadId="absent")
    assert scrape(daemon)[key] == before + 1


def test_only_a_named_origin_may_call(stranger):
    def preflight(origin):
        asking = {
            "origin": origin,
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization,connect-protocol-version",
        }
        return stranger.options(path_of("Append"), headers=asking)

    allowed = preflight("https://app.example.com")
    assert allowed.headers["access-control-allow-origin"] == "https://app.example.com"
    assert "connect-protocol-version" in allowed.headers["access-control-allow-headers"]
    assert "access-control-allow-origin" not in preflight("https://other.example.com").headers
    refused = stranger.post(path_of("Get"), json={}, headers={"origin": "https://app.example.com"})
    assert "retry-after" in refused.headers["access-control-expose-headers"]
