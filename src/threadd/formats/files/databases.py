"""SQLite databases, read as the records of a format."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from types import ModuleType

from threadd.common.errors import InvalidInput
from threadd.formats.files import kodelet_database, openai_agents_database, values
from threadd.formats.files.model import OUT_OF_MEMORY, Item, Problem, Record, too_large
from threadd.formats.files.tools import hermes_database, openclaw_database, opencode_database

# These list their sessions, each with values that change when it does, and read them one by one.
_BY_SESSION = (hermes_database, openclaw_database, opencode_database)


def records(path: Path, max_bytes: int, seen: set[str] | None = None) -> Iterator[Item]:
    """A table's columns show which program's database it is. The file is opened read-only.

    `seen` has a digest of each session that was read before, and is left out now. It is updated.
    """
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        database.text_factory = bytes
        tables = _tables(database)
        # SQLite refuses a longer value before it loads it.
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, max_bytes)
        for reader in (kodelet_database, openai_agents_database):
            if reader.recognizes(tables):
                yield from reader.records(database, tables, max_bytes)
                return
        for reader in _BY_SESSION:
            if reader.recognizes(tables):
                yield from _sessions(reader, database, tables, max_bytes, seen)
                return
        yield Record(0, None)  # which no format recognizes


def _sessions(
    reader: ModuleType,
    database: sqlite3.Connection,
    tables: dict[str, list[str]],
    max_bytes: int,
    seen: set[str] | None,
) -> Iterator[Item]:
    """A session's number stands for its line."""
    seen = set() if seen is None else seen
    before = seen.copy()
    seen.clear()
    for number, session in enumerate(reader.sessions(database, tables), 1):
        items: list[Item] = []
        if (version := values.digest(session)) not in before:
            # The transaction keeps a session's tables in step, while the tool goes on writing.
            database.execute("BEGIN")
            try:
                items += reader.records(database, tables, session, number)
            except sqlite3.DataError:
                items.append(Problem(number, too_large(max_bytes)))
            except MemoryError:
                items.append(Problem(number, OUT_OF_MEMORY))
            except InvalidInput as error:
                items.append(Problem(number, str(error)))
            database.rollback()
        seen.add(version)
        yield from items


def _tables(database: sqlite3.Connection) -> dict[str, list[str]]:
    """The columns of each table. A virtual table is left out, since its module may be missing."""
    listed = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
    names = [name.decode(errors="replace") for (name,) in listed]
    query = "SELECT name FROM pragma_table_info(?)"
    return {
        name: [column.decode(errors="replace") for (column,) in database.execute(query, [name])]
        for name in names
    }
