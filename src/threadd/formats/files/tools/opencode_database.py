"""OpenCode's `opencode.db`, read as the records that `opencode export` would give."""

import sqlite3
from collections.abc import Iterator

from threadd.formats.files import values
from threadd.formats.files.model import Item, Problem, Record
from threadd.formats.files.tools import common, rows
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json


def recognizes(tables: rows.Tables) -> bool:
    return rows.has(tables, "part", "message_id", "data") and rows.has(tables, "session", "slug")


def sessions(database: sqlite3.Connection, tables: rows.Tables) -> list[Json]:
    query = """
        SELECT session.*, count(message.id) AS messages, max(message.time_updated) AS changed
        FROM session LEFT JOIN message ON message.session_id = session.id
        GROUP BY session.id ORDER BY session.time_created, session.id
    """
    return rows.select(database, query)


def records(
    database: sqlite3.Connection, tables: rows.Tables, session: Json, line: int
) -> Iterator[Item]:
    id = session["id"]
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    listed = {row["id"]: _data(row, sessionID=id) for row in rows.select(database, query, id)}
    parts: dict[str, list[Json]] = {}
    query = "SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for row in rows.select(database, query, id):
        part = _data(row, sessionID=id, messageID=row["message_id"])
        parts.setdefault(row["message_id"], []).append(part)
    messages = [{"info": info, "parts": parts.get(key, [])} for key, info in listed.items()]
    if messages:
        yield Record(line, {"info": _info(session), "messages": messages})
    elif rows.has(tables, "session_message", "session_id", "type"):
        query = "SELECT 1 FROM session_message WHERE session_id = ? AND type = 'user' LIMIT 1"
        if rows.select(database, query, id):
            yield Problem(line, f"session {id} is in the table session_message, which is not read")


def _data(row: Json, **ids: str) -> Json:
    subject = f"the data of {values.label(row, 'id')}"
    return fields.as_object(common.decoded(row["data"], subject), subject) | {"id": row["id"]} | ids


def _info(session: Json) -> Json:
    times = {name: session.get(f"time_{name}") for name in ("created", "updated", "archived")}
    info = {
        **{name: session.get(name) for name in ("id", "slug", "directory", "title", "version")},
        "projectID": session.get("project_id"),
        "parentID": session.get("parent_id"),
        "revert": common.decoded(session.get("revert"), "the session's revert"),
        "time": {name: time for name, time in times.items() if time},
    }
    return {key: value for key, value in info.items() if value is not None}
