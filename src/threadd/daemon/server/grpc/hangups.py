"""Callers that go away in the middle of a call."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

import grpc


async def unbroken(
    pieces: AsyncIterator[bytes], context: "grpc.aio.ServicerContext[Any, Any]"
) -> AsyncIterator[bytes]:
    """The pieces of an upload. They end only if the caller ended them.

    gRPC gives a broken upload a plain end too, and cancels the call a moment later, by when the
    part may be stored as if whole. Sending is what fails at once.
    """
    async for piece in pieces:
        yield piece
    try:
        await context.send_initial_metadata(())
    except grpc.aio.InternalError:
        raise asyncio.CancelledError from None


def keep_out_of_the_log() -> None:
    """gRPC reports a reply that it could not deliver as a fault of the daemon."""
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_no_hangup)


def _is_no_hangup(record: logging.LogRecord) -> bool:
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "ExecuteBatchError")
