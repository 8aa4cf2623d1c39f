"""Counts, sizes, times and threads in words: friendly on a terminal, exact in a pipe."""

import time
from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp

from threadd import v1
from threadd.apps.cli import output, safetext

LONGEST_NAME = 30


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: int) -> str:
    return f"{value:,}" if output.on_terminal() else str(value)


def size(byte_count: int) -> str:
    amount, unit = float(byte_count), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if amount >= 1024:
            amount, unit = amount / 1024, larger
    return f"{byte_count} B" if unit == "B" else f"{amount:.1f} {unit}"


def local(moment: Timestamp, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(pattern, time.localtime(moment.seconds))


def when(moment: Timestamp) -> str:
    if not output.on_terminal():
        return datetime.isoformat(moment.ToDatetime(UTC), timespec="seconds")[:-6] + "Z"
    age = int(time.time()) - moment.seconds
    if not -60 < age < 14 * 86400:
        return local(moment, "%Y-%m-%d")
    for unit, seconds in (("d", 86400), ("h", 3600), ("m", 60)):
        if age >= seconds:
            return f"{age // seconds}{unit} ago"
    return "just now"


def turns(span: v1.Range) -> str:
    return f"turn {span.first}" if span.first == span.last else f"turns {span.first}-{span.last}"


def title(thread: v1.Thread) -> str:
    return safetext.flowed(thread.title).strip()


def name(thread_id: str) -> str:
    """The id if it is short enough to show whole, else empty, because a cut UUID is of no use."""
    return thread_id if len(thread_id) <= LONGEST_NAME else ""


def marks(thread: v1.Thread) -> list[str]:
    """The labels that apply to a thread: running, waiting, archived and fork."""
    facts = {
        "running": thread.is_running,
        "waiting": thread.waiting,
        "archived": thread.archived,
        "fork": thread.HasField("lineage"),
    }
    return [mark for mark, holds in facts.items() if holds]
