"""What a bucket does about the habits of other servers than the one that the fleet's tests use."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import s3

from threadd.common.errors import Unavailable
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.storage.bucket import Bucket
from threadd.daemon.storage.placement import BucketUrl

CONTENT = os.urandom(3 * PAGE_BYTES)
ACCESS_KEY = "AKIDTESTONLY"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if "versions" in self.path:
            return self.refuse(*self.server.refusal)
        rest = CONTENT[int(self.headers.get("range", "bytes=0-")[6:-1]) :]
        if not rest:
            return self.refuse(416, "InvalidRange")
        self.reply(200, rest[: self.server.cut_after], len(rest))

    def do_DELETE(self):
        self.server.deleted.append(self.path)
        self.reply(204, b"", 0)

    def refuse(self, status, code):
        body = f"<Error><Code>{code}</Code><Message>for {ACCESS_KEY}</Message></Error>".encode()
        self.reply(status, body, len(body))

    def reply(self, status, body, length):
        self.send_response(status)
        self.send_header("content-length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.deleted, server.cut_after = [], None
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def bucket(server, monkeypatch):
    endpoint = f"http://127.0.0.1:{server.server_port}"
    for name, value in s3.environment(endpoint, ACCESS_KEY, "secret").items():
        monkeypatch.setenv(name, value)
    return Bucket(BucketUrl("chats", "a/b"), "folder")


async def test_a_read_goes_on_where_its_connection_broke(server, bucket):
    server.cut_after = PAGE_BYTES + 10
    assert b"".join([piece async for piece in bucket.read("name")]) == CONTENT
    assert [piece async for piece in bucket.read("name", len(CONTENT))] == []


async def test_a_read_that_gets_nowhere_fails(server, bucket):
    server.cut_after = 10
    with pytest.raises(Unavailable, match="cannot be reached"):
        await anext(bucket.read("name"))


async def test_a_server_without_versions_gets_a_plain_delete(server, bucket):
    server.refusal = 501, "NotImplemented"
    await bucket.erase("name")
    assert server.deleted == ["/chats/a/b/folder/name"]


async def test_versions_that_may_not_be_listed_are_not_just_hidden(server, bucket):
    server.refusal = 403, "AccessDenied"
    with pytest.raises(Unavailable, match=r"refused ListObjectVersions \(AccessDenied\)") as caught:
        await bucket.erase("name")
    assert ACCESS_KEY not in str(caught.value)
    assert not server.deleted
