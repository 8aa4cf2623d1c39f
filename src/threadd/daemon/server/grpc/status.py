"""Ends a failed call with a status on which clients in any language can branch."""

import logging
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from threadd.common import jsontext
from threadd.common.errors import TABLE, Error

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]

# The trailers hold the message twice, once escaped, and gRPC drops trailers over 8 KiB.
_MESSAGE_BYTES = 900


async def abort(context: Context, call: str, error: Exception) -> None:
    if isinstance(error, grpc.aio.BaseError):
        raise error  # The caller has gone, so there is no one to tell.
    if not isinstance(error, Error):
        log.error("%s failed", call, exc_info=error)
        error = Error("the daemon failed; its log says more")
    code = grpc.StatusCode[TABLE[error.reason][1]]
    message = jsontext.well_formed(str(error)).encode()[:_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.reason, domain="threadd", metadata=error.metadata)
    )
    await context.abort(code, message, (("grpc-status-details-bin", status.SerializeToString()),))
