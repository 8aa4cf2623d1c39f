"""The vectors, in SQLite with sqlite-vec. This runs in a worker.

Adding a document only queues its pieces, so the index follows the log even while the model fails.
Equal pieces share a vector. A rebuild writes a new file, and takes from the old one the vectors
that are still wanted, so erasing costs no embedding.
"""

import hashlib
import heapq
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import apsw
import numpy as np
import sqlite_vec  # type: ignore[import-untyped]

from threadd.daemon.search.recall.scoring import Near
from threadd.daemon.search.text.index import Document, take_directory
from threadd.daemon.search.vector import pieces
from threadd.daemon.search.vector.model import Vector
from threadd.daemon.search.vector.semantic import Among

# Raise the version when the schema or the cutting of pieces changes.
_VERSION = 1
_SCHEMA = f"""
    pragma user_version = {_VERSION};
    create table facts (name primary key, value) without rowid;
    -- A row has its text until it has its vector. One that the model refused has neither.
    create table vectors (
        id integer primary key, namespace, digest, text, vector, unique (digest, namespace)
    );
    create index queued on vectors (id) where text is not null;
    create table pieces (
        owner, seq, vector_id, family, role, place, start, primary key (owner, seq, vector_id)
    ) without rowid;
    create index by_family on pieces (family);
    create index by_vector on pieces (vector_id);
    -- The vectors that lost a piece since the last commit, and may have no other.
    create table released (id integer primary key);
    create trigger release after delete on pieces begin
        insert or ignore into released values (old.vector_id);
    end;
"""
# The signs of each vector's numbers. A whole namespace is searched by these first.
_SIGNS = "create virtual table signs using vec0 (namespace text partition key, bits bit[{}])"
_DISTANCES = """
    select vec_distance_cosine(vec_int8(vector), vec_int8(?)), owner, seq, place, start
    from pieces cross join vectors on id = vector_id
    where vector is not null and namespace = ? and ? in ('', role) and
"""
_HAS_A_PIECE = "exists (select 1 from pieces where vector_id = id)"
_NEAREST_BY_SIGNS = 512
_PIECES_OF_A_VECTOR = 16
_SAMPLE = 256
_MOST_NEAR = 512
_SAME_MODEL = 0.98  # One model's vectors differ a little with the batch and the processor.
_LEAST_DEVIATION = 1e-3

# A piece's cosine distance from the question, then its owner, seq, place and start.
_Row = tuple[Any, ...]


