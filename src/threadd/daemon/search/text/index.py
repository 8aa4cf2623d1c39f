"""The tantivy index. It holds terms and ids, but not the text itself.

A document is a turn, under its segment and seq, or a title or summary, under its thread's uid
and seq 0. That segment id or uid is the document's *owner*. Threads that began with the same
segment, and so may share turns, are a *family*.
"""

import fcntl
import hashlib
import os
import shutil
import struct
import unicodedata
import zlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import tantivy
from tantivy import FieldType, Query

from threadd.common.jsontext import loads_plain
from threadd.common.search import words
from threadd.daemon.search.text import content
from threadd.daemon.search.text.pending import Pending

# Raise the version when the schema, the weights or the splitting of words changes.
_VERSION = f"2/unicode {unicodedata.unidata_version}"
_WRITER_BYTES = 48_000_000
# An owner's id changes its weight by up to this share. tantivy then orders equal matches in the
# same way for any limit, so a search need not fetch them all to find the first few.
_TIE_BREAK = 2**-10
# Each commit adds a bookmark. Deleting one makes a commit open every segment, so they may pile up.
MOST_BOOKMARKS = 64

# An owner is also stored as two integers, because tantivy reads back only numbers quickly.
OWNER_HALVES = struct.Struct(">QQ")
# A tantivy file ends with the length of its JSON footer and a magic number.
_FOOTER_END = struct.Struct("<II")


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name="words")
    builder.add_text_field("stems", tokenizer_name="stems", index_option="freq")
    builder.add_text_field("about", tokenizer_name="stems", index_option="basic")
    for factor in ("weight", "strength"):
        builder.add_float_field(factor, fast=True)
    for label in ("namespace", "role", "owner"):
        builder.add_text_field(label, tokenizer_name="raw", index_option="basic")
    for number in ("owner_high", "owner_low", "seq", "place"):
        builder.add_unsigned_field(number, fast=True)
    builder.add_unsigned_field("family", indexed=True, fast=True)
    # The log position is kept in a document of its own, so that it commits with the others.
    builder.add_text_field("bookmark", stored=True, tokenizer_name="raw", index_option="basic")
    return builder.build()


SCHEMA = _schema()
_BOOKMARK = Query.term_query(SCHEMA, "bookmark", "bookmark", "basic")


class Owner(NamedTuple):
    id: bytes
    namespace: str
    family: int


class Document(NamedTuple):
    owner: Owner
    seq: int
    role: str
    text: str
    weight: float
    # The turn's place among its thread's messages. Unlike seqs, places skip events.
    place: int = 0
    author: str = ""
    # The month in which the turn was written, as in "march 2026".
    month: str = ""


def family_of(root: bytes) -> int:
    """The number of the family whose threads begin with the segment `root`.

    It only narrows a search, so a collision is harmless. It is small enough for JSON.
    """
    return int.from_bytes(hashlib.blake2b(root, digest_size=6).digest())


def labelled(field: str, value: str) -> Query:
    return Query.term_query(SCHEMA, field, value, "basic")


def turns_of(owner: bytes, first: int, last: int) -> Query:
    seqs = Query.range_query(SCHEMA, "seq", FieldType.Unsigned, first, last)
    return labelled("owner", owner.hex()).and_must_match(seqs)


