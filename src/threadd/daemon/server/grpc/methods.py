"""gRPC in front of the handlers: decode, call, encode. Every call passes through here."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any, Protocol
from urllib.parse import unquote

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import check_name
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.grpc import hangups
from threadd.daemon.server.grpc.status import abort
from threadd.daemon.server.handlers import Handler
from threadd.v1 import artifact_pb2, fork_pb2, store_pb2, thread_pb2

SERVICES: list[ServiceDescriptor] = [
    service
    for module in (store_pb2, thread_pb2, artifact_pb2, fork_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]
ALL_SERVICE_NAMES = [
    *(service.full_name for service in SERVICES),
    health.SERVICE_NAME,
    reflection.SERVICE_NAME,
]
NAMESPACE_HEADER = "threadd-namespace"

Context = grpc.aio.ServicerContext[Any, Any]


class Servable(Protocol):
    def for_grpc(self) -> "grpc.RpcMethodHandler[Any, Any]": ...


def add_services(
    server: grpc.aio.Server,
    handlers: Mapping[str, Handler],
    wrap: Callable[[MethodDescriptor, Handler], Servable],
) -> None:
    """Serve every call in the descriptors, each wrapped alike."""
    hangups.keep_out_of_the_log()
    for service in SERVICES:
        methods = {
            method.name: wrap(method, handlers[method.name]).for_grpc()
            for method in service.methods
        }
        add_service(server, service.full_name, methods)


def add_service(
    server: grpc.aio.Server, name: str, methods: "dict[str, grpc.RpcMethodHandler[Any, Any]]"
) -> None:
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])


class Method:
    """Requests arrive as bytes, so that a malformed one gets a proper error."""

    def __init__(self, method: MethodDescriptor, handler: Handler, admission: Admission) -> None:
        self._method, self._handler, self._admission = method, handler, admission
        self._request_type: type[Message] = getattr(v1, method.input_type.name)

    def for_grpc(self) -> "grpc.RpcMethodHandler[Any, Any]":
        if self._method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(self.upload)
        if self._method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self.stream)
        return grpc.unary_unary_rpc_method_handler(self.unary)

    async def unary(self, data: bytes, context: Context) -> Any:
        try:
            with self._admission.admit(len(data)):
                reply = await self._handler(namespace_of(context), self._decode(data))
            return reply.SerializeToString()
        except Exception as error:
            await abort(context, self._method.name, error)

    async def stream(self, data: bytes, context: Context) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(self._handler(namespace_of(context), self._decode(data))) as pages:
                async for page in pages:
                    yield page.SerializeToString()
        except Exception as error:
            await abort(context, self._method.name, error)

    async def upload(self, pieces: AsyncIterator[bytes], context: Context) -> Any:
        try:
            with self._admission.admit(0):
                requests = (self._decode(data) async for data in hangups.unbroken(pieces, context))
                reply = await self._handler(namespace_of(context), requests)
            return reply.SerializeToString()
        except Exception as error:
            await abort(context, self._method.name, error)

    def _decode(self, data: bytes) -> Message:
        try:
            return self._request_type.FromString(data)
        except DecodeError:
            name = self._request_type.__name__
            raise InvalidInput(f"the request is no valid {name}; is its text UTF-8?") from None


def namespace_of(context: Context) -> str:
    for key, value in context.invocation_metadata() or ():
        if key == NAMESPACE_HEADER and value:
            try:
                namespace = unquote(value, errors="strict")
            except UnicodeDecodeError:
                raise InvalidInput(f"{key} must be percent-encoded UTF-8") from None
            check_name(namespace, "the namespace")
            return namespace
    return "default"
