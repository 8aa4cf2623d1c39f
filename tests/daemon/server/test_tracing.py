"""Calls are spans in their callers' traces. Both sides use the real SDK."""

import asyncio
import re
import socket
import subprocess
import sys

import httpx
import pytest
from opentelemetry import propagate
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.sdk.trace import TracerProvider
from support.collector import Collector
from support.daemons import patched
from support.erased import new_secret
from support.network import ON_LOOPBACK, mint, tcp_address

import threadd
import threadd.aio
from threadd.testing import Daemon

HELLO = {"role": "user", "content": "hello"}
tracer = TracerProvider().get_tracer("test")


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def daemon(collector):
    with Daemon(flags=[*ON_LOOPBACK, "--http", "127.0.0.1:0"], env=collector.env()) as running:
        yield running
        assert "Traceback" not in running.log, running.log


def within(**headers):
    """A span under one that came with these headers."""
    return tracer.start_as_current_span("caller", propagate.extract(headers))


def test_calls_on_the_pipe_and_the_socket_join_the_trace(db, collector):
    parent = f"00-{'ab' * 16}-{'cd' * 8}-01"
    with within(traceparent=parent, tracestate="vendor=a b,other=c") as caller:
        chat = db.thread("t", create=True)
        chat.append(HELLO)
        chat.put_artifact(b"ticket")
        assert list(db.list())
    for call in ("Append", "PutArtifact", "List"):
        span = collector.child_of(caller, call)
        assert span.trace_state == "vendor=a b,other=c"
        assert span.resource["service.name"] == "threadd"
    assert collector.child_of(caller, "Append").attributes == {
        "rpc.system.name": "threadd",
        "rpc.method": "threadd.v1.ThreadService/Append",
        "rpc.response.status_code": "OK",
    }


def test_a_call_over_http_joins_the_trace(daemon, collector):
    [base] = re.findall(r"serving HTTP at (\S+)", daemon.log)
    with within() as caller:
        propagate.inject(headers := {"authorization": f"Bearer {mint(daemon, 'read')}"})
        url = f"{base}/threadd.v1.StoreService/Ping"
        httpx.post(url, json={}, headers=headers, trust_env=False).raise_for_status()
    collector.child_of(caller, "Ping")


@pytest.mark.parametrize("via", ["pipe", "tcp"])
async def test_merged_writes_join_their_own_traces(daemon, collector, namespace, via):
    address = tcp_address(daemon) if via == "tcp" else daemon.address

    async def append(number):
        if number == 5:  # A writer outside any trace must not shift the others'.
            return await chat.append(HELLO)
        with within() as caller:
            if number == 7:
                with pytest.raises(threadd.Conflict):
                    await chat.append(HELLO, expected_head=first_head)
            else:
                await chat.append(HELLO)
        return caller

    token = mint(daemon, "write")
    async with threadd.aio.connect(address, namespace=namespace, token=token) as db:
        chat = await db.thread("t", create=True)
        first_head = (await chat.info()).head
        callers = dict(enumerate(await asyncio.gather(*map(append, range(12)))))
    del callers[5]
    spans = {number: collector.child_of(caller, "Append") for number, caller in callers.items()}
    outcomes = {n: span.attributes["rpc.response.status_code"] for n, span in spans.items()}
    assert outcomes == dict.fromkeys(callers, "OK") | {7: "HEAD_MOVED"}
    del spans[0]  # It went at once, alone.
    for span in spans.values():
        [link] = span.links
        batch = collector.wait_for(lambda one, link=link: one.span_id == link.span_id)
        assert (batch.call, batch.parent_span_id) == ("Batch", b"")


def test_no_span_holds_content(daemon, collector):
    secret = new_secret()
    with daemon.connect(namespace=secret) as db, within() as caller:
        db.thread("t", create=True, user=secret).append({"role": "user", "content": secret})
        with pytest.raises(threadd.NotFound, match=secret):
            db.thread(secret).info()
        with pytest.raises(threadd.InvalidInput, match=secret):
            list(db.search(secret, role=secret))
    refused = collector.child_of(caller, "Search")
    assert refused.attributes["rpc.response.status_code"] == "INVALID_INPUT"
    assert refused.status.code == Status.STATUS_CODE_UNSET
    assert secret.encode() not in collector.received


