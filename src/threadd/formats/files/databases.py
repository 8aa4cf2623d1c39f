"""SQLite databases, read as the records of a format."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from threadd.formats.files import kodelet_database, openai_agents_database
from threadd.formats.files.model import Item, Record


def records(path: Path, max_bytes: int) -> Iterator[Item]:
    """A table's columns show which program's database it is. The file is opened read-only."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        database.text_factory = bytes
        tables = _tables(database)
        # SQLite refuses a longer value before it loads it.
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, max_bytes)
        for reader in (kodelet_database, openai_agents_database):
            if reader.recognizes(tables):
                yield from reader.records(database, tables, max_bytes)
                return
        yield Record(0, None)  # which no format recognizes


def _tables(database: sqlite3.Connection) -> dict[str, list[str]]:
    """The columns of each table. A virtual table is left out, since its module may be missing."""
    listed = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
    names = [name.decode(errors="replace") for (name,) in listed]
    query = "SELECT name FROM pragma_table_info(?)"
    return {
        name: [column.decode(errors="replace") for (column,) in database.execute(query, [name])]
        for name in names
    }
