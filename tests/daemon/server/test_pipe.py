"""The daemon's end of the pipe, frame by frame."""

import os
import queue
import signal
import socket
import stat
from contextlib import contextmanager
from urllib.parse import unquote

import grpc
import pytest
from support.clients import refused, texts, thread_of, wait_until
from support.daemons import scrape

from threadd import v1
from threadd.common.home import socket_address
from threadd.common.pipe import ANSWER, CALL, LARGEST_REQUEST, SOCKET_NAME, Kind
from threadd.testing import Daemon
from threadd.v1.artifact_pb2_grpc import ArtifactServiceStub

# Too much for a socket's buffer, so a read of it stays open until the caller takes the pages.
LONG = [letter * 600_000 for letter in "abcde"]


@pytest.fixture(scope="module")
def daemon():
    with Daemon(flags=["--metrics", "0"]) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@contextmanager
def connected(daemon):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(unquote(socket_address(daemon.home / SOCKET_NAME).removeprefix("unix:")))
        with connection.makefile("rwb") as pipe:
            yield pipe


def frame(name, request=b"", namespace="default"):
    data = request if isinstance(request, bytes) else request.SerializeToString()
    return CALL.pack(len(name), len(namespace), 0, len(data)) + (name + namespace).encode() + data


def send(pipe, *frames):
    pipe.write(b"".join(frames))
    pipe.flush()


def answer(pipe):
    kind, size = ANSWER.unpack(pipe.read(ANSWER.size))
    data = pipe.read(size)
    assert len(data) == size
    return kind, data


def refusal(pipe):
    kind, data = answer(pipe)
    assert kind == Kind.ERROR
    return v1.Error.FromString(data)


def test_only_its_owner_may_connect(daemon):
    assert not stat.S_IMODE((daemon.home / SOCKET_NAME).stat().st_mode) & 0o077


def test_calls_that_are_sent_ahead_are_answered_in_order(daemon, db, namespace):
    create = frame("Create", v1.CreateRequest(id="a"), namespace)
    with connected(daemon) as pipe:
        send(pipe, create, create, frame("Read", v1.ReadRequest(thread_id="a"), namespace))
        kinds = [answer(pipe)[0] for _ in range(4)]
    assert kinds == [Kind.REPLY, Kind.ERROR, Kind.REPLY, Kind.END]
    assert [info.id for info in db.list()] == ["a"]


@pytest.mark.parametrize(
    ("bad", "reason", "naming"),
    [
        (frame("Novelty"), "UNIMPLEMENTED", "Novelty"),
        (frame(""), "UNIMPLEMENTED", "does not serve"),
        (frame("PutArtifact"), "UNIMPLEMENTED", "PutArtifact"),
        (frame("WatchAll"), "UNIMPLEMENTED", "WatchAll"),
        (frame("Append", b"\xff\xff"), "INVALID_INPUT", "no valid AppendRequest"),
        (frame("Ping", namespace="%ff"), "INVALID_INPUT", "UTF-8"),
        (frame("Ping", namespace="n" * 60_000), "LIMIT_EXCEEDED", "namespace"),
    ],
    ids=["unknown", "unnamed", "upload", "watch", "garbled", "bad namespace", "long namespace"],
)
def test_a_bad_call_is_refused_and_the_next_is_served(daemon, bad, reason, naming):
    with connected(daemon) as pipe:
        send(pipe, bad, frame("Ping"))
        error = refusal(pipe)
        assert (error.reason, naming in error.message) == (reason, True), error
        assert answer(pipe)[0] == Kind.REPLY


def test_an_oversized_frame_is_refused_unread_and_ends_only_its_connection(daemon, db):
    chat = db.create("a")
    with connected(daemon) as pipe:
        send(pipe, CALL.pack(6, 0, 0, LARGEST_REQUEST + 1))
        error = refusal(pipe)
        assert (error.reason, "over gRPC" in error.message) == ("LIMIT_EXCEEDED", True)
        assert pipe.read() == b""
    assert chat.info().id == "a"


def test_a_frame_that_breaks_off_does_nothing_and_holds_up_no_one(daemon, db, namespace):
    whole = frame("Create", v1.CreateRequest(id="a", fields={"title": "T"}), namespace)
    for length in range(1, len(whole)):
        with connected(daemon) as pipe:
            send(pipe, whole[:length])
            with refused("THREAD_NOT_FOUND"):
                db.thread("a")
    assert db.list().all() == []


@pytest.mark.slow
def test_the_request_limit_holds():
    with Daemon(flags=["--max-request-bytes", "2000000"]) as daemon, daemon.connect() as db:
        with refused("LIMIT_EXCEEDED", "max_request_bytes") as failed:
            thread_of(db, "x" * 2_000_000)
        assert failed.value.metadata["limit"] == "max_request_bytes"


def test_a_reader_that_hangs_up_counts_as_cancelled(daemon, db):
    def reads():
        counted = scrape(daemon).items()
        return {key[2]: n for key, n in counted if key[:2] == ("threadd_calls_total", "Read")}

    before = reads()
    thread_of(db, *LONG).turns().close()
    wait_until(lambda: reads() != before)
    assert reads() == before | {"CANCELLED": before.get("CANCELLED", 0) + 1}


@pytest.mark.slow
def test_a_stop_finishes_the_call_in_hand_and_takes_no_other(own_daemon):
    pieces = queue.Queue()
    pieces.put(v1.PutArtifactRequest(scope={"namespace": True}, data=b"start"))
    own_daemon.flags = ["--metrics", "0"]
    own_daemon.restart()
    with (
        own_daemon.connect(retry_for=0) as db,
        connected(own_daemon) as idle,
        grpc.insecure_channel(own_daemon.address) as channel,
    ):
        reading = thread_of(db, *LONG).turns()
        # The upload keeps gRPC draining, which the pipe must not wait for.
        upload = ArtifactServiceStub(channel).PutArtifact.future(iter(pieces.get, None))
        try:
            wait_until(lambda: scrape(own_daemon)["threadd_calls_in_hand",])
            send(idle, frame("Ping"))
            assert answer(idle)[0] == Kind.REPLY
            os.kill(own_daemon.pid, signal.SIGTERM)
            assert idle.read() == b""
            assert not (own_daemon.home / SOCKET_NAME).exists()
        finally:
            pieces.put(None)
        assert upload.code() == grpc.StatusCode.OK
        assert texts(reading) == LONG
    assert own_daemon.wait() == 0
    assert "Traceback" not in own_daemon.log


@pytest.mark.slow
def test_a_reader_that_stalls_does_not_keep_the_daemon_from_stopping(own_daemon):
    with own_daemon.connect(retry_for=0) as db:
        reading = thread_of(db, *LONG).turns()
        own_daemon.stop()
        with refused("UNAVAILABLE", "cannot reach"):
            reading.all()
    assert own_daemon.wait() == 0
    assert "Traceback" not in own_daemon.log


def test_something_else_in_the_pipes_place_is_named(tmp_path):
    (tmp_path / SOCKET_NAME).mkdir()
    with refused("UNAVAILABLE", f"cannot listen on {tmp_path / SOCKET_NAME}"), Daemon(tmp_path):
        pass
