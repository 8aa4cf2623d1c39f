"""A searcher's port, on which it answers the daemons that are on the roster."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import Message

from threadd import v1
from threadd.common.endpoint import Endpoint, cannot_listen
from threadd.common.errors import Unavailable
from threadd.daemon.core.batch import error_message
from threadd.daemon.search.fleet import wire
from threadd.daemon.search.local import Behind, LocalIndex
from threadd.daemon.storage.roster import Roster, Searcher

if TYPE_CHECKING:
    from threadd.daemon.spans import Tracer

log = logging.getLogger(__name__)

_Context = grpc.aio.ServicerContext[bytes, bytes]

_CALLS = ("Search", "Recall", "Ready", "CatchUp", "Rebuild", "Status")
_DRAIN_SECONDS = 1
_OPTIONS = [
    ("grpc.so_reuseport", 0),
    # The asking daemon has held the request to its limits.
    ("grpc.max_receive_message_length", -1),
    # Pings end the calls of a daemon that has vanished.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.server_handshake_timeout_ms", 10_000),
]


@asynccontextmanager
async def serving(
    answerer: "Answerer", listen: Endpoint, advertise: Endpoint | None
) -> AsyncIterator[Searcher]:
    """The block gets this searcher's entry for the roster."""
    server = grpc.aio.server(options=_OPTIONS)
    # With streamed requests, gRPC hands over a call before it reads one, so the secret comes first.
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        name: grpc.stream_stream_rpc_method_handler(partial(answerer.serve, name))
        for name in _CALLS
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(wire.SERVICE, handlers)])
    key, certificate = _new_identity()
    try:
        port = server.add_secure_port(
            str(listen), grpc.ssl_server_credentials([(key, certificate)])
        )
    except RuntimeError:
        raise cannot_listen(listen) from None
    await server.start()
    told = advertise or listen
    address = str(told._replace(port=told.port or port))
    log.info("answering other daemons' searches at %s", address)
    try:
        yield Searcher(address, certificate)
    finally:
        await server.stop(_DRAIN_SECONDS)


class Answerer:
    def __init__(self, index: LocalIndex, roster: Roster, tracer: "Tracer | None") -> None:
        self._index, self._roster, self._tracer = index, roster, tracer

    async def serve(self, name: str, requests: AsyncIterator[bytes], context: _Context) -> None:
        headers: dict[str, Any] = dict(context.invocation_metadata() or ())
        frames = _Frames(context)
        pulse = asyncio.create_task(frames.pulse())
        try:
            with self._traced(name, headers):
                if not await self._roster.has(wire.digest(headers.get(wire.SECRET, b""))):
                    # A daemon of the fleet gets this too, if the database has just lost the roster.
                    raise Unavailable("it does not find the asking daemon on the roster")
                answer = self._answer(name, headers, await anext(requests, b""))
                async with aclosing(answer):
                    async for frame in answer:
                        await frames.send(frame)
        except Exception as error:
            await frames.send(wire.ERROR + error_message(error).SerializeToString())
            await frames.end()
        else:
            await frames.end()
        finally:
            pulse.cancel()

    def _traced(self, name: str, headers: Mapping[str, Any]) -> AbstractContextManager[object]:
        span_name = f"{wire.SERVICE}/{name}"
        return self._tracer.call(span_name, headers) if self._tracer else nullcontext()

    async def _answer(
        self, name: str, headers: Mapping[str, Any], request: bytes
    ) -> AsyncGenerator[bytes]:
        if name == "Ready":
            await self._index.ready()
        elif name == "CatchUp":
            await self._index.catch_up()
        elif name == "Rebuild":
            await self._index.rebuild(headers[wire.COMPACTION])
            await self._index.catch_up()  # It is to answer while the next searcher rebuilds.
        elif name == "Status":
            yield wire.PAGE + (await self._index.status()).SerializeToString()
        else:
            try:
                async with aclosing(self._pages(name, headers, request)) as pages:
                    async for page in pages:
                        yield wire.PAGE + page.SerializeToString()
            except Behind:
                yield wire.BEHIND

    def _pages(
        self, name: str, headers: Mapping[str, Any], request: bytes
    ) -> AsyncGenerator[Message]:
        namespace, patient = wire.namespace_in(headers), bool(headers[wire.PATIENT])
        if name == "Search":
            return self._index.search(namespace, v1.SearchRequest.FromString(request), patient)
        return self._index.recall(namespace, v1.RecallRequest.FromString(request), patient)


class _Frames:
    """Sends a call's frames one at a time, as gRPC demands."""

    def __init__(self, context: _Context) -> None:
        self._context = context
        self._turn = asyncio.Lock()

    async def send(self, frame: bytes) -> None:
        async with self._turn:
            try:
                await self._context.write(frame)
            except grpc.aio.InternalError:  # The asking daemon has hung up.
                raise asyncio.CancelledError from None

    async def pulse(self) -> None:
        with suppress(grpc.aio.BaseError):
            while True:
                await asyncio.sleep(wire.PULSE_SECONDS)
                await self.send(wire.PULSE)

    async def end(self) -> None:
        """Wait for a frame that is on its way, and let no other follow."""
        await self._turn.acquire()


def _new_identity() -> tuple[bytes, bytes]:
    """A private key and its self-signed certificate, in PEM. They last until the daemon stops."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, wire.SERVER_NAME)])
    # The dates are far apart, so that the daemons' clocks do not matter.
    valid = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *valid)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(wire.SERVER_NAME)]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private, certificate.public_bytes(pem)