class Index:
    """Changes show in `searcher` once they are committed."""

    def __init__(self, directory: Path | None, store_id: str) -> None:
        """Without a directory, the index is kept in memory."""
        self._identity = [_VERSION, store_id]
        self._bookmark: bytes | None = None
        self.pending = Pending()
        if directory is None:
            self._open(None)
        else:
            self._recover(directory)
        self._writer = self._index.writer(_WRITER_BYTES, num_threads=1)
        self._writer.garbage_collect_files()  # A crash may have left unused files.

    def _recover(self, directory: Path) -> None:
        """Open the index, or start an empty one in place of any that cannot be used."""
        try:
            _verify(directory)
            self._open(directory)
            self._bookmark = self._stored_bookmark()
        except (OSError, ValueError, LookupError, TypeError, struct.error):
            pass
        if self._bookmark is None:
            _clear(directory)
            self._open(directory)

    def _open(self, directory: Path | None) -> None:
        self._index = tantivy.Index(SCHEMA, None if directory is None else str(directory))
        self._index.config_reader("manual")
        self._index.register_tokenizer("words", words.analyzer(stemmed=False))
        self._index.register_tokenizer("stems", words.analyzer(stemmed=True))
        self.searcher = self._index.searcher()

    def _stored_bookmark(self) -> bytes | None:
        hits = self.searcher.search(_BOOKMARK, MOST_BOOKMARKS).hits
        _, *identity, position = max(self.searcher.doc(at)["bookmark"] for _, at in hits)
        return bytes.fromhex(position) if identity == self._identity else None

    def bookmark(self) -> bytes | None:
        """The log position saved by the last commit, or None for a new index."""
        return self._bookmark

    def add(self, documents: Iterable[Document]) -> None:
        # All are made first. If they trickled in, tantivy's thread would be woken for each.
        made = []
        for document in documents:
            if terms := words.indexed(document.text):
                about = _about(document.author, document.month)
                self.pending.note_added(terms)
                self.pending.note_added(about)
                made.append(_for_tantivy(document, terms, about))
        for one in made:
            self._writer.add_document(one)

    def remove(self, spans: Iterable[tuple[bytes, int, int]]) -> None:
        """Remove documents, given as an owner and a first and last seq."""
        for owner, first, last in spans:
            self.pending.note_removed()
            if last:
                self._writer.delete_documents_by_query(turns_of(owner, first, last))
            else:
                self._writer.delete_documents_by_term("owner", owner.hex())

    def commit(self, position: bytes) -> None:
        """Make the changes durable, with the position in the log that they reach."""
        bookmark = tantivy.Document()
        for value in ("bookmark", *self._identity, position.hex()):
            bookmark.add_text("bookmark", value)
        if len(self.searcher.search(_BOOKMARK, MOST_BOOKMARKS).hits) == MOST_BOOKMARKS:
            self._writer.delete_documents_by_query(_BOOKMARK)
        self._writer.add_document(bookmark)
        self._writer.commit()
        self._index.reload()
        self.searcher = self._index.searcher()
        self._bookmark, self.pending = position, Pending()


@lru_cache(maxsize=256)
def _about(author: str, month: str) -> str:
    """The terms by which Recall, but not Search, finds who wrote a turn and when."""
    return f"{words.indexed(author)} {month}"


def _for_tantivy(document: Document, terms: str, about: str) -> tantivy.Document:
    owner = document.owner
    weight = document.weight * (1 + _TIE_BREAK * zlib.crc32(owner.id) / 2**32)
    made = tantivy.Document()
    made.add_text("words", terms)
    made.add_text("stems", terms)
    made.add_text("about", about)
    made.add_float("weight", 2**weight - 2)  # tantivy multiplies by log2(2 + value)
    made.add_float("strength", content.strength(document.weight, len(document.text)))
    made.add_text("namespace", owner.namespace)
    made.add_text("role", document.role)
    made.add_text("owner", owner.id.hex())
    high, low = OWNER_HALVES.unpack(owner.id)
    made.add_unsigned("owner_high", high)
    made.add_unsigned("owner_low", low)
    made.add_unsigned("seq", document.seq)
    made.add_unsigned("place", document.place)
    made.add_unsigned("family", owner.family)
    return made


def open_index(directory: Path | None, store_id: str, discard: bool) -> Index:
    """Set up the search worker."""
    take_directory(directory)
    if directory is not None and discard:
        _clear(directory)
    return Index(directory, store_id)


def take_directory(directory: Path | None) -> None:
    """Make this process the worker of an index. The directory stays locked until it ends."""
    os.nice(5)  # Writers get the CPU first, and the index catches up later.
    if directory is not None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The worker of a daemon that was just killed may not have exited yet.
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX)


def _clear(directory: Path) -> None:
    """Empty the directory but keep it, because the lock on it keeps other writers out."""
    for path in directory.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _verify(directory: Path) -> None:
    """Check each live file's checksum. tantivy does not, and would give wrong hits or none."""
    for segment in loads_plain((directory / "meta.json").read_bytes())["segments"]:
        for path in directory.glob(segment["segment_id"].replace("-", "") + ".*"):
            deletes = segment["deletes"]
            if path.suffix != ".del" or (deletes and path.stem.endswith(f".{deletes['opstamp']}")):
                _verify_file(path)


def _verify_file(path: Path) -> None:
    with path.open("rb") as file:
        end = file.seek(-_FOOTER_END.size, 2)
        length, _ = _FOOTER_END.unpack(file.read())
        left = file.seek(end - length)
        expected = loads_plain(file.read(length))["crc"]
        file.seek(0)
        checksum = 0
        while block := file.read(min(left, 1 << 20)):
            checksum = zlib.crc32(block, checksum)
            left -= len(block)
    if checksum != expected:
        raise ValueError(f"{path.name} fails its checksum")
