"""An OpenClaw agent's `openclaw-agent.sqlite`, whose rows are the lines of pi's sessions."""

import sqlite3
from collections.abc import Iterator

import zstandard

from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.common.limits import MIB
from threadd.formats.files.model import Item, Problem, Record
from threadd.formats.files.tools import pi, rows
from threadd.formats.messages.fields import Json

# OpenClaw compresses no larger entry.
_LARGEST_COMPRESSED = 4 * MIB


def recognizes(tables: rows.Tables) -> bool:
    return rows.has(tables, "transcript_events", "session_id", "seq", "event_json")


def sessions(database: sqlite3.Connection, tables: rows.Tables) -> list[Json]:
    query = """
        SELECT session_id AS id, count(*) AS entries, max(seq) AS last
        FROM transcript_events GROUP BY session_id
    """
    listed = rows.select(database, query)
    if not rows.has(tables, "session_nodes", "label", "display_name", "spawned_by"):
        return listed
    query = """
        SELECT node.current_session_id AS id, coalesce(node.label, node.display_name) AS title,
            spawner.current_session_id AS parent
        FROM session_nodes AS node
        LEFT JOIN session_nodes AS spawner ON spawner.session_key = node.spawned_by
    """
    nodes = {node["id"]: node for node in rows.select(database, query)}
    return [session | nodes.get(session["id"], {}) for session in listed]


def records(
    database: sqlite3.Connection, tables: rows.Tables, session: Json, line: int
) -> Iterator[Item]:
    yield Record(line, session | {"type": pi.LISTING})
    packed = "event_zstd" if rows.has(tables, "transcript_events", "event_zstd") else "NULL"
    query = f"SELECT seq, event_json, {packed} FROM transcript_events WHERE session_id = ?"
    for seq, text, frame in database.execute(f"{query} ORDER BY seq", [session["id"]]):
        subject = f"entry {seq} of session {session['id']}"
        try:
            data = text or zstandard.ZstdDecompressor().stream_reader(frame or b"").read(
                _LARGEST_COMPRESSED
            )
            yield Record(line, jsontext.loads(data, subject), data)
        except zstandard.ZstdError as error:
            yield Problem(line, f"{subject} is damaged: {error}")
        except InvalidInput as error:
            yield Problem(line, str(error))
