"""Treats a caller that goes away in the middle of a call as a cancellation, not as a fault."""

import asyncio
import logging

import grpc
from google.protobuf.message import Message

from threadd.daemon.server.grpc.status import Context


async def send(context: Context, reply: Message) -> None:
    try:
        await context.write(reply.SerializeToString())
    except grpc.aio.InternalError:
        raise asyncio.CancelledError from None


async def check_upload_ended(context: Context) -> None:
    """Cancel the call unless it was the caller that ended its stream of requests.

    gRPC ends a broken upload like a whole one, and cancels the call only a moment later. By then
    the part could be stored as if it were whole. Sending to the caller, though, fails at once.
    """
    try:
        await context.send_initial_metadata(())
    except grpc.aio.InternalError:
        raise asyncio.CancelledError from None


def keep_out_of_the_log() -> None:
    """gRPC would log a reply that it could not deliver as a fault of the daemon."""
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_no_hangup)


def _is_no_hangup(record: logging.LogRecord) -> bool:
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "ExecuteBatchError")
