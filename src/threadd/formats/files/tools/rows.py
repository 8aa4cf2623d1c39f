"""Rows of a tool's SQLite database, as the JSON values that its export would have."""

import math
import sqlite3
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from threadd.formats.messages.fields import Json

Tables = Mapping[str, list[str]]


def select(database: sqlite3.Connection, query: str, *arguments: Any) -> list[Json]:
    cursor = database.execute(query, arguments)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, map(_plain, row), strict=True)) for row in cursor]


def has(tables: Tables, table: str, *columns: str) -> bool:
    return set(columns) <= set(tables.get(table, ()))


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return Decimal(repr(value)) if math.isfinite(value) else None
    return value
