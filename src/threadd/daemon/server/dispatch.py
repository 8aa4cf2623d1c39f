"""The chain that every call passes: trace, authenticate, authorize, limit, admit, audit, handle.

It knows no transport. A transport gives the requests' bytes, and encodes the replies and errors.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, aclosing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message

from threadd import v1
from threadd.common import items
from threadd.common.errors import InvalidInput, PermissionDenied, Unauthenticated
from threadd.common.limits import check_name, exceeded
from threadd.daemon import heap, tasks
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.server import audit_log
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.audit_log import Caller
from threadd.daemon.server.auth import permissions, tokens
from threadd.daemon.server.auth.authenticator import Authenticator
from threadd.daemon.server.auth.censor import censor
from threadd.daemon.server.auth.narrowing import narrow
from threadd.daemon.server.auth.rate_limits import RateLimits
from threadd.daemon.server.handlers import Handler, decode

if TYPE_CHECKING:
    from threadd.daemon.spans import Traced, Tracer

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

    def __init__(self, exchange: Exchange, caller: Caller) -> None:
        self._exchange, self._caller = exchange, caller

    async def __anext__(self) -> Message:
        request = decode(self._exchange.method, await anext(self._exchange.requests))
        await _authorize(self._caller, request, 0)
        return request


class Dispatcher:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        authenticator: Authenticator,
        admission: Admission,
        store: Store,
        measure: Measure | None = None,
        tracer: "Tracer | None" = None,
    ) -> None:
        self._handlers, self.authenticator, self._admission = handlers, authenticator, admission
        self._store, self._max_items = store, store.limits.max_request_items
        self._rate_limits = RateLimits()
        self._measure: Measure = measure or (lambda _: nullcontext())
        self._tracer = tracer
        self.refusals = audit_log.Refusals()

    async def serve(self, exchange: Exchange) -> Message | None:
        """Return the reply or, if the method streams, `send` each one and return None."""
        caller = Caller(exchange.is_local, exchange.peer)
        try:
            if self._tracer is None:
                return await self._serve(exchange, caller)
            with self._tracer.api_call(exchange.method, exchange.headers) as traced:
                traced.reply = await self._serve(exchange, caller, traced)
                return traced.reply
        except (Unauthenticated, PermissionDenied) as error:
            self.refusals.note(caller, exchange.method.name, error)
            raise

    async def _serve(
        self, exchange: Exchange, caller: Caller, traced: "Traced | None" = None
    ) -> Message | None:
        method, headers = exchange.method, exchange.headers
        # In a fleet, looking up the token would be most of a Publish's cost.
        is_draft = method.name == "Publish" and self._store.peers is not None
        bearer = partial(self.authenticator.bearer, headers, is_like_a_stream=is_draft)
        async with nullcontext() if exchange.is_local else bearer() as grant:
            caller.grant, caller.namespace = grant, _namespace(headers)
            if grant:
                permissions.check_call(grant.token, caller.namespace, method.name)
                caller.namespace = permissions.within(grant.token, caller.namespace)
                # Clients connect with a Ping, which costs no more than refusing it would.
                self._rate_limits.spend(grant, method.name != "Ping")
            if method.client_streaming:
                return await self._answer(method, caller, _Decoded(exchange, caller), 0)
            if (data := await anext(exchange.requests, None)) is None:
                raise InvalidInput("the call ended before its request came")
            if len(data) > self._max_items * items.SMALLEST_BYTES:
                request = await self._decode_large(method, data)
            else:
                request = decode(method, data)
            if traced:
                traced.request = request
            if grant:
                await _authorize(caller, request, len(data))
                if isinstance(request, v1.BatchRequest):
                    self._rate_limits.spend(grant, len(request.writes), instead_of=1)
            if method.server_streaming:
                await self._stream(exchange, caller, request)
                return None
        # Revoking the token no longer ends this call, since it may be the call that revokes it.
        return await self._answer(method, caller, request, len(data))

    async def _decode_large(self, method: MethodDescriptor, data: bytes) -> Message:
        """Count its items first. Other calls run meanwhile, so it is admitted to bound memory."""
        with self._admission.admit(len(data)):
            await heap.warm_up(len(data))
            try:
                for count in items.running_count(method.input_type, data):
                    if count > self._max_items:
                        problem = "the request's lists and maps have too many elements"
                        raise exceeded(items.LIMIT, self._max_items, problem)
                    await asyncio.sleep(0)
            except DecodeError as error:
                name = method.input_type.name
                raise InvalidInput(f"the request is no valid {name}: {error}") from None
            request = decode(method, data)
            await tasks.pause()
            return request

    async def _answer(
        self,
        method: MethodDescriptor,
        caller: Caller,
        request: Message | AsyncIterator[Message],
        size: int,
    ) -> Message:
        handler: Callable[..., Any] = self._handlers[method.name]
        extra = [caller.grant] if method.name in tokens.TAKE_THE_GRANT else []
        with (
            self._admission.admit(size),
            self._measure(method),
            audit_log.audited(caller, request) as note,
        ):
            note(reply := await handler(caller.namespace, request, *extra))
            if isinstance(caller.namespace, Confined):
                await censor(self._store, caller.namespace, reply)
        return permissions.visible_part(caller.token, reply)

    async def _stream(self, exchange: Exchange, caller: Caller, request: Message) -> None:
        """Streams skip admission, because a watch stays open for as long as its caller likes."""
        handler = self._handlers[exchange.method.name]
        with self._measure(exchange.method), audit_log.audited(caller, request) as note:
            async with aclosing(handler(caller.namespace, request)) as pages:
                async for page in pages:
                    note(page)
                    if isinstance(caller.namespace, Confined):
                        await censor(self._store, caller.namespace, page)
                    await exchange.send(page)


async def _authorize(caller: Caller, request: Message, size: int) -> None:
    permissions.check_request(token := caller.token, request)
    if token and isinstance(confined := caller.namespace, Confined):
        if size <= tasks.INLINE_BYTES:
            narrow(confined, token, request)
        else:
            await asyncio.to_thread(narrow, confined, token, request)


def _namespace(headers: Mapping[str, Any]) -> str:
    try:
        namespace = unquote(headers.get(NAMESPACE_HEADER) or "default", errors="strict")
    except UnicodeDecodeError:
        raise InvalidInput(f"{NAMESPACE_HEADER} must be percent-encoded UTF-8") from None
    check_name(namespace, "the namespace")
    return namespace
