"""How long the largest form of each call holds up a caller in another namespace."""

import multiprocessing
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import grpc

import threadd
from bench.lab import FULL, Lab, settle
from bench.largest import Largest
from bench.report import Result
from bench.timing import ms, timed
from threadd import v1
from threadd.client.methods import Stubs, method_for, with_request_ids
from threadd.daemon import heap
from threadd.testing import Daemon

_TARGET_SECONDS = 0.1
_SHOWN = 3
_BYTES = "the most bytes"
_PING = "/threadd.v1.StoreService/Ping"


def largest_calls(lab: Lab) -> Iterator[Result]:
    stalls: dict[str, float] = {}
    methods, receiving = set(), 0.0
    unlimited = [(f"grpc.max_{way}_message_length", -1) for way in ("send", "receive")]
    with (
        Daemon(lab.folder()) as daemon,
        grpc.insecure_channel(daemon.address, unlimited) as channel,
        daemon.connect() as db,
        _bystander(daemon) as longest_wait,
    ):
        stubs = Stubs(channel)
        for name, case in Largest(db, lab.corpus, lab.sizes.turns / FULL.turns).cases():
            sent = case if isinstance(case, list) else with_request_ids(case)
            request = sent[0] if isinstance(sent, list) else sent
            methods.add(method_for(request))
            serialized = request.SerializeToString()
            parsing = min(timed(partial(request.FromString, serialized)) for _ in range(3))
            if len(serialized) > heap.HUGE_BYTES:
                longest_wait()
                _send_unread(channel, serialized)
                receiving = max(receiving, longest_wait())
            elif name.endswith(_BYTES) and lab.sizes == FULL:
                time.sleep(heap.KEPT_SECONDS + 2)  # The call must find no memory ready for it.
            longest_wait()
            took = timed(partial(_call, stubs[type(request)], name, sent))
            _finish_background_work(daemon)
            stalls[name] = max(longest_wait() - parsing, stalls.get(name, 0))
            print(f"{name}: took {ms(took)}, held up {ms(stalls[name])}", file=sys.stderr)
    services = {method.containing_service for method in methods}
    if missing := [m.name for service in services for m in service.methods if m not in methods]:
        raise RuntimeError(f"no case sends {', '.join(missing)}")
    by_bytes = {name: stall for name, stall in stalls.items() if name.endswith(_BYTES)}
    others = {name: stall for name, stall in stalls.items() if not name.endswith(_BYTES)}
    yield _result("calls at their largest", others)
    yield _result("calls that move a value of 32 MiB, or 64 MiB in all", by_bytes)
    work = "The slowest append while gRPC takes in a request of up to 64 MiB"
    yield Result(work, ms(receiving), "", "", "", None)


def _send_unread(channel: grpc.Channel, request: bytes) -> None:
    """Pay apart for receiving so many bytes in new memory. They go as a field that Ping lacks."""
    ping: Any = channel.unary_unary(_PING)
    ping(v1.Native(data=request).SerializeToString())


def _result(calls: str, stalls: dict[str, float]) -> Result:
    worst = sorted(stalls, key=stalls.__getitem__, reverse=True)
    over = sum(stall > _TARGET_SECONDS for stall in stalls.values())
    return Result(
        f"The slowest append beside each of {len(stalls)} {calls}",
        ms(stalls[worst[len(worst) // 2]]),
        "the worst: " + "; ".join(f"{ms(stalls[name])} for {name}" for name in worst[:_SHOWN]),
        f"{over} over the target",
        f"each at most {_TARGET_SECONDS * 1e3:.0f} ms",
        not over,
    )


def _call(stub: Any, name: str, sent: Any) -> None:
    try:
        reply = stub(iter(sent) if isinstance(sent, list) else sent)
        if isinstance(sent, v1.WatchRequest | v1.WatchAllRequest):
            for _ in range(2 if sent.cursor else 1):  # The first reply may only open the stream.
                next(reply)
            reply.cancel()
        elif isinstance(reply, v1.BatchResponse):
            if errors := [result.error for result in reply.results if result.HasField("error")]:
                raise RuntimeError(f"{name} failed: {errors[0].message}")
        elif isinstance(reply, Iterator):
            for _ in reply:
                pass
    except grpc.RpcError as error:
        if not name.endswith("refused"):
            raise RuntimeError(f"{name} failed: {error.details()}") from None


def _finish_background_work(daemon: Daemon) -> None:
    with daemon.connect() as db:
        while db.stats().freeing:
            time.sleep(0.2)
    settle(daemon)


@contextmanager
def _bystander(daemon: Daemon) -> Iterator[Any]:
    """A function that gives the longest time that an append took since it was last called."""
    ours, theirs = multiprocessing.Pipe()
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=_keep_appending, args=(daemon.address, theirs))

    def longest_wait() -> float:
        ours.send(None)
        return float(ours.recv())

    process.start()
    try:
        yield longest_wait
    finally:
        process.kill()
        process.join()


def _keep_appending(address: str, asker: Connection) -> None:
    with threadd.connect(address, namespace="bystander") as db:
        thread, longest = db.create(), 0.0
        while True:
            is_asked = asker.poll(0.005)
            longest = max(longest, timed(lambda: thread.append({"role": "user", "content": "hi"})))
            if is_asked:
                asker.recv()
                asker.send(longest)
                longest = 0.0
