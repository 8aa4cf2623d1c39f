"""The vectors, and which documents they stand for, in SQLite. This runs in a worker.

Adding a document only queues its pieces, so the index follows the log even while the model fails.
Equal pieces share a vector. A rebuild writes a new file, and takes from the old one the vectors
that are still wanted, so erasing costs no embedding.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from threadd.daemon.search.recall.scoring import Near
from threadd.daemon.search.text.index import Document, take_directory
from threadd.daemon.search.vector import nearness, pieces
from threadd.daemon.search.vector.model import Vector
from threadd.daemon.search.vector.nearness import Compared, Signs
from threadd.daemon.search.vector.semantic import Among

# Raise the version when the schema or the cutting of pieces changes.
_VERSION = 2
_SCHEMA = f"""
    begin;
    pragma user_version = {_VERSION};
    create table facts (name primary key, value) without rowid;
    -- The model's name, and what it makes of fixed texts.
    create table probes (model, vector);
    -- A row has its text until it has its vector. One that the model refused has neither.
    create table vectors (
        id integer primary key, namespace, digest, text, vector, unique (namespace, digest)
    );
    create index queued on vectors (id) where text is not null;
    create table pieces (
        owner, seq, vector_id integer, family, role, place, start,
        primary key (owner, seq, vector_id)
    ) without rowid;
    create index by_family on pieces (family);
    create index by_vector on pieces (vector_id);
    -- The vectors that lost a piece since the last commit, and may have no other.
    create table released (id integer primary key);
    create trigger release after delete on pieces begin
        insert or ignore into released values (old.vector_id);
    end;
    commit;
"""
_HAS_A_PIECE = "exists (select 1 from pieces where vector_id = id)"
_EMBEDDED = "from vectors where namespace = ? and vector is not null"
_PIECES = """
    select vector, owner, seq, place, start from pieces cross join vectors on id = vector_id
    where vector is not null and namespace = ? and ? in ('', role) and
