"""A daemon in service: a full disk, overload, metrics, its log, and systemd."""

import asyncio
import configparser
import logging
import os
import re
import resource
import socket
from contextlib import suppress
from pathlib import Path

import grpc
import pytest
from support.cli import Cli
from support.clients import refused, said, thread_of, wait_until
from support.daemons import scrape
from support.turns import turn

import threadd
import threadd.aio
from threadd import v1
from threadd.daemon.server.logs import RedactingFormatter
from threadd.testing import Daemon
from threadd.v1.artifact_pb2_grpc import ArtifactServiceStub


@pytest.mark.slow
def test_a_full_disk_fails_writes_keeps_reads_and_recovers(own_daemon, tmp_path):
    def limit(size):
        resource.prlimit(own_daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with own_daemon.connect() as db:
        chat, kept = db.create(), []
        db.records.put("ballast", os.urandom(2 << 20))
        limit(3 << 20)
        with refused("DISK_FULL", "disk is full"):
            while True:
                noise = os.urandom(50_000)
                chat.append(turn("user", native={"format": "unknown", "data": noise}))
                kept.append(noise)
        limit(1 << 20)
        for write in (
            lambda: chat.put_artifact(os.urandom(2 << 20)),
            lambda: db.backup(tmp_path / "backup"),
            db.compact,
        ):
            with refused("DISK_FULL"):
                write()
        assert [turn.native for turn in chat.turns()] == kept
        assert db.verify() == []
        assert not os.listdir(tmp_path)

        limit(resource.RLIM_INFINITY)
        assert chat.append(said("there is room")).seqs == [len(kept) + 1]
    assert "Traceback" not in own_daemon.log


@pytest.fixture(scope="module")
def measured():
    with Daemon(flags=["--metrics", "0", "--max-calls", "1"]) as daemon:
        yield daemon


async def test_overload_is_refused_with_an_error_that_clients_retry(measured):
    async with (
        threadd.aio.connect(measured.address, retry_for=0) as impatient,
        threadd.aio.connect(measured.address, retry_for=60) as patient,
        grpc.aio.insecure_channel(measured.address) as channel,
    ):
        endless_upload = ArtifactServiceStub(channel).PutArtifact()
        await endless_upload.write(v1.PutArtifactRequest(scope={"namespace": True}))
        wait_until(lambda: scrape(measured)["threadd_calls_in_hand",])
        with refused("OVERLOADED", "try again") as failed:
            await impatient.create("refused")
        assert isinstance(failed.value, threadd.Unavailable)

        retried = asyncio.create_task(patient.create("retried"))
        await asyncio.to_thread(
            wait_until, lambda: scrape(measured)["threadd_overloaded_total",] > 1
        )
        endless_upload.cancel()
        await retried
        assert [thread.id async for thread in patient.list()] == ["retried"]


def test_metrics_count_calls_by_outcome(measured):
    with measured.connect(namespace="private") as db:
        chat = thread_of(db, "one", id="private")
        chat.append(said("two"))
        with refused("THREAD_NOT_FOUND"):
            db.thread("absent")
        with chat.watch():
            metrics = scrape(measured)
    assert metrics["threadd_calls_total", "Append", "OK"] == 2
    assert metrics["threadd_calls_total", "Get", "THREAD_NOT_FOUND"] == 1
    assert metrics["threadd_call_seconds_count", "Append"] == 2
    assert metrics["threadd_open_streams", "Watch"] == 1
    assert metrics["threadd_changes_total",] >= 3
    assert "private" not in str(metrics)
    wait_until(lambda: scrape(measured)["threadd_open_streams", "Watch"] == 0)

    manual = (Path(__file__).parents[3] / "docs/guides/operations.md").read_text()
    assert set(re.findall(r"`(threadd_\w+)", manual)) == {
        re.sub("_(bucket|count|sum)$", "", name)
        for name, *_ in metrics
        if name.startswith("threadd_") and not name.endswith("_created")
    }


def test_a_taken_metrics_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failed = Cli(tmp_path).piped("serve", "--metrics", port, status=1)
    assert f"cannot serve metrics on 127.0.0.1:{port}" in failed.err


def test_the_log_holds_no_text_and_no_metrics_are_served_unasked(own_daemon):
    secret = "confidential"
    with own_daemon.connect(namespace=secret) as db:
        chat = thread_of(db, secret, id=secret, title=secret, state={secret: secret})
        for call in (
            lambda: db.search(f'"{secret}').all(),
            lambda: chat.append(turn(secret, secret)),
            lambda: chat.append(turn("", native={"format": "anthropic", "data": secret.encode()})),
            lambda: chat.render("{" + secret + "x}"),
            lambda: chat.put_artifact(secret.encode(), name=f"{secret}.png"),
            lambda: db.create(secret),
            chat.delete,
        ):
            with suppress(threadd.Error):
                call()
    own_daemon.stop()
    assert "stopped" in own_daemon.log
    assert secret not in own_daemon.log
    assert "metrics" not in own_daemon.log


def test_an_unforeseen_exception_is_logged_without_its_message():
    text = "confidential"
    try:
        try:
            int(text)
        except ValueError as error:
            raise KeyError(text) from error
    except KeyError as error:
        fields = {"msg": "failed: %s", "args": (error,), "exc_info": (KeyError, error, None)}
    line = RedactingFormatter().format(logging.makeLogRecord(fields))
    assert text not in line
    assert re.search(r"failed: KeyError\n.*int\(text\).*ValueError.*KeyError", line, re.DOTALL)


def test_the_unit_runs_a_daemon_that_says_when_it_is_ready(tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(Path(__file__).parents[3] / "packaging/threadd.service")
    assert unit["Service"]["Type"] == "notify"
    _, *arguments = unit["Service"]["ExecStart"].split()
    cli = Cli(tmp_path / "home")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "notify"))
        systemd.settimeout(60)
        with cli.started(*arguments, env={"NOTIFY_SOCKET": address}) as daemon:
            assert systemd.recv(100) == b"READY=1"
            cli("status")
            daemon.terminate()
            assert daemon.wait() == 0