class Vectors:
    def __init__(self, directory: Path | None, store_id: str, discard: bool) -> None:
        """Without a directory, the vectors are kept in memory."""
        take_directory(directory)
        self._store_id = store_id
        self._old: Path | None = None
        # After a change of model the documents must be added again, so no bookmark may be saved.
        self._is_void = False
        self._db = _connect(None) if directory is None else self._open(directory, discard)

    def _open(self, directory: Path, discard: bool) -> apsw.Connection:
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
            if model := _fact(db, "model", "old"):
                _set_model(db, model, _fact(db, "probes", "old"), _fact(db, "dimensions", "old"))
        else:
            _remove(old)
        return db

    def bookmark(self) -> bytes | None:
        position: bytes | None = _fact(self._db, "bookmark")
        return position

    def add(self, documents: Iterable[Document]) -> None:
        with self._db:
            for document in documents:
                owner, seq, role, place = (
                    document.owner,
                    document.seq,
                    document.role,
                    document.place,
                )
                for start, text in pieces.of(document):
                    vector_id = self._vector_id(owner.namespace, text)
                    self._db.execute(
                        "insert or ignore into pieces values (?, ?, ?, ?, ?, ?, ?)",
                        (owner.id, seq, vector_id, owner.family, role, place, start),
                    )

    def _vector_id(self, namespace: str, text: str) -> int:
        key = hashlib.blake2b(text.encode(), digest_size=16).digest(), namespace
        where = "vectors where digest = ? and namespace = ?"
        found: int | None = self._db.execute(f"select id from main.{where}", key).get
        if found is None:
            insert = "insert into vectors (digest, namespace, text) values (?, ?, ?)"
            self._db.execute(insert, (*key, text))
            found = self._db.last_insert_rowid()
            if self._old and (kept := self._db.execute(f"select vector from old.{where}", key).get):
                self._put(found, kept)
        return found

    def remove(self, spans: Iterable[tuple[bytes, int, int]]) -> None:
        with self._db:
            self._db.executemany(
                "delete from pieces where owner = ? and seq between ? and ?", spans
            )

    def commit(self, position: bytes) -> None:
        with self._db as db:
            unused = "select id from released where not " + _HAS_A_PIECE
            ids = db.execute(unused).fetchall()
            db.executemany("delete from vectors where id = ?", ids)
            if _fact(db, "model"):
                db.executemany("delete from signs where rowid = ?", ids)
            db.execute("delete from released")
            if not self._is_void:
                _set_facts(db, bookmark=position, store=self._store_id)
        self._forget_old()

    def _forget_old(self) -> None:
        if self._old:
            self._db.execute("detach old")
            _remove(self._old)
            self._old = None

    def adopt(self, model: str, probes: Sequence[Vector]) -> bool:
        """Use this model from now on. If the vectors are another's, drop them and return False.

        The same name may stand for new weights, so what it makes of fixed texts is compared too.
        """
        db, made = self._db, np.stack([_quantized(probe) for probe in probes])
        had = _fact(db, "model")
        is_alike = had == model and _fact(db, "dimensions") == made.shape[1]
        if is_alike and min(map(_cosine, made, self._probes())) > _SAME_MODEL:
            return not self._is_void
        self._forget_old()
        with db:
            if had:
                self._is_void = True
                db.execute("drop table signs; delete from vectors; delete from facts")
            _set_model(db, model, made.tobytes(), made.shape[1])
        return not self._is_void

    def _probes(self) -> Any:
        numbers = np.frombuffer(_fact(self._db, "probes"), np.int8)
        return numbers.reshape(-1, _fact(self._db, "dimensions"))

    def backlog(self) -> int:
        return int(self._db.execute("select count(*) from vectors where text is not null").get)

    def queued(self, count: int) -> list[tuple[int, str]]:
        """The newest texts first, so that a large import does not hold up today's turns."""
        statement = f"""
            select id, text from vectors indexed by queued
            where text is not null and {_HAS_A_PIECE} order by id desc limit ?
        """
        return [(id, text) for id, text in self._db.execute(statement, [count])]

    def fill(self, queued: Sequence[tuple[int, str]], vectors: Sequence[Vector | None]) -> None:
        with self._db as db:
            for (id, text), vector in zip(queued, vectors, strict=True):
                # The row may have been deleted meanwhile, and its id given to another text.
                if db.execute("select text from vectors where id = ?", [id]).get == text:
                    self._put(id, None if vector is None else _quantized(vector).tobytes())

    def _put(self, id: int, vector: bytes | None) -> None:
        update = "update vectors set text = null, vector = ? where id = ? returning namespace"
        namespace = self._db.execute(update, (vector, id)).get
        if vector is not None:
            insert = "insert into signs (rowid, namespace, bits) values (?, ?, vec_bit(?))"
            self._db.execute(insert, (id, namespace, _signs(vector)))

    def nearest(self, question: Vector, namespace: str, role: str, among: Among) -> list[Near]:
        """The documents that are nearer to the question than the mean, the nearest first."""
        asked = _quantized(question)

        def rows(condition: str, each: Iterable[Sequence[Any]]) -> list[_Row]:
            given = ((asked.tobytes(), namespace, role, *values) for values in each)
            found = self._db.executemany(_DISTANCES + condition, given)
            return [row for row in found if row[0] is not None]  # A vector of zeros has none.

        if among.scopes is not None:
            spans = ((owner, *seqs) for scope in among.scopes for owner, seqs in scope.items())
            found = usual = rows("owner = ? and seq between ? and ?", spans)
        elif among.families is not None:
            found = usual = rows("family = ?", zip(among.families))
        else:
            of_vector = f"vector_id = ? limit {_PIECES_OF_A_VECTOR}"
            found = rows(of_vector, self._nearest_ids(asked.tobytes(), namespace))
            # Digests are random, so the first in their order are a fair sample.
            sample = f"select id from vectors where namespace = ? order by digest limit {_SAMPLE}"
            usual = rows("vector_id = ? limit 1", self._db.execute(sample, [namespace]).fetchall())
        # The probes stand for unrelated text, of which a small store may have none.
        unrelated = [1 - _cosine(asked, probe) for probe in self._probes()]
        return _standing_out(found, [row[0] for row in usual] + unrelated)

    def _nearest_ids(self, vector: bytes, namespace: str) -> list[_Row]:
        statement = (
            "select rowid from signs where bits match vec_bit(?) and k = ? and namespace = ?"
        )
        return self._db.execute(
            statement, (_signs(vector), _NEAREST_BY_SIGNS, namespace)
        ).fetchall()


