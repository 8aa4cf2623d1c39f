"""Formats numbers, times and titles for the templates."""

import re
from datetime import date, datetime
from typing import Any

import threadd

TOKENS = {
    "input_tokens": "Input",
    "output_tokens": "Output",
    "cache_write_tokens": "Cache write",
    "cache_read_tokens": "Cache read",
}


def number(value: float) -> str:
    return f"{value:,.0f}"


def count(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def rounded(value: float) -> str:
    """A number in short form, such as `1.25M`."""
    for suffix in ("", "k", "M", "B"):
        if value < 999.5:
            return f"{value:.3g}{suffix}"
        value /= 1000
    return f"{value:,.0f}T"


def size(byte_count: int) -> str:
    return re.sub(r"([kM]?)$", r" \1B", rounded(byte_count), count=1)


def cost(usage: Any) -> float:
    return float(sum(getattr(usage, name.replace("tokens", "cost")) for name in TOKENS))


def money(amount: float) -> str:
    """Format a cost without a currency, which is unknown. Zero means that none was stored."""
    return f"{amount:,.{4 if amount < 0.1 else 2}f}" if amount else "–"


def local(moment: datetime) -> datetime:
    try:
        return moment.astimezone()
    except (OverflowError, ValueError):  # Go's zero time underflows in zones west of UTC
        return moment


def day(moment: datetime) -> str:
    then, today = local(moment).date(), date.today()
    named = {0: "Today", 1: "Yesterday"}.get((today - then).days)
    return named or f"{then.day} {then:%b}" + ("" if then.year == today.year else f" {then.year}")


def clock(moment: datetime) -> str:
    return f"{local(moment):%H:%M}"


def when(moment: datetime) -> str:
    return f"{day(moment)}, {clock(moment)}"


def title(thread: threadd.ThreadInfo) -> str:
    return line(thread.title) or thread.id


def line(text: str, longest: int = 200) -> str:
    """The start of a text, on one line."""
    flowed = " ".join(text[: 10 * longest].split())
    return flowed if len(flowed) <= longest else flowed[: longest - 1] + "…"


def directory(path: str) -> str:
    """The last component of a POSIX or Windows path."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path
