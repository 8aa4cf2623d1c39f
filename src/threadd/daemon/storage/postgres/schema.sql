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

create view threadd.waiting as
select * from threadd.unplaced
where xid >= (
    select case when started = pg_postmaster_start_time() then horizon else '0' end
    from threadd.log_ends
);

-- Each number is a lock's id, doubled, plus one if it is exclusive. With `patient`, this waits for a
-- busy lock. Without it, this returns false.
create function threadd.lock(locks bigint[], patient boolean) returns boolean
language plpgsql as $$
declare
    one bigint;
begin
    foreach one in array locks loop
        if one & 1 = 1 then
            if pg_try_advisory_xact_lock(one >> 1) then continue; end if;
            if not patient then return false; end if;
            perform pg_advisory_xact_lock(one >> 1);
        else
            if pg_try_advisory_xact_lock_shared(one >> 1) then continue; end if;
            if not patient then return false; end if;
            perform pg_advisory_xact_lock_shared(one >> 1);
        end if;
    end loop;
    return true;
end $$;

-- Lock, check that all that was read still holds, and write. The stamp of an absent key is 0.
create function threadd.apply(
    locks bigint[], patient boolean,
    read_keys bytea[], read_stamps bigint[],
    lows bytea[], highs bytea[], digests bytea[],
    needed_blobs bytea[],
    new_stamp bigint, put_keys bytea[], put_values bytea[], deleted_keys bytea[],
    new_topics bytea[], new_payloads bytea[], trim_upto bigint,
    vouch boolean
) returns text
language plpgsql as $$
begin
    if not threadd.lock(locks, patient) then
        return 'busy';
    end if;
    if exists (
        select from unnest(read_keys, read_stamps) as seen (key, stamp)
        where seen.stamp <> coalesce((select stamp from threadd.pairs where key = seen.key), 0)
    ) or exists (
        select from unnest(lows, highs, digests) as seen (low, high, digest)
        where seen.digest <> (
            select sha256(coalesce(string_agg(key || int8send(stamp), '' order by key), ''))
            from threadd.pairs where key >= seen.low and key < seen.high
        )
    ) then
        return 'stale';
    end if;
    -- Z is there during a restore, which brings the blobs last.
    if cardinality(needed_blobs) > 0 and not exists (select from threadd.pairs where key = 'Z') then
        if cardinality(needed_blobs) > (
            select count(*)
            from (select from threadd.blobs where sha256 = any (needed_blobs) for key share) as kept
        ) then
            return 'discarded';
        end if;
    end if;

    delete from threadd.pairs where key = any (deleted_keys);
    insert into threadd.pairs
    select new_stamp, * from unnest(put_keys, put_values)
    on conflict (key) do update set stamp = excluded.stamp, value = excluded.value;
    -- The transaction got its number under the locks, so numbers order commits that conflict.
    if cardinality(new_topics) > 0 then
        insert into threadd.unplaced (topics, payloads) values (new_topics, new_payloads);
    elsif vouch then
        -- A retry may have found a commit that a restart showed before the standby had it.
        -- Writing anything makes this one wait until the standby has both.
        insert into threadd.unplaced (topics, payloads) values ('{}', '{}');
        delete from threadd.unplaced where xid = pg_current_xact_id();
    end if;
    if trim_upto > 0 then
        update threadd.log_ends set floor = greatest(floor, least(head, trim_upto));
        delete from threadd.log where position <= trim_upto;
    end if;
    return 'done';
end $$;

-- Give positions to what is committed and has none, and return the head. They start from the
-- clock, so that a database that lost its last commits never gives out the same ones again.
create function threadd.place() returns bigint
language plpgsql as $$
declare
    newest bigint;
    idle boolean;
    oldest_running xid8;
begin
    select head, not exists (select from threadd.waiting) into newest, idle from threadd.log_ends;
    if idle then
        return newest;
    end if;
    select greatest(head, (extract(epoch from clock_timestamp()) * 1e6)::bigint) into newest
    from threadd.log_ends for update;
    with taken as (
        delete from threadd.waiting returning *
    ), placed as (
        insert into threadd.log
        select newest + row_number() over (order by xid, number), topic, payload
        from taken, unnest(topics, payloads) with ordinality as entry (topic, payload, number)
        returning position
    )
    select max(position), pg_snapshot_xmin(pg_current_snapshot()) into newest, oldest_running
    from placed;
    update threadd.log_ends
    set head = coalesce(newest, head), horizon = oldest_running,
        started = pg_postmaster_start_time()
    returning head into newest;
    perform pg_notify('threadd_log', newest::text);
    return newest;
end $$;

-- Delete a blob unless it is used. The row lock serializes this with a commit that adds a use.
create function threadd.discard(blob bytea, uses_low bytea, uses_high bytea) returns void
language plpgsql as $$
begin
    perform from threadd.blobs where sha256 = blob for update;
    if not exists (select from threadd.pairs where key >= uses_low and key < uses_high) then
        delete from threadd.blobs where sha256 = blob;
    end if;
end $$;
