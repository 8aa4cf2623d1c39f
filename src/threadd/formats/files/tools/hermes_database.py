"""Hermes Agent's `state.db`, read as the records that `hermes sessions export` would give."""

import sqlite3
from collections.abc import Iterator

from threadd.formats.files import values
from threadd.formats.files.model import Item, Record
from threadd.formats.files.tools import rows
from threadd.formats.messages.fields import Json


def recognizes(tables: rows.Tables) -> bool:
    has_messages = rows.has(tables, "messages", "id", "session_id", "role", "content")
    return has_messages and rows.has(tables, "sessions", "id", "source", "started_at")


def sessions(database: sqlite3.Connection, tables: rows.Tables) -> list[Json]:
    """The system prompt is left out, or memory would hold every session's."""
    names = (name for name in tables["sessions"] if name != "system_prompt" and name.isidentifier())
    query = f"""
        SELECT {", ".join(f'"{name}"' for name in names)},
            (SELECT max(id) FROM messages WHERE session_id = sessions.id) AS last_message
        FROM sessions ORDER BY started_at, id
    """
    return rows.select(database, query)


def records(
    database: sqlite3.Connection, tables: rows.Tables, session: Json, line: int
) -> Iterator[Item]:
    id = values.label(session, "id")
    messages = rows.select(database, "SELECT * FROM messages WHERE session_id = ? ORDER BY id", id)
    for row in rows.select(database, "SELECT * FROM sessions WHERE id = ?", id) if messages else ():
        yield Record(line, row | {"messages": messages})
