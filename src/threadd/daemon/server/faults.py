"""What a caller is told of a failed call, on any transport."""

import logging

from google.rpc.error_details_pb2 import ErrorInfo

from threadd.common import jsontext
from threadd.common.errors import Error
from threadd.daemon import heap

log = logging.getLogger(__name__)

# gRPC's trailers hold the message twice, once escaped, and it drops trailers over 8 KiB.
_MESSAGE_BYTES = 900


def reportable(call: str, error: Exception) -> Error:
    """An unexpected exception is logged instead, since its text is not meant for the caller."""
    if isinstance(error, Error):
        return error
    if isinstance(error, MemoryError):
        log.warning("%s ran out of memory", call)
        return heap.exhausted()
    log.error("%s failed", call, exc_info=error)
    return Error("the daemon failed; its log says more")


def message(error: Error) -> str:
    return jsontext.well_formed(str(error)).encode()[:_MESSAGE_BYTES].decode(errors="ignore")


def error_info(error: Error) -> ErrorInfo:
    return ErrorInfo(reason=error.reason, domain="threadd", metadata=error.metadata)
