-- The tables, as the first release made them. additions.sql and functions.sql have the rest.

create table threadd.store (
    format integer not null,
    id bytea not null
);

-- Everything in keys.py. `stamp` is the time of the commit that wrote the pair.
create table threadd.pairs (
    stamp bigint not null,
    key bytea primary key,
    value bytea not null
) with (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.02);

-- What each commit logged, until `place` gives it positions.
create table threadd.unplaced (
    xid xid8 primary key default pg_current_xact_id(),
    topics bytea[] not null,
    payloads bytea[] not null
);

create table threadd.log (
    position bigint primary key,
    topic bytea not null,
    payload bytea not null
);
create index on threadd.log (topic, position);

-- This table has one row. No row of `unplaced` is older than `horizon`, so a scan can skip the dead
-- rows before it. Another server may number its transactions anew, so `horizon` is valid only for
-- the server that started at `started`.
create table threadd.log_ends (
    floor bigint not null,
    head bigint not null,
    horizon xid8 not null,
    started timestamptz not null
);
insert into threadd.log_ends values (0, 0, '0', '-infinity');

create table threadd.blobs (
    sha256 bytea primary key,
    kept_at timestamptz not null
);

create table threadd.blob_pieces (
    sha256 bytea references threadd.blobs on delete cascade,
    number integer,
    content bytea not null,
    primary key (sha256, number)
);

-- Content is compressed already. Statistics are off, as their samples would outlive deleted content.
alter table threadd.pairs
    alter value set storage external, alter key set statistics 0, alter value set statistics 0;
alter table threadd.unplaced
    alter topics set storage external,
    alter payloads set storage external,
    alter topics set statistics 0, alter payloads set statistics 0;
alter table threadd.log alter payload set statistics 0;
alter table threadd.blob_pieces alter content set storage external, alter content set statistics 0;
