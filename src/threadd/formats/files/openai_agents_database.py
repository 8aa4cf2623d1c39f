"""The database of the OpenAI Agents SDK's `SQLiteSession`, read as a record for each session."""

import sqlite3
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files.model import OUT_OF_MEMORY, Item, Problem, Record, too_large

_COLUMNS = {"id", "session_id", "message_data", "created_at"}
# `AdvancedSQLiteSession` lists the messages of each branch in this table.
_BRANCHES = "message_structure"

Tables = Mapping[str, list[str]]


def recognizes(tables: Tables) -> bool:
    return bool(_message_tables(tables))


def records(database: sqlite3.Connection, tables: Tables, max_bytes: int) -> Iterator[Item]:
    """A record's line is the id of its first message. A message that cannot be read is left out."""
    for table in _message_tables(tables):
        quoted_table = '"{}"'.format(table.replace('"', '""'))
        sessions = f"SELECT min(id) FROM {quoted_table} GROUP BY session_id ORDER BY 1"
        for (first,) in database.execute(sessions):
            # The session's id is never bound as a value, which could change its type.
            of_session = f"session_id = (SELECT session_id FROM {quoted_table} WHERE id = ?)"
            query = f"SELECT id, CAST(session_id AS TEXT) FROM {quoted_table} WHERE {of_session}"
            rows = database.execute(f"{query} ORDER BY id", [first]).fetchall()
            session = (rows[0][1] if rows else b"").decode(errors="replace")
            found = yield from _messages(database, quoted_table, session, rows, max_bytes)
            paths: dict[bytes, list[Any]] = {}
            if _BRANCHES in tables:
                query = f"SELECT branch_id, message_id FROM {_BRANCHES} WHERE {of_session}"
                for branch, id in database.execute(f"{query} ORDER BY sequence_number", [first]):
                    if id in found:
                        paths.setdefault(branch, []).append(found[id])
            main = paths.pop(b"main", []) if paths else list(found.values())
            branches = [{"agent_messages": path} for path in paths.values()]
            if found:
                record = {"session_id": session, "agent_messages": main, "branches": branches}
                yield Record(first, record)


def _message_tables(tables: Tables) -> list[str]:
    """A program may give the table any name."""
    return [name for name, columns in tables.items() if _COLUMNS.issubset(columns)]


def _messages(
    database: sqlite3.Connection, table: str, session: str, rows: list[Any], max_bytes: int
) -> Generator[Problem, None, dict[int, Any]]:
    """Rows are fetched singly, to go on after one that fails."""
    query = f"SELECT CAST(message_data AS TEXT), CAST(created_at AS TEXT) FROM {table} WHERE id = ?"
    found = {}
    for id, _ in rows:
        try:
            for data, time in database.execute(query, [id]):
                item = jsontext.loads(data or b"", f"an item of session {quoted(session)}")
                found[id] = {"item": item, "created_at": (time or b"").decode(errors="replace")}
        except sqlite3.DataError:
            yield Problem(id, too_large(max_bytes))
        except MemoryError:
            yield Problem(id, OUT_OF_MEMORY)
        except InvalidInput as error:
            yield Problem(id, str(error))
    return found