"""
_PIECES_OF_A_VECTOR = 16
_ROWS_AT_ONCE = 4096
_SAMPLE = 256
_SAME_MODEL = 0.98  # One model's vectors differ a little with the batch and the processor.


class Vectors:
    def __init__(self, directory: Path | None, store_id: str, discard: bool) -> None:
        """Without a directory, the vectors are kept in memory."""
        take_directory(directory)
        self._store_id = store_id
        self._old: Path | None = None
        # After a change of model the documents must be added again, so no bookmark may be saved.
        self._is_void = False
        # A namespace's entry is loaded when all of it is first asked about.
        self._signs: dict[str, Signs] = {}
        self._db = _connect(None) if directory is None else self._open(directory, discard)

    def _open(self, directory: Path, discard: bool) -> sqlite3.Connection:
        path, old = directory / "vectors.db", directory / "old.db"
        if db := _connect_if_sound(path):
            if not discard and _fact(db, "store") == self._store_id:
                _remove(old)
                return db
            db.close()
            if not old.exists():  # If it does, a rebuild was cut short, and `old` has more.
                path.rename(old)
        _remove(path)
        db = _connect(path)
        if checked := _connect_if_sound(old):
            checked.close()
            self._old = old
            db.execute("attach ? as old", [str(old)])
            with db:
                db.execute("insert into main.probes select * from old.probes order by rowid")
        else:
            _remove(old)
        return db

    def bookmark(self) -> bytes | None:
        position: bytes | None = _fact(self._db, "bookmark")
        return position

    def add(self, documents: Iterable[Document]) -> None:
        with self._db:
            for document in documents:
                owner = document.owner
                of_document = owner.family, document.role, document.place
                for start, text in pieces.of(document):
                    vector_id = self._vector_id(owner.namespace, text)
                    self._db.execute(
                        "insert or ignore into pieces values (?, ?, ?, ?, ?, ?, ?)",
                        (owner.id, document.seq, vector_id, *of_document, start),
                    )

    def _vector_id(self, namespace: str, text: str) -> int:
        db, key = self._db, (namespace, hashlib.blake2b(text.encode(), digest_size=16).digest())
        where = "vectors where namespace = ? and digest = ?"
        found: int | None = _value(db, f"select id from main.{where}", *key)
        if found is None:
            kept = self._old and _value(db, f"select vector from old.{where}", *key)
            row = (*key, None if kept else text, kept)
            found = db.execute("insert into vectors values (null, ?, ?, ?, ?)", row).lastrowid
        assert found is not None
        return found

    def remove(self, spans: Iterable[tuple[bytes, int, int]]) -> None:
        with self._db as db:
            db.executemany("delete from pieces where owner = ? and seq between ? and ?", spans)

    def commit(self, position: bytes) -> None:
        with self._db as db:
            unused = db.execute(f"select id from released where not {_HAS_A_PIECE}").fetchall()
            db.executemany("delete from vectors where id = ?", unused)
            db.execute("delete from released")
            if not self._is_void:
                facts = [("bookmark", position), ("store", self._store_id)]
                db.executemany("insert or replace into facts values (?, ?)", facts)
        if unused:
            for signs in self._signs.values():
                signs.remove([id for (id,) in unused])
        self._forget_old()

    def _forget_old(self) -> None:
        if self._old:
            self._db.execute("detach old")
            _remove(self._old)
            self._old = None
            self._signs.clear()

    def adopt(self, model: str, probes: Sequence[Vector]) -> bool:
        """Use this model from now on. If the vectors are another's, drop them and return False.

        The same name may stand for new weights, so the probes' vectors are compared too.
        """
        made, had = [(model, nearness.quantized(probe)) for probe in probes], self._probes()
        if len(made) != len(had) or not all(map(_is_same_probe, made, had)):
            self._forget_old()
            with self._db as db:
                if had:
                    self._is_void = True
                    for table in ("vectors", "facts", "probes"):
                        db.execute(f"delete from {table}")
                db.executemany("insert into probes values (?, ?)", made)
        return not self._is_void

    def _probes(self) -> list[tuple[str, bytes]]:
        return self._db.execute("select * from main.probes order by rowid").fetchall()

    def backlog(self) -> int:
        return int(_value(self._db, "select count(*) from vectors where text is not null"))

    def queued(self, count: int) -> list[tuple[int, str]]:
        """The newest texts first, so that a large import does not hold up today's turns."""
        statement = f"""
            select id, text from vectors indexed by queued
            where text is not null and {_HAS_A_PIECE} order by id desc limit ?
        """
        return self._db.execute(statement, [count]).fetchall()

    def fill(self, queued: Sequence[tuple[int, str]], vectors: Sequence[Vector | None]) -> None:
        with self._db as db:
            for (id, text), vector in zip(queued, vectors, strict=True):
                # The row may have been deleted meanwhile, and its id given to another text.
                find = "select namespace from vectors where id = ? and text = ?"
                if (namespace := _value(db, find, id, text)) is None:
                    continue
                stored = None if vector is None else nearness.quantized(vector)
                db.execute("update vectors set text = null, vector = ? where id = ?", (stored, id))
                if stored and namespace in self._signs:
                    self._signs[namespace].add([(id, stored)])

    def nearest(self, question: Vector, namespace: str, role: str, among: Among) -> list[Near]:
        """The documents that are nearer to the question than the mean, the nearest first."""
        db, asked = self._db, nearness.quantized(question)

        def compared(condition: str, each: Iterable[Sequence[Any]]) -> Iterator[Compared]:
            cursors = (db.execute(_PIECES + condition, (namespace, role, *one)) for one in each)
            for rows in _batches(chain.from_iterable(cursors)):
                cosines = nearness.cosines(asked, [row[0] for row in rows])
                for cosine, (_, owner, seq, place, start) in zip(cosines, rows, strict=True):
                    yield cosine, owner, seq, place, start

        # The probes stand for unrelated text, of which a small store may have none.
        usual = nearness.cosines(asked, [vector for _, vector in self._probes()])
        if among.scopes is None and among.families is None:
            ids = self._signs_of(namespace, len(asked)).nearest(asked)
            found = list(compared(f"vector_id = ? limit {_PIECES_OF_A_VECTOR}", zip(ids)))
            # Digests are random, so the first in their order are a fair sample.
            first = f"select vector {_EMBEDDED} order by digest limit {_SAMPLE}"
            usual += nearness.cosines(
                asked, [vector for (vector,) in db.execute(first, [namespace])]
            )
        else:
            scopes = among.scopes or ()
            spans = ((owner, *seqs) for scope in scopes for owner, seqs in scope.items())
            found = list(compared("owner = ? and seq between ? and ?", spans))
            found += compared("family = ?", zip(among.families or ()))
            usual += (one[0] for one in found)
        return nearness.standing_out(found, usual)

    def _signs_of(self, namespace: str, dimensions: int) -> Signs:
        if namespace not in self._signs:
            signs = self._signs[namespace] = Signs(dimensions)
            for rows in _batches(self._db.execute(f"select id, vector {_EMBEDDED}", [namespace])):
                signs.add(rows)
        return self._signs[namespace]


def _is_same_probe(made: tuple[str, bytes], had: tuple[str, bytes]) -> bool:
    (model, vector), (old_model, old) = made, had
    if (model, len(vector)) != (old_model, len(old)):
        return False
    return vector == old or nearness.cosines(vector, [old])[0] > _SAME_MODEL


def _batches(rows: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])


def _value(db: sqlite3.Connection, statement: str, *values: Any) -> Any:
    rows = db.execute(statement, values).fetchall()
    return rows[0][0] if rows else None


def _fact(db: sqlite3.Connection, name: str) -> Any:
    return _value(db, "select value from main.facts where name = ?", name)


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:")
    # Locking is exclusive because the directory's is, and then SQLite needs no shared-memory file.
    db.executescript("""
        pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = normal;
        pragma cache_size = -32000;
    """)
    if not _value(db, "pragma user_version"):
        db.executescript(_SCHEMA)
    return db


def _connect_if_sound(path: Path) -> sqlite3.Connection | None:
    """A full disk is no damage, and must not cost the vectors, so that error is raised."""
    if not path.exists():
        return None
    try:
        db = _connect(path)
        if (_value(db, "pragma user_version"), _value(db, "pragma quick_check")) == (
            _VERSION,
            "ok",
        ):
            return db
        db.close()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        pass
    return None


def _remove(path: Path) -> None:
    for file in (path.with_name(f"{path.name}-wal"), path):
        file.unlink(missing_ok=True)
