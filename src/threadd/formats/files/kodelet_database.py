"""kodelet's SQLite database, read as the records that kodelet would export."""

import sqlite3
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files.model import OUT_OF_MEMORY, Item, Problem, Record, too_large

_TEXT_COLUMNS = {
    "id": "id",
    "cwd": "cwd",
    "provider": "provider",
    "summary": "summary",
    "created_at": "createdAt",
    "updated_at": "updatedAt",
}
_JSON_COLUMNS = {
    "raw_messages": "rawMessages",
    "usage": "usage",
    "metadata": "metadata",
    "tool_results": "toolResults",
}


def recognizes(tables: Mapping[str, list[str]]) -> bool:
    return "raw_messages" in tables.get("conversations", ())


def records(
    database: sqlite3.Connection, tables: Mapping[str, list[str]], max_bytes: int
) -> Iterator[Item]:
    """Yield a record for each row, with the row's number as its line."""
    # Rows are fetched singly, to go on after one that fails.
    for number, id in enumerate(database.execute("SELECT rowid FROM conversations ORDER BY 1"), 1):
        try:
            row = database.execute("SELECT * FROM conversations WHERE rowid = ?", id).fetchone()
            yield Record(number, _record(dict(zip(tables["conversations"], row, strict=False))))
        except sqlite3.DataError:
            yield Problem(number, too_large(max_bytes))
        except MemoryError:
            yield Problem(number, OUT_OF_MEMORY)
        except InvalidInput as error:
            yield Problem(number, str(error))


def _record(row: dict[str, Any]) -> dict[str, Any]:
    record = {key: _scalar(row[name]) for name, key in _TEXT_COLUMNS.items() if row.get(name)}
    for name, key in _JSON_COLUMNS.items():
        if isinstance(text := row.get(name), bytes) and text:
            record[key] = jsontext.loads(text, f"{name} of {quoted(str(record.get('id')))}")
    return {"rawMessages": None} | record


def _scalar(value: bytes | float) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else Decimal(str(value))
