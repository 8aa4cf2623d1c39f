"""Notices a fork that breaks grpc.aio, whose calls would then wait forever, past any timeout."""

import os
import threading

from threadd.common.errors import InvalidInput

# grpc.aio gets every result from one thread, which is named after this function. A forked child
# lacks the thread, and gRPC does not start another.
_POLLER = "_poll_wrapper"

_was_polling = _is_broken = False


def broke_grpc() -> bool:
    return _is_broken


def check_grpc_works() -> None:
    if _is_broken:
        raise InvalidInput(
            "this process was forked while an async gRPC client was in use, so it cannot use one;"
            " start it with multiprocessing's `spawn` method, or fork before connecting"
        )


def _before() -> None:
    global _was_polling
    _was_polling = any(_POLLER in thread.name for thread in threading.enumerate())


def _in_child() -> None:
    global _is_broken
    _is_broken |= _was_polling


os.register_at_fork(before=_before, after_in_child=_in_child)
