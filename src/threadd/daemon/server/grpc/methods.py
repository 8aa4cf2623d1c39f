"""Serves each method of the API over gRPC, by handing its bytes to the dispatcher."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from threadd.daemon.server.dispatch import Dispatcher, Exchange, OneRequest
from threadd.daemon.server.grpc import hangups
from threadd.daemon.server.grpc.status import Context, abort
from threadd.daemon.server.handlers import SERVICES

MethodHandlers = dict[str, "grpc.RpcMethodHandler[Any, Any]"]


def add_api(server: grpc.aio.Server, dispatcher: Dispatcher, *, is_local: bool) -> None:
    hangups.keep_out_of_the_log()
    for service in SERVICES:
        methods = {m.name: _Method(m, dispatcher, is_local).for_grpc() for m in service.methods}
        add_service(server, service.full_name, methods)


def add_service(server: grpc.aio.Server, name: str, methods: MethodHandlers) -> None:
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])


def headers_of(context: Context) -> dict[str, Any]:
    """Of a header that is repeated, the first counts."""
    return dict(reversed([*(context.invocation_metadata() or ())]))


class _Method:
    def __init__(self, method: MethodDescriptor, dispatcher: Dispatcher, is_local: bool) -> None:
        self._method, self._dispatcher, self._is_local = method, dispatcher, is_local

    def for_grpc(self) -> "grpc.RpcMethodHandler[Any, Any]":
        streams = self._method.server_streaming
        if self._is_local and not self._method.client_streaming:
            if streams:
                return grpc.unary_stream_rpc_method_handler(self._serve)
            return grpc.unary_unary_rpc_method_handler(self._serve)
        # On TCP, gRPC is told that every call streams its requests. That is the same on the wire,
        # but gRPC then hands over the call before it reads a request, so the token comes first.
        if streams:
            return grpc.stream_stream_rpc_method_handler(self._serve)
        return grpc.stream_unary_rpc_method_handler(self._serve)

    async def _serve(self, received: bytes | AsyncIterator[bytes], context: Context) -> Any:
        try:
            requests = (
                OneRequest(received)
                if isinstance(received, bytes)
                else _Requests(received, context)
            )
            send = partial(hangups.send, context)
            headers, peer = headers_of(context), "" if self._is_local else context.peer()
            exchange = Exchange(self._method, headers, requests, send, self._is_local, peer)
            reply = await self._dispatcher.serve(exchange)
            return None if reply is None else reply.SerializeToString()
        except Exception as error:
            try:
                await abort(context, self._method.name, error)
            finally:
                # gRPC keeps its last call's exception, whose frames may hold a huge request.
                error.__traceback__, received = None, b""


class _Requests(AsyncIterator[bytes]):
    """An async generator would be left unfinished by most calls, and need a task to close it."""

    def __init__(self, received: AsyncIterator[bytes], context: Context) -> None:
        self._received, self._context = received, context

    async def __anext__(self) -> bytes:
        try:
            return await anext(self._received)
        except StopAsyncIteration:
            await hangups.check_upload_ended(self._context)
            raise
