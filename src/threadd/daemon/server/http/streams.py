"""Streams for callers that have no Connect client: server-sent events, and lines of JSON."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import Error, InvalidInput, Unavailable, quoted
from threadd.daemon.server import faults
from threadd.daemon.server.dispatch import OneRequest
from threadd.daemon.server.handlers import METHODS
from threadd.daemon.server.http import connect, errors, plain
from threadd.daemon.server.http.bodies import Bodies, Encoding, Gzipped
from threadd.daemon.server.http.call import Call

# Proxies end a connection that is silent for a minute or less.
_HEARTBEAT_SECONDS = 15
_RECONNECT_SECONDS = 1
# The second header keeps nginx from holding a stream back.
_UNBUFFERED = {"cache-control": "no-store", "x-accel-buffering": "no"}
_EVENT_STREAM = "text/event-stream"


async def lines(request: Request, call: Call, bodies: Bodies) -> Response:
    """A streaming method, for plain JSON: each page is a line, and so is an error after one."""
    method = connect.PATHS[request.scope["path"]]
    await call.start(method, dict(request.headers))
    body = await _whole_body(request, bodies)
    call.give(OneRequest(await bodies.decode(method, body, Encoding.PLAIN_JSON)))

    async def each_line(page: Message | None) -> AsyncIterator[bytes]:
        try:
            while page is not None:
                yield await bodies.encode(page, Encoding.PLAIN_JSON) + b"\n"
                page = await anext(call, None)
        except Exception as error:
            failure = errors.body(faults.reportable(method.name, error))
            yield jsontext.encoded({"error": failure}) + b"\n"

    first = await anext(call, None)
    return StreamingResponse(each_line(first), 200, _UNBUFFERED, "application/x-ndjson")


async def watch(request: Request, call: Call, bodies: Bodies) -> Response:
    """Watch, or WatchAll if no thread is named, as server-sent events whose ids are cursors."""
    names_thread = {"threadId", "thread_id"} & request.query_params.keys()
    asked = v1.WatchRequest() if names_thread else v1.WatchAllRequest()
    try:
        await call.start(
            METHODS["Watch" if names_thread else "WatchAll"], plain.headers_of(request)
        )
        plain.fill(asked, request)
        asked.cursor = request.headers.get("last-event-id") or asked.cursor
        call.give(OneRequest(asked.SerializeToString()))
        first = await anext(call)
    except Unavailable as error:
        # After any status but 200, an EventSource gives up for good.
        return Response(_failure(error), 200, _UNBUFFERED, _EVENT_STREAM)
    return StreamingResponse(_events(first, call, bodies), 200, _UNBUFFERED, _EVENT_STREAM)


async def _events(page: Any, call: Call, bodies: Bodies) -> AsyncIterator[bytes]:
    yield b"retry: %d\n\n" % (_RECONNECT_SECONDS * 1000)
    try:
        while page is not None:
            for event in page.events:
                # A draft's event has no cursor, and an empty id would erase the browser's last.
                name = f"id: {event.cursor}\n".encode() if event.cursor else b""
                yield name + b"data: " + await bodies.encode(event, Encoding.PLAIN_JSON) + b"\n\n"
                await asyncio.sleep(0)
            yield f"id: {page.cursor}\n\n".encode()
            while True:
                try:
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        page = await anext(call, None)
                    break
                except TimeoutError:
                    yield b":\n\n"
    except Exception as error:
        yield _failure(faults.reportable("watch", error))


def _failure(error: Error) -> bytes:
    """The event is not named `error`, which an EventSource fires for a lost connection."""
    seconds = int(errors.headers(error).get("retry-after", _RECONNECT_SECONDS))
    data = jsontext.encoded(errors.body(error))
    return b"retry: %d\nevent: failure\ndata: %b\n\n" % (seconds * 1000, data)


async def _whole_body(request: Request, bodies: Bodies) -> bytes:
    compression = request.headers.get("content-encoding") or "identity"
    if compression not in ("identity", "gzip"):
        raise InvalidInput(f"unknown compression {quoted(compression)}; use gzip, or none")
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > bodies.max_bytes:
            raise bodies.too_large()
    return Gzipped(body) if compression == "gzip" else bytes(body)
