"""Rewrites the tables while calls go on. VACUUM would leave the bytes of dead rows in their pages.

Each table is copied in small batches, while a trigger repeats every write in the copy. The copy
then takes the table's place. Only the making of the trigger and that swap lock calls out, and
neither takes longer for a larger table.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from psycopg import errors

from threadd.common.errors import Error, Unavailable
from threadd.common.limits import MIB
from threadd.daemon.storage.engine import Progress, T
from threadd.daemon.storage.postgres.connections import Connection, Pool

_WAIT_SECONDS = 60
_POLL_SECONDS = 0.02
# Calls queue behind a statement that waits for a lock, so it soon gives way, and tries again later.
_LOCK_TIMEOUT, _RETRY_SECONDS = "100ms", 0.2
_BATCH_ROWS, _BATCH_BYTES = 2000, 4 * MIB

# The other tables hold no content, but for `unplaced`, which is nearly empty.
_TABLES = """
    select relname::text from pg_class
    where relnamespace = 'threadd'::regnamespace and relkind = 'r' and relpersistence = 'p'
        and relname not in ('store', 'log_ends', 'unplaced')
    order by relname
"""
_IS_OWNER = """
    select pg_has_role(relowner, 'usage') from pg_class where oid = 'threadd.pairs'::regclass
"""
_COPIES = """
    select relname::text from pg_class
    where relnamespace = 'threadd'::regnamespace and relkind = 'r'
        and relname ~ '^copy_[0-9a-f]{8}$'
"""
# Whether any snapshot, including a standby's, is older than the transaction $1.
_OLDER_SNAPSHOTS = """
    select exists (
        select from pg_stat_activity
        where (datname = current_database() or datname is null) and pid <> pg_backend_pid()
            and age(backend_xmin) >= age($1::text::xid8::xid)
    ) or exists (
        select from pg_replication_slots where age(xmin) >= age($1::text::xid8::xid)
    ) or age(pg_snapshot_xmin(pg_current_snapshot())::xid) > age($1::text::xid8::xid)
"""
# Each column, and its place in the primary key if it has one.
_COLUMNS = """
    select quote_ident(attname), array_position(conkey, attnum)
    from pg_attribute join pg_constraint on conrelid = attrelid and contype = 'p'
    where attrelid = $1::text::regclass and attnum > 0 and not attisdropped order by attnum
"""
# The statements that give the copy $2 what `like` does not take from the table $1.
_LIKENESS = """
    with original as (select * from pg_class where oid = $1::text::regclass)
    select format('alter table %s owner to %s', $2::text, relowner::regrole) from original
    union all
    select format('alter table %s set (%s)', $2::text, unnest(reloptions)) from original
    union all
    select format('alter table %s alter %I set statistics %s', $2::text, attname, attstattarget)
    from original join pg_attribute on attrelid = original.oid
    where attnum > 0 and not attisdropped and attstattarget >= 0
    union all
    select format(
        'grant %s on %s to %s', privilege_type, $2::text,
        case grantee when 0 then 'public' else grantee::regrole::text end
    ) from original, aclexplode(relacl)
"""
# The statements that drop each foreign key from or to the table, and that add it again. The rows
# were valid in the original, so they are not checked.
_FOREIGN_KEYS = """
    select format('alter table %s drop constraint %I', conrelid::regclass, conname), format(
        'alter table %s add constraint %I %s not valid',
        conrelid::regclass, conname, replace(pg_get_constraintdef(oid), ' NOT VALID', '')
    ) from pg_constraint where contype = 'f' and $1::text::regclass in (conrelid, confrelid)
"""
_INDEXES = """
    select relname::text from pg_index join pg_class on oid = indexrelid
    where indrelid = $1::text::regclass
