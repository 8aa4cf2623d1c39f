"""Results, and their table."""

import platform
import sqlite3
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.lab import Lab

_PACKAGES = ("grpcio", "lmdb", "tantivy", "openai-agents", "langgraph")


class Result(NamedTuple):
    work: str
    threadd: str
    beside: str
    ratio: str
    target: str
    # None for a row that has no target.
    held: bool | None


def line(result: Result) -> str:
    verdict = {True: "yes", False: "**no**", None: ""}[result.held]
    return f"| {' | '.join(result[:-1])} | {verdict} |"


def table(results: Iterable[Result]) -> str:
    head = ["| Work | threadd | Beside | Ratio | Target | Held |", "|---|---|---|---|---|---|"]
    return "\n".join([*head, *map(line, results)])


def conditions(lab: Lab) -> str:
    software = [
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in _PACKAGES),
        f"SQLite {sqlite3.sqlite_version}",
        *lab.server_versions,
    ]
    text = "real conversations" if lab.corpus.is_real else "generated conversations"
    return (
        f"Measured on {psutil.cpu_count()} cores ({_processor()}) with"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, on {text}.\n"
        f"{', '.join(software)}."
    )


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
