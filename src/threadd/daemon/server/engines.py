"""Opens the engine that `--store` names."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from threadd.common import atomic
from threadd.common.errors import InvalidInput, importing_extra, quoted
from threadd.common.home import Home
from threadd.daemon.storage.engine import Engine
from threadd.daemon.storage.json.engine import JsonEngine
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.daemon.storage.memory import MemoryEngine

DEFAULT = "lmdb"
MEMORY = "memory"
_NOTE = "last-store"


@dataclass(frozen=True)
class Links:
    """The URLs through which a daemon on PostgreSQL hears from the others, if not its store's."""

    direct: str | None = field(default=None, repr=False)
    redis: str | None = field(default=None, repr=False)


def open_engine(home: Home, store: str | None, links: Links | None = None) -> tuple[Engine, str]:
    """The engine, and its name as `--store` takes it."""
    if store is None and (last := _last_store(home)) != DEFAULT:
        raise InvalidInput(
            f"this home was last served with --store {last}; give that again, or set `store` in"
            f" {home.config}. For the home's own store, give --store {DEFAULT}"
        )
    return _open(home, store or DEFAULT, links or Links())


def remember(home: Home, name: str) -> None:
    """Note the home's store, so that a later start cannot silently serve another."""
    if name not in (_last_store(home), MEMORY):
        note = home.path / _NOTE
        atomic.write(note, os.fsencode(name) + b"\n", note.with_suffix(".new"))


def _last_store(home: Home) -> str:
    note = home.path / _NOTE
    return os.fsdecode(note.read_bytes()).removesuffix("\n") if note.exists() else DEFAULT


def _open(home: Home, store: str, links: Links) -> tuple[Engine, str]:
    kind, _, place = store.partition(":")
    if kind in ("postgresql", "postgres"):
        return _open_postgres(home, store, links)
    if links != Links():
        raise InvalidInput(
            "--store-direct and --redis are for daemons that share --store postgresql://…"
        )
    if store == MEMORY:
        return MemoryEngine(home.path / "incoming"), MEMORY
    if kind == "lmdb":
        own = home.path / "store"
        directory = Path(place).expanduser().absolute() if place else own
        return LmdbEngine(directory), DEFAULT if directory == own else f"lmdb:{directory}"
    if kind == "json" and place:
        directory = Path(place).expanduser().absolute()
        return JsonEngine(directory), f"json:{directory}"
    # The message stops at the first "=", since a connection string may have a password after it.
    raise InvalidInput(
        f"--store {quoted(kind.partition('=')[0])} is no kind of store;"
        " give lmdb:DIR, memory, json:DIR or postgresql://…"
    )


def _open_postgres(home: Home, url: str, links: Links) -> tuple[Engine, str]:
    with importing_extra("a store in PostgreSQL", "postgres"):
        from threadd.daemon.storage.postgres import PostgresEngine
    carrier = None
    if links.redis is not None:
        with importing_extra("--redis", "redis"):
            from threadd.daemon.storage.postgres.redis_carrier import RedisCarrier
        carrier = RedisCarrier(links.redis)
    engine = PostgresEngine(url, home.path / "incoming", direct_url=links.direct, carrier=carrier)
    return engine, engine.name
