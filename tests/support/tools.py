"""Writes histories as coding tools do, and puts them where each tool keeps its own."""

import json
import shutil
import sqlite3
from contextlib import closing

import zstandard
from support.importing import SAMPLE, sample

# The variables that move a tool's history, which a test must not inherit from its user.
VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "KODELET_BASE_PATH", "OPENCODE_DB", "GEMINI_CLI_HOME"),
    *("COPILOT_HOME", "VSCODE_APPDATA", "VSCODE_PORTABLE", "HERMES_HOME", "OPENCLAW_HOME"),
    *("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR", "OPENCLAW_STATE_DIR"),
    *("XDG_DATA_HOME", "XDG_CONFIG_HOME"),
)


def at_home(home):
    """The environment of a user whose tools all keep their histories under `home`."""
    return dict.fromkeys(VARIABLES) | {"HOME": str(home)}


def put(path, content):
    """Write a file and its folders. `content` is text, or the name of a format for its sample."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if content in SAMPLE:
        shutil.copy(SAMPLE[content], path)
    else:
        path.write_text(content)
    return path


def write_tables(path, **tables):
    """Replace the rows of a database in WAL mode. Lists and objects are stored as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        for table, rows in tables.items():
            columns = list({column: None for row in rows for column in row})
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(columns)})")
            database.execute(f"DELETE FROM {table}")
            for row in rows:
                cells = [json.dumps(v) if isinstance(v, dict | list) else v for v in row.values()]
                marks = ", ".join("?" * len(row))
                database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", cells)
    return path


def opencode_database(path, *exports):
    sessions, messages, parts = [], [], []
    for export in exports:
        info = export["info"]
        names = {key: info.get(key) for key in ("id", "slug", "directory", "title", "revert")}
        times = {f"time_{name}": time for name, time in info["time"].items()}
        sessions.append(names | times | {"parent_id": info.get("parentID")})
        for message in export["messages"]:
            data = dict(message["info"])
            id, time = f"{data.pop('id')}", data["time"]
            row = {"session_id": info["id"], "time_created": time["created"]}
            messages.append(row | {"id": id, "time_updated": max(time.values()), "data": data})
            parts += [
                row | {"id": f"prt_{id}_{number}", "message_id": id, "data": part}
                for number, part in enumerate(message["parts"])
            ]
    return write_tables(path, session=sessions, message=messages, part=parts)


def hermes_database(path, *exports):
    sessions = [{key: each[key] for key in each if key != "messages"} for each in exports]
    rows = [row | {"session_id": each["id"]} for each in exports for row in each["messages"]]
    return write_tables(path, sessions=sessions, messages=rows)


def openclaw_database(path, id, title):
    """A session with the entries of pi's sample, every other one compressed."""
    header, *entries = sample("pi")[:-1]
    rows = []
    for seq, entry in enumerate([header | {"id": id}, *entries]):
        text = json.dumps(entry | {"timestamp": entry["timestamp"].replace("2026", "2025")})
        packed = zstandard.compress(text.encode()) if seq % 2 else None
        row = {"session_id": id, "seq": seq, "event_zstd": packed}
        rows.append(row | {"event_json": None if packed else text})
    node = {"session_key": "agent:main:main", "current_session_id": id, "label": title}
    nodes = [node | {"display_name": None, "spawned_by": None}]
    return write_tables(path, transcript_events=rows, session_nodes=nodes)