"""


async def compact(pool: Pool, progress: Progress) -> None:
    """Run this on one daemon at a time. If it fails, `remove_copies` tidies up."""
    async with pool.connection() as connection:
        if not await connection.value(_IS_OWNER):
            raise Error("only the role that owns threadd's tables can compact them; connect as it")
        await _remove_copies(connection)
        # CLUSTER keeps the deleted rows that an open transaction can still see.
        await _wait_for_older_snapshots(connection)
        cluster = "cluster threadd.unplaced using unplaced_pkey"
        await _exclusively(connection, ["threadd.unplaced"], cluster)
        tables = [name for (name,) in await connection.query(_TABLES)]
        for done, table in enumerate(tables):
            progress(done, len(tables))
            await _Rewrite(connection, table).run()
        # The old files are emptied even if this role may not force a checkpoint.
        with suppress(errors.InsufficientPrivilege):
            await connection.raw.execute("checkpoint")


async def has_copies(pool: Pool) -> bool:
    return bool(await pool.query(_COPIES))


async def remove_copies(pool: Pool) -> None:
    """Remove what an interrupted compaction left, since its trigger doubles the cost of writes."""
    async with pool.connection() as connection:
        await _remove_copies(connection)


async def _remove_copies(connection: Connection) -> None:
    for (name,) in await connection.query(_COPIES):
        await _wait_for_older_snapshots(connection)
        copy = f"threadd.{name}"
        await _exclusively(connection, [], f"drop function {copy} cascade", f"drop table {copy}")


class _Rewrite:
    """The copy's name is new, so a daemon that wakes up in an old compaction can only fail."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name, self._copy_name = name, f"copy_{secrets.token_hex(4)}"
        self._table, self._copy = f"threadd.{name}", f"threadd.{self._copy_name}"
        self._columns: list[str] = []
        self._key: list[str] = []
        self._batch_rows = _BATCH_ROWS

    async def run(self) -> None:
        columns = await self._connection.query(_COLUMNS, self._table)
        self._columns = [name for name, _ in columns]
        self._key = [name for _, name in sorted((at, name) for name, at in columns if at)]
        await self._make_copy()
        await self._fill()
        # A snapshot from before now would find the copy incomplete.
        await _wait_for_older_snapshots(self._connection)
        await self._swap()

    async def _make_copy(self) -> None:
        table, copy, key = self._table, self._copy, ", ".join(self._key)
        likeness = await self._connection.query(_LIKENESS, table, copy)
        await _exclusively(
            self._connection,
            [table],
            f"create table {copy} (like {table} including all)",
            *(statement for (statement,) in likeness),
            f"""
            create function {copy}() returns trigger language plpgsql set enable_seqscan = off as $$
            begin
                if tg_op = 'DELETE' then
                    delete from {copy} where ({key}) = ({_each("old.{}", self._key)});
                else
                    insert into {copy} values (new.*) on conflict ({key})
                    do update set {_each("{0} = excluded.{0}", self._columns)};
                end if;
                return null;
            end $$
            """,
            f"""
            create trigger {self._copy_name} after insert or update or delete on {table}
            for each row execute function {copy}()
            """,
        )

    async def _fill(self) -> None:
        """Rows after the one that is last now are new, so the trigger copies them."""
        key, descending = ", ".join(self._key), _each("{} desc", self._key)
        ends = await self._connection.query(
            f"select {key} from {self._table} order by {descending} limit 1"
        )
        reached: tuple[Any, ...] | None = ()
        while ends and reached is not None:
            reached = await _patiently(partial(self._copy_batch, reached, ends[0]))

    async def _copy_batch(
        self, after: tuple[Any, ...], end: tuple[Any, ...]
    ) -> tuple[Any, ...] | None:
        """Copy the next rows, and return the last one's key, or None if there were none.

        The rows are locked, so that none is deleted between its reading and its writing.
        """
        table, key, width = self._table, ", ".join(self._key), len(self._key)
        within = f"({key}) <= ({_each('${}', range(1, width + 1))})"
        if after:
            within += f" and ({key}) > ({_each('${}', range(width + 1, 2 * width + 1))})"
        size = " + ".join(f"coalesce(pg_column_size({name}), 0)" for name in self._columns)
        last_of_batch = f"""
            select {key} from (
                select {key}, sum({size}) over (order by {key}) - ({size}) as before
                from {table} where {within} order by {key} limit {self._batch_rows}
            ) as batch where before < {_BATCH_BYTES} order by {_each("{} desc", self._key)} limit 1
        """
        copy_rows = f"""
            insert into {self._copy} select * from {table} where {within} order by {key} for share
            on conflict do nothing
        """
        # If this batch meets a lock, the next is smaller, and so less likely to.
        rows, self._batch_rows = self._batch_rows, max(self._batch_rows // 2, 1)
        async with _giving_way(self._connection) as connection:
            if found := await connection.query(last_of_batch, *end, *after):
                await connection.query(copy_rows, *found[0], *after)
        self._batch_rows = min(2 * rows, _BATCH_ROWS)
        return found[0] if found else None

    async def _swap(self) -> None:
        table, copy = self._table, self._copy
        foreign_keys = await self._connection.query(_FOREIGN_KEYS, table)
        indexes = await self._connection.query(_INDEXES, copy)
        await _exclusively(
            self._connection,
            [table, copy],
            f"lock {table}",
            *(drop for drop, _ in foreign_keys),
            f"drop table {table}",
            f"drop function {copy}",
            f"alter table {copy} rename to {self._name}",
            *(
                f"alter index threadd.{name} rename to {name.replace(self._copy_name, self._name)}"
                for (name,) in indexes
            ),
            *(add for _, add in foreign_keys),
        )


def _each(pattern: str, items: list[str] | range) -> str:
    return ", ".join(map(pattern.format, items))


async def _exclusively(connection: Connection, tables: list[str], *statements: str) -> None:
    """Run statements that lock calls out of the tables, in one round trip.

    A weaker lock comes first. It holds up no call, so it can wait until autovacuum yields.
    """
    script = [
        f"set local lock_timeout = '{_WAIT_SECONDS}s'",
        *(f"lock {table} in share update exclusive mode" for table in tables),
        f"set local lock_timeout = '{_LOCK_TIMEOUT}'",
        *statements,
    ]
    # The statements of one query are one transaction, so no lock is held while the daemon runs.
    await _patiently(lambda: connection.raw.execute("; ".join(script), prepare=False))


@asynccontextmanager
async def _giving_way(connection: Connection) -> AsyncIterator[Connection]:
    await connection.begin()
    await connection.raw.execute(
        f"set local lock_timeout = '{_LOCK_TIMEOUT}'; set local enable_seqscan = off;"
        " set local enable_bitmapscan = off; set local jit = off",
        prepare=False,
    )
    try:
        yield connection
    except (errors.LockNotAvailable, errors.DeadlockDetected):
        await connection.raw.execute("rollback")
        raise
    await connection.query("commit")


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(errors.LockNotAvailable, errors.DeadlockDetected):
            return await attempt()
        await asyncio.sleep(_RETRY_SECONDS)
    raise _in_use()


async def _wait_for_older_snapshots(connection: Connection) -> None:
    now = await connection.value("select pg_current_xact_id()::text")
    deadline = time.monotonic() + _WAIT_SECONDS
    while await connection.value(_OLDER_SNAPSHOTS, now):
        if time.monotonic() > deadline:
            raise _in_use()
        await asyncio.sleep(_POLL_SECONDS)


def _in_use() -> Unavailable:
    return Unavailable(
        "a long transaction on the database, such as a backup, keeps deleted rows alive;"
        " compact again when it has ended"
    )
