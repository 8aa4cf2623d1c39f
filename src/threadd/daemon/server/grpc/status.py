"""Ends a failed call with a status on which clients in any language can branch."""

from typing import Any

import grpc
from google.rpc import status_pb2

from threadd.common.errors import TABLE
from threadd.daemon.server import faults

Context = grpc.aio.ServicerContext[Any, Any]


async def abort(context: Context, call: str, error: Exception) -> None:
    if isinstance(error, grpc.aio.BaseError):
        raise error  # The caller has gone, so there is no one to tell.
    error = faults.reportable(call, error)
    code, message = grpc.StatusCode[TABLE[error.reason][1]], faults.message(error)
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(faults.error_info(error))
    await context.abort(code, message, (("grpc-status-details-bin", status.SerializeToString()),))
