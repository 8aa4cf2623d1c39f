"""Readiness fails while the database is down, and liveness does not."""

import os
import signal
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support.clients import wait_until
from support.network import ON_LOOPBACK
from support.postgres import Server
from support.postgres_pooler import PgBouncer

from threadd.testing import Daemon


def is_ok(url):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60).close()
    except urllib.error.HTTPError as error:
        with error:
            assert error.code == 503  # noqa: PT017
        return False
    return True


def is_serving(channel, service):
    reply = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(service=service), 60
    )
    return reply.status == health_pb2.HealthCheckResponse.SERVING


@contextmanager
def crashed(server, pooler):
    server.crash()
    yield
    server.start()


@contextmanager
def frozen(server, pooler):
    processes = [parent := psutil.Process(server.pid), *parent.children()]
    try:
        _signal(processes, signal.SIGSTOP)
        yield
    finally:
        _signal(processes, signal.SIGCONT)


def _signal(processes, how):
    for process in filter(psutil.Process.is_running, processes):
        os.kill(process.pid, how)


@contextmanager
def without_pooler(server, pooler):
    pooler.kill()
    yield
    pooler.start()


@pytest.mark.slow
@pytest.mark.usefixtures("postgres_server")
def test_readiness_follows_the_database_and_liveness_does_not():
    with Server() as server, PgBouncer(server, daemons=1) as pooler, ExitStack() as stack:
        flags = [*pooler.flags(server.fresh_database()), *ON_LOOPBACK, "--http", "127.0.0.1:0"]
        daemon = stack.enter_context(Daemon(flags=flags))
        db = stack.enter_context(daemon.connect())
        stats = db.stats()
        channels = [
            stack.enter_context(grpc.insecure_channel(address))
            for address in (daemon.address, stats.listen)
        ]

        def readiness():
            live = [is_serving(channel, name) for channel in channels for name in ("", "liveness")]
            assert all([*live, is_ok(f"{stats.http}/livez")])
            ready = [is_serving(channel, "readiness") for channel in channels]
            return {*ready, is_ok(f"{stats.http}/readyz")}

        assert readiness() == {True}
        for outage in (crashed, frozen, without_pooler):
            with outage(server, pooler):
                wait_until(lambda: readiness() == {False})
            wait_until(lambda: readiness() == {True})
            db.create()
        assert "Traceback" not in daemon.log, daemon.log
