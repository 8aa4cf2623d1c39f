"""The daemon's log, which holds no text of any conversation."""

import asyncio
import copy
import logging
import traceback
from pathlib import Path
from typing import Any

from threadd.common.errors import Error, Reason
from threadd.daemon.workers.process import WorkerFailed

log = logging.getLogger(__name__)

_FORMAT = "%(asctime)s %(levelname)s %(message)s"


def start() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter(_FORMAT))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def append(path: Path, message: str) -> None:
    """Add a line to a daemon's log, from a command that runs while no daemon does."""
    record = logging.makeLogRecord({"msg": message, "levelname": "INFO"})
    with path.open("a") as file:
        print(logging.Formatter(_FORMAT).format(record), file=file)


def report_unhandled(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The event loop's exception handler. asyncio's own would log the exception's message."""
    error = context.get("exception")
    if "future" in context and isinstance(error, Error | WorkerFailed):
        # Shielded work outlives a caller that hangs up, and may then fail as any call may.
        reason = error.reason if isinstance(error, Error) else Reason.UNAVAILABLE
        log.warning("work that no call waited for failed as %s", reason)
    else:
        log.error("%s", context["message"], exc_info=error)


class RedactingFormatter(logging.Formatter):
    """Logs an unexpected exception's type and traceback. Its message might quote a turn."""

    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.args, tuple):
            record = copy.copy(record)
            record.args = tuple(
                _described(arg) if isinstance(arg, BaseException) else arg
                for arg in record.args or ()
            )
        return super().format(record)

    def formatException(self, ei: Any) -> str:
        error: BaseException | None = ei[1]
        told: dict[int, str] = {}
        while error is not None and id(error) not in told:
            frames = "".join(traceback.format_tb(error.__traceback__))
            told[id(error)] = f"Traceback (most recent call last):\n{frames}{_described(error)}"
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        return "\nwhich led to\n".join(reversed(told.values()))


def _described(error: BaseException) -> str:
    ours = type(error).__module__.startswith("threadd.")
    return str(error) if ours or isinstance(error, OSError) else type(error).__name__