def test_the_callers_choice_not_to_sample_holds(db, collector):
    with within(traceparent=f"00-{'12' * 16}-{'34' * 8}-00"):
        db.thread("t", create=True)
    with within() as later:
        db.thread("t").info()
    collector.child_of(later, "Get")
    assert not [span for span in collector.spans if span.trace_id == b"\x12" * 16]


def test_a_malformed_trace_does_not_fail_a_call(db):
    create = threadd.v1.Write(create={"id": "t"})
    junk = [{"traceparent": "junk", "tracestate": "="}] * 3
    reply = db.call(threadd.v1.BatchRequest(writes=[create, threadd.v1.Write()], traces=junk))
    assert reply.results[0].create.thread.id == "t"


@pytest.mark.slow
def test_a_fault_is_an_error_without_its_message(collector, tmp_path):
    source = """
from threadd.daemon.core.threads import create
def get(txn, call, request):
    raise ValueError(str(request))
create.get = get
"""
    env = collector.env("grpc") | {
        "OTEL_SERVICE_NAME": "chats",
        "OTEL_BSP_SCHEDULE_DELAY": "999999",
    }
    secret = new_secret()
    with (
        patched(Daemon(env=env), tmp_path, source) as daemon,
        daemon.connect() as db,
        within() as caller,
        pytest.raises(threadd.Error),
    ):
        db.thread(secret).info()
    span = collector.child_of(caller, "Get")  # It was sent as the daemon stopped.
    assert (span.status.code, span.attributes["error.type"]) == (
        Status.STATUS_CODE_ERROR,
        "INTERNAL",
    )
    assert span.resource["service.name"] == "chats"
    assert secret.encode() not in collector.received


def test_a_search_that_is_passed_on_stays_in_the_trace(collector, postgres_server):
    store = ["--store", postgres_server.fresh_database()]
    with (
        Daemon(flags=[*store, "--search-listen", "127.0.0.1:0"], env=collector.env()),
        Daemon(flags=[*store, "--no-index"], env=collector.env()) as plain,
        plain.connect() as db,
        within() as caller,
    ):
        assert not list(db.search("ferry"))
    asked = collector.child_of(caller, "Search")
    answered = collector.wait_for(
        lambda span: span.parent_span_id == asked.span_id and span.call == "Search"
    )
    assert (answered.name, answered.trace_id) == ("threadd.fleet.Searcher/Search", asked.trace_id)


@pytest.mark.slow
def test_a_collector_that_hangs_holds_up_no_call(collector):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
        with Daemon(env=collector.env() | env) as daemon, daemon.connect() as db:
            with silent.accept()[0]:
                db.thread("t", create=True).append(HELLO)
            daemon.kill()


WITHOUT_THE_EXTRA = "import sys; sys.modules['opentelemetry'] = None"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "source", "warning"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, WITHOUT_THE_EXTRA, None),
        ({"OTEL_SDK_DISABLED": "true"}, WITHOUT_THE_EXTRA, None),
        ({"OTEL_TRACES_EXPORTER": "none"}, WITHOUT_THE_EXTRA, None),
        ({}, WITHOUT_THE_EXTRA, "pip install '.[otel]'"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "", "no exporter for 'http/json'"),
    ],
)
def test_a_daemon_that_cannot_or_need_not_trace_serves(collector, tmp_path, env, source, warning):
    with patched(Daemon(env=collector.env() | env), tmp_path, source) as daemon:
        assert warning in daemon.log if warning else "traced" not in daemon.log


@pytest.mark.slow
def test_the_client_does_not_load_opentelemetry(daemon):
    program = f"""
import sys, threadd
with threadd.connect({daemon.address!r}) as db:
    db.thread("t", create=True)
assert "opentelemetry" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
