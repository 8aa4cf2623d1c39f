"""Turns bodies into requests, and replies into bodies, without holding up the event loop."""

import asyncio
import zlib
from collections.abc import Callable
from enum import Enum, auto

from connectrpc.compression.gzip import GzipCompression
from connectrpc.errors import ConnectError
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from threadd.common import jsontext
from threadd.common.errors import Error, InvalidInput
from threadd.common.limits import KIB, MIB, Limits, exceeded
from threadd.daemon.server.http import plain_json
from threadd.daemon.workers.standby import Standby

# Converting this much takes a few milliseconds at most.
_QUICK_BYTES = 8 * KIB
# Protobuf's parser keeps the GIL while it checks a string, for about 20 ms a megabyte.
_MOST_PARSED_IN_A_THREAD = MIB
_IDLE_SECONDS = 30

_Conversion = Callable[[str, bytes, bool, int], bytes]


class Encoding(Enum):
    BINARY = auto()
    # Protobuf's JSON mapping, which Connect's clients speak.
    JSON = auto()
    PLAIN_JSON = auto()


class Gzipped(bytes):
    """A body that is yet to be decompressed."""


class Bodies:
    def __init__(self, limits: Limits) -> None:
        self.max_bytes, self._max_depth = limits.max_request_bytes, limits.max_json_depth
        self._worker = Standby("json", _no_state, _IDLE_SECONDS)

    async def decode(self, method: MethodDescriptor, body: bytes, encoding: Encoding) -> bytes:
        """The request in the binary form that the dispatcher takes."""
        if isinstance(body, Gzipped):
            body = await asyncio.to_thread(self._decompress, body)
        if encoding is Encoding.BINARY:
            return body
        return await self._convert(plain_json.to_binary, method.input_type.name, body, encoding)

    async def encode(self, reply: Message, encoding: Encoding) -> bytes:
        data = reply.SerializeToString()
        if encoding is Encoding.BINARY:
            return data
        return await self._convert(plain_json.from_binary, reply.DESCRIPTOR.name, data, encoding)

    def too_large(self) -> Error:
        return exceeded("max_request_bytes", self.max_bytes, "the request is too large")

    def _decompress(self, body: bytes) -> bytes:
        try:
            return GzipCompression().decompress(body, self.max_bytes)
        except ConnectError:
            raise self.too_large() from None
        except (zlib.error, EOFError) as error:
            raise InvalidInput(f"the request is not valid gzip: {error}") from None

    async def _convert(
        self, convert: _Conversion, type_name: str, data: bytes, encoding: Encoding
    ) -> bytes:
        arguments = (type_name, data, encoding is Encoding.PLAIN_JSON, self._max_depth)
        if len(data) <= _QUICK_BYTES:
            return convert(*arguments)
        is_long = convert is plain_json.to_binary and len(data) > _MOST_PARSED_IN_A_THREAD
        if not (is_long or jsontext.is_slow_to_parse(data)):
            return await asyncio.to_thread(convert, *arguments)
        result = await self._worker.call(_in_worker, convert, arguments)
        if isinstance(result, Error):
            raise result
        return result


def _no_state() -> None:
    pass


def _in_worker(
    _: None, convert: _Conversion, arguments: tuple[str, bytes, bool, int]
) -> bytes | Error:
    """A refusal is returned, because raising it would end the worker."""
    try:
        return convert(*arguments)
    except Error as error:
        return error
