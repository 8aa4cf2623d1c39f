"""The one chain that every call passes: authenticate, authorize, admit, measure, audit, handle.

It knows no transport. A transport gives the requests' bytes, and encodes the replies and errors.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, aclosing, nullcontext
from typing import Any, NamedTuple
from urllib.parse import unquote

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message

from threadd.common import items
from threadd.common.errors import InvalidInput, PermissionDenied, Unauthenticated
from threadd.common.limits import Limits, check_name, exceeded
from threadd.daemon.server import audit_log
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.audit_log import Caller
from threadd.daemon.server.auth import permissions
from threadd.daemon.server.auth.authenticator import Authenticator
from threadd.daemon.server.handlers import Handler, decode

NAMESPACE_HEADER = "threadd-namespace"

# Gives the block in which a call is counted and timed.
Measure = Callable[[MethodDescriptor], AbstractContextManager[None]]


class Exchange(NamedTuple):
    """One call, as its transport presents it."""

    method: MethodDescriptor
    # The names are in lower case.
    headers: Mapping[str, Any]
    # Read only after the token is checked, so a stranger cannot make the daemon take one in.
    requests: AsyncIterator[bytes]
    send: Callable[[Message], Awaitable[None]]
    # A caller on the home's socket needs no token, and may do anything.
    is_local: bool
    # The address of a caller over TCP, for the audit log.
    peer: str = ""


class OneRequest(AsyncIterator[bytes]):
    """The `requests` of a call whose transport has already read its only one."""

    def __init__(self, request: bytes) -> None:
        self._unread = [request]

    async def __anext__(self) -> bytes:
        if not self._unread:
            raise StopAsyncIteration
        return self._unread.pop()


class _Decoded(AsyncIterator[Message]):
    """An async generator would be left unfinished by a failed call, and need a task to close it."""

    def __init__(self, method: MethodDescriptor, requests: AsyncIterator[bytes]) -> None:
        self._method, self._requests = method, requests

    async def __anext__(self) -> Message:
        return decode(self._method, await anext(self._requests))


class Dispatcher:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        authenticator: Authenticator,
        admission: Admission,
        limits: Limits,
        measure: Measure | None = None,
    ) -> None:
        self._handlers, self.authenticator, self._admission = handlers, authenticator, admission
        self._max_items = limits.max_request_items
        self._measure: Measure = measure or (lambda _: nullcontext())
        self.refusals = audit_log.Refusals()

    async def serve(self, exchange: Exchange) -> Message | None:
        """Return the reply or, if the method streams, `send` each one and return None."""
        caller = Caller(exchange.is_local, exchange.peer)
        try:
            return await self._serve(exchange, caller)
        except (Unauthenticated, PermissionDenied) as error:
            self.refusals.note(caller, exchange.method.name, error)
            raise

    async def _serve(self, exchange: Exchange, caller: Caller) -> Message | None:
        method, headers = exchange.method, exchange.headers
        bearer = nullcontext() if exchange.is_local else self.authenticator.bearer(headers)
        async with bearer as token:
            caller.token, caller.namespace = token, _namespace(headers)
            permissions.check_call(token, caller.namespace, method.name)
            if method.client_streaming:
                requests = _Decoded(method, exchange.requests)
                return await self._answer(method, caller, requests, 0)
            if (data := await anext(exchange.requests, None)) is None:
                raise InvalidInput("the call ended before its request came")
            if len(data) > self._max_items * items.SMALLEST_BYTES:
                await self._check_items(method, data)
            request = decode(method, data)
            if method.server_streaming:
                await self._stream(exchange, caller, request)
                return None
        # Revoking the token no longer ends this call, since it may be the call that revokes it.
        return await self._answer(method, caller, request, len(data))

    async def _check_items(self, method: MethodDescriptor, data: bytes) -> None:
        """Other calls run during the count, so it is admitted: that bounds the bytes in hand."""
        with self._admission.admit(len(data)):
            try:
                for count in items.running_count(method.input_type, data):
                    if count > self._max_items:
                        problem = "the request's lists and maps have too many elements"
                        raise exceeded(items.LIMIT, self._max_items, problem)
                    await asyncio.sleep(0)
            except DecodeError as error:
                name = method.input_type.name
                raise InvalidInput(f"the request is no valid {name}: {error}") from None

    async def _answer(
        self,
        method: MethodDescriptor,
        caller: Caller,
        request: Message | AsyncIterator[Message],
        size: int,
    ) -> Message:
        permissions.check_request(caller.token, request)
        with (
            self._admission.admit(size),
            self._measure(method),
            audit_log.audited(caller, request) as note,
        ):
            note(reply := await self._handlers[method.name](caller.namespace, request))
        return permissions.visible_part(caller.token, reply)

    async def _stream(self, exchange: Exchange, caller: Caller, request: Message) -> None:
        """Streams skip admission, because a watch stays open for as long as its caller likes."""
        permissions.check_request(caller.token, request)
        handler = self._handlers[exchange.method.name]
        with self._measure(exchange.method), audit_log.audited(caller, request) as note:
            async with aclosing(handler(caller.namespace, request)) as pages:
                async for page in pages:
                    note(page)
                    await exchange.send(page)


def _namespace(headers: Mapping[str, Any]) -> str:
    try:
        namespace = unquote(headers.get(NAMESPACE_HEADER) or "default", errors="strict")
    except UnicodeDecodeError:
        raise InvalidInput(f"{NAMESPACE_HEADER} must be percent-encoded UTF-8") from None
    check_name(namespace, "the namespace")
    return namespace