def _standing_out(rows: list[_Row], usual: list[float]) -> list[Near]:
    """Models differ in their range of distances, so nearness is counted in standard deviations."""
    mean, deviation = float(np.mean(usual)), max(float(np.std(usual)), _LEAST_DEVIATION)
    best: dict[tuple[bytes, int], Near] = {}
    for distance, owner, seq, place, start in heapq.nsmallest(_MOST_NEAR, rows):
        if distance < mean - _LEAST_DEVIATION:
            near = Near(owner, seq, place, start, (mean - distance) / deviation)
            best.setdefault((owner, seq), near)
    return list(best.values())


def _quantized(vector: Vector) -> Any:
    """One byte for each number. A cosine ignores the scale, so each vector uses the whole range."""
    numbers = np.nan_to_num(np.asarray(vector, np.float64))
    return np.rint(numbers / (np.abs(numbers).max() or 1) * 127).astype(np.int8)


def _signs(vector: bytes) -> bytes:
    return np.packbits(np.frombuffer(vector, np.int8) > 0).tobytes()


def _cosine(left: Any, right: Any) -> float:
    left, right = left.astype(np.float64), right.astype(np.float64)
    lengths = np.linalg.norm(left) * np.linalg.norm(right)
    return float(left @ right / lengths if lengths else np.array_equal(left, right))


def _set_model(db: apsw.Connection, model: str, probes: bytes, dimensions: int) -> None:
    with db:
        db.execute(_SIGNS.format(-(-dimensions // 8) * 8))
        _set_facts(db, model=model, probes=probes, dimensions=dimensions)


def _fact(db: apsw.Connection, name: str, schema: str = "main") -> Any:
    return db.execute(f"select value from {schema}.facts where name = ?", [name]).get


def _set_facts(db: apsw.Connection, **facts: Any) -> None:
    db.executemany("insert or replace into main.facts values (?, ?)", facts.items())


def _connect(path: Path | None) -> apsw.Connection:
    db = apsw.Connection(":memory:" if path is None else str(path))
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    # Locking is exclusive because the directory is, and then SQLite needs no shared-memory file.
    settings = {"locking_mode": "exclusive", "journal_mode": "wal", "synchronous": "normal"}
    for name, value in {**settings, "cache_size": -32_000}.items():
        db.pragma(name, value)
    if not db.pragma("user_version"):
        with db:
            db.execute(_SCHEMA)
    return db


def _connect_if_sound(path: Path) -> apsw.Connection | None:
    try:
        db = _connect(path) if path.exists() else None
        if db and db.pragma("user_version") == _VERSION and db.pragma("quick_check") == "ok":
            return db
    except (apsw.CorruptError, apsw.NotADBError):
        pass
    return None


def _remove(path: Path) -> None:
    for file in (path.with_name(f"{path.name}-wal"), path):
        file.unlink(missing_ok=True)
