"""Finds a request's gRPC method, gives writes their request ids, and builds batches."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from threadd import v1
from threadd.common.errors import Error, InvalidInput, failure
from threadd.common.request_ids import new_request_id

M = TypeVar("M", bound=Message)

WRITE_NAMES: dict[type[Message], str] = {
    type(getattr(v1.Write(), field.name)): field.name for field in v1.Write.DESCRIPTOR.fields
}
# The file of StoreService imports those of the other services.
_PROTO_FILES = (v1.Write.DESCRIPTOR.file, *v1.Write.DESCRIPTOR.file.dependencies)


def method_for(request: Any) -> Any:
    """The descriptor of the call that takes this message, or this class of message."""
    return _method_taking(request.DESCRIPTOR)


@cache
def _method_taking(descriptor: Any) -> Any:
    for service in (each for file in _PROTO_FILES for each in file.services_by_name.values()):
        for method in service.methods:
            if method.input_type.full_name == descriptor.full_name:
                return method
    raise InvalidInput(f"{descriptor.name} is not the request of any call")


def reply_class(request: Any) -> type[Message]:
    reply: type[Message] = GetMessageClass(method_for(request).output_type)
    return reply


class Stubs(dict[type[Message], Any]):
    """A channel's callables, by the class of their request."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel

    def __missing__(self, request: type[Message]) -> Any:
        method = method_for(request)
        sides = (method.client_streaming, method.server_streaming)
        make = getattr(self.channel, "_".join("stream" if many else "unary" for many in sides))
        path = f"/{method.containing_service.full_name}/{method.name}"
        stub = self[request] = make(
            path, request.SerializeToString, reply_class(request).FromString
        )
        return stub


def copy_of(message: M) -> M:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def with_request_ids(request: M) -> M:
    """Return a copy with an id on each write, so that the caller can reuse the original."""
    if getattr(request, "request_id", "") or not _writes_without_id(request):
        return request
    request = copy_of(request)
    for write in _writes_without_id(request):
        write.request_id = new_request_id()
    return request


def batch_of(requests: Iterable[Message], atomic: bool = False) -> v1.BatchRequest:
    batch = v1.BatchRequest(atomic=atomic)
    for request in requests:
        if type(request) not in WRITE_NAMES:
            raise InvalidInput(f"{type(request).__name__} is not a write that a Batch can carry")
        getattr(batch.writes.add(), WRITE_NAMES[type(request)]).CopyFrom(request)
    return batch


def outcome(result: v1.WriteResult) -> Any:
    """The reply to one write of a Batch, or its Error."""
    reply = getattr(result, result.WhichOneof("result") or "error")
    if isinstance(reply, v1.Error):
        return failure(reply.reason, reply.message, **reply.metadata)
    return reply


def note_request_id(error: Error, request: Message) -> Error:
    """Tell the caller which id to retry with."""
    if request_id := getattr(request, "request_id", ""):
        error.metadata["request_id"] = request_id
    return error


def _writes_without_id(request: Message) -> list[Any]:
    writes: list[Any] = [request]
    if isinstance(request, v1.BatchRequest):
        writes = [value for write in request.writes for _, value in write.ListFields()]
    return [write for write in writes if getattr(write, "request_id", None) == ""]
