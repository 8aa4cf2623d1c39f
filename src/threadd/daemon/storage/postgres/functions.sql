-- A daemon runs this file if the database has another version of it, so it must be repeatable.

create or replace view threadd.waiting as
select * from threadd.unplaced
where xid >= (
    select case when started = pg_postmaster_start_time() then horizon else '0' end
    from threadd.log_ends
);

-- A standby has the same value. A restored dump, or a database made from a template, has another.
create or replace function threadd.this_database() returns text language sql stable as $$
    select system_identifier || '/' || current_database() from pg_control_system()
$$;

-- Each number is a lock's id, doubled, plus one if it is exclusive. With `patient`, this waits for a
-- busy lock. Without it, this returns false.
create or replace function threadd.lock(locks bigint[], patient boolean) returns boolean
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

create or replace function threadd.commit_durably() returns void
language plpgsql as $$
begin
    if current_setting('synchronous_commit') = 'off' then
        set local synchronous_commit = on;
    end if;
end $$;

-- Lock, check that all that was read still holds, and write. The stamp of an absent key is 0.
create or replace function threadd.apply(
    locks bigint[], patient boolean,
    read_keys bytea[], read_stamps bigint[],
    lows bytea[], highs bytea[], digests bytea[],
    needed_blobs bytea[],
    new_stamp bigint, put_keys bytea[], put_values bytea[], deleted_keys bytea[],
    new_topics bytea[], new_payloads bytea[], new_numbers bigint[], new_subjects bytea[],
    trim_upto bigint, vouch boolean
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

    perform threadd.commit_durably();
    delete from threadd.pairs where key = any (deleted_keys);
    insert into threadd.pairs
    select new_stamp, * from unnest(put_keys, put_values)
    on conflict (key) do update set stamp = excluded.stamp, value = excluded.value;
    -- The transaction got its number under the locks, so numbers order commits that conflict.
    if cardinality(new_topics) > 0 then
        insert into threadd.unplaced (topics, payloads, numbers, subjects)
        values (new_topics, new_payloads, new_numbers, new_subjects);
    elsif vouch then
        -- A retry may have found a commit that a restart showed before the standby had it.
        -- Writing anything makes this one wait until the standby has both.
        insert into threadd.unplaced (topics, payloads, numbers, subjects)
        values ('{}', '{}', '{}', '{}');
        delete from threadd.unplaced where xid = pg_current_xact_id();
    end if;
    if trim_upto > 0 then
        update threadd.log_ends set floor = greatest(floor, least(head, trim_upto));
        delete from threadd.log where position <= trim_upto;
    end if;
    return 'done';
end $$;

-- The first release commits through this function. Its rows would damage an upgraded store.
create or replace function threadd.apply(
    locks bigint[], patient boolean, read_keys bytea[], read_stamps bigint[], lows bytea[],
    highs bytea[], digests bytea[], needed_blobs bytea[], new_stamp bigint, put_keys bytea[],
    put_values bytea[], deleted_keys bytea[], new_topics bytea[], new_payloads bytea[],
    trim_upto bigint, vouch boolean
) returns text
language plpgsql as $$
begin
    raise operator_intervention using message = 'a newer threadd has upgraded the store; stop this one';
end $$;

-- The channel on which a daemon listens. listener.py says what the notifications mean.
create or replace function threadd.channel(daemon bytea) returns text
language sql immutable return 'threadd_' || encode(substring(daemon for 16), 'hex');

-- A daemon's listening connection holds a shared lock with this id, for as long as it lasts.
create or replace function threadd.presence(daemon bytea) returns integer
language sql immutable return ('x' || encode(substring(daemon for 4), 'hex'))::bit(32)::integer;

-- Give positions to what is committed and has none, notify the daemons that follow those entries,
-- and return the head. Positions start from the clock, so that a database that lost its last
-- commits never gives out the same ones again.
create or replace function threadd.place() returns bigint
language plpgsql as $$
declare
    newest bigint;
    idle boolean;
    oldest_running xid8;
    daemons bytea[];
    notices text[];
begin
    select head, not exists (select from threadd.waiting) into newest, idle from threadd.log_ends;
    if idle then
        return newest;
    end if;
    perform threadd.commit_durably();
    perform pg_advisory_xact_lock(1953002084, 3);
    select greatest(head, (extract(epoch from clock_timestamp()) * 1e6)::bigint) into newest
    from threadd.log_ends for update;
    with taken as (
        delete from threadd.waiting returning *
    ), commits as (
        select *, newest + sum(cardinality(topics)) over (order by xid) - cardinality(topics) as base
        from taken
    ), placed as (
        insert into threadd.log
        select base + number, topic, payload
        from commits, unnest(topics, payloads) with ordinality as entry (topic, payload, number)
        returning position, topic
    ), about as (
        select topic as subject, array[position] as positions from placed
        union all
        select 'everything', array_agg(position) from placed
        union all
        select subject, array_agg(base + number)
        from commits, unnest(numbers, subjects) as entry (number, subject) group by subject
    ), followed as (
        -- A notification has room for 400 positions.
        select daemon, position, row_number() over (partition by daemon order by position) / 400 as part
        from (
            select distinct daemon, position
            from about,
                lateral (select daemon from threadd.interests where subject = about.subject offset 0) as follower,
                unnest(positions) as position
        ) as once
    ), parts as (
        select daemon, 'e' || string_agg(position::text, ' ' order by position) as notice
        from followed group by daemon, part order by daemon, part
    )
    select (select max(position) from placed), pg_snapshot_xmin(pg_current_snapshot()),
        array_agg(daemon), array_agg(notice)
    into newest, oldest_running, daemons, notices from parts;
    if daemons is not null then
        perform threadd.notify(daemons, notices);
    end if;
    update threadd.log_ends
    set head = coalesce(newest, head), horizon = oldest_running,
        started = pg_postmaster_start_time()
    returning head into newest;
    return newest;
end $$;

create or replace function threadd.notify(daemons bytea[], notices text[]) returns void
language plpgsql as $$
begin
    for number in 1 .. cardinality(daemons) loop
        perform pg_notify(threadd.channel(daemons[number]), notices[number]);
    end loop;
end $$;

-- Change what a daemon follows, and return who else follows the added subjects. The lock is that
-- of `place`, so an entry is either in the log by now or will be notified.
create or replace function threadd.follow(
    follower bytea, added bytea[], removed bytea[], removes_all boolean
) returns setof threadd.interests
language plpgsql as $$
declare
    other bytea;
begin
    perform pg_advisory_xact_lock(1953002084, 3);
    for other in select daemon from threadd.interests where subject = 'members' loop
        if (other = follower and removes_all)
            or (other <> follower and pg_try_advisory_xact_lock(1953002085, threadd.presence(other)))
        then
            delete from threadd.interests where daemon = other;
        end if;
    end loop;
    -- The condition on the daemon is hidden from its index, which would have all of its rows read.
    delete from threadd.interests where subject = any (removed) and daemon || '' = follower;
    insert into threadd.interests select unnest(added), follower on conflict do nothing;
    return query select * from threadd.interests where subject = any (added) and daemon <> follower;
end $$;

-- Take a duty that is free, or keep one's own for longer.
create or replace function threadd.claim(duty text, claimant bytea, seconds float8) returns boolean
language plpgsql as $$
begin
    if exists (
        select from threadd.duties
        where name = duty and holder <> claimant and expires_at > clock_timestamp()
    ) then
        return false;
    end if;
    insert into threadd.duties as held
    values (duty, claimant, clock_timestamp() + make_interval(secs => seconds))
    on conflict (name) do update set holder = claimant, expires_at = excluded.expires_at
    where held.holder = claimant or held.expires_at <= clock_timestamp();
    return found;
end $$;

-- Delete a blob unless it is used. The row lock serializes this with a commit that adds a use.
create or replace function threadd.discard(blob bytea, uses_low bytea, uses_high bytea) returns void
language plpgsql as $$
begin
    perform from threadd.blobs where sha256 = blob for update;
    if not exists (select from threadd.pairs where key >= uses_low and key < uses_high) then
        delete from threadd.blobs where sha256 = blob;
    end if;
end $$;

-- Reads are functions too, because a server keeps their plans whichever client a pooler gives it.

-- Fetch keys and the time. A key in the index of thread ids (I) also fetches the thread's row (T),
-- which is usually read next. After the first 16 MiB, values are null and must be asked for again.
create or replace function threadd.get(wanted bytea[])
returns table (found_key bytea, found_stamp bigint, found_value bytea)
language plpgsql stable as $$
begin
    return query with asked as (select * from threadd.pairs where key = any (wanted))
    select key, stamp, case when sum(octet_length(value)) over (rows unbounded preceding)
        - octet_length(value) < 16 * 1024 * 1024 then value end
    from (
        select * from asked
        union all
        select thread.* from asked join threadd.pairs as thread on thread.key = 'T' || asked.value
        where substring(asked.key for 1) = 'I'
    ) as stored
    union all
    select null, (extract(epoch from clock_timestamp()) * 1e9)::bigint, null;
end $$;

-- The functions from here on answer many requests at once. Each takes one array for each argument,
-- and each row starts with the number of its request.

-- Scan ranges of keys. After a page's first mebibyte, its values are null.
create or replace function threadd.scan(lows bytea[], highs bytea[], mosts bigint[])
returns table (request bigint, found_key bytea, found_stamp bigint, found_value bytea)
language plpgsql stable as $$
begin
    return query select number, page.*
    from unnest(lows, highs, mosts) with ordinality as asked (low, high, most, number), lateral (
        select key, stamp, case when sum(octet_length(value)) over (
            order by key rows unbounded preceding
        ) - octet_length(value) < 1024 * 1024 then value end
        from threadd.pairs where key >= low and key < high
        order by key limit most
    ) as page;
end $$;

create or replace function threadd.scan_back(lows bytea[], highs bytea[], mosts bigint[])
returns table (request bigint, found_key bytea, found_stamp bigint, found_value bytea)
language plpgsql stable as $$
begin
    return query select number, page.*
    from unnest(lows, highs, mosts) with ordinality as asked (low, high, most, number), lateral (
        select key, stamp, case when sum(octet_length(value)) over (
            order by key desc rows unbounded preceding
        ) - octet_length(value) < 1024 * 1024 then value end
        from threadd.pairs where key >= low and key < high
        order by key desc limit most
    ) as page;
end $$;

create or replace function threadd.read_log(afters bigint[], mosts bigint[])
returns table (request bigint, found_position bigint, found_topic bytea, found_payload bytea)
language plpgsql stable as $$
begin
    return query select number, page.*
    from unnest(afters, mosts) with ordinality as asked (after, most, number), lateral (
        select * from threadd.log where position > after order by position limit most
    ) as page;
end $$;

-- The condition compares rows, so that only the index by topic can serve it.
create or replace function threadd.read_topic(afters bigint[], mosts bigint[], wanted bytea[])
returns table (request bigint, found_position bigint, found_topic bytea, found_payload bytea)
language plpgsql stable as $$
begin
    return query select number, page.*
    from unnest(afters, mosts, wanted) with ordinality as asked (after, most, topic, number), lateral (
        select * from threadd.log
        where (topic, position) > (asked.topic, after) and topic <= asked.topic
        order by topic, position limit most
    ) as page;
end $$;

-- Return the log's floor and head, and whether an entry is at a position or just after it.
create or replace function threadd.read_ends(places bigint[])
returns table (request bigint, log_floor bigint, log_head bigint, is_known boolean)
language plpgsql stable as $$
begin
    return query select number, floor, head,
        exists (select from threadd.log where position between place and place + 1)
    from unnest(places) with ordinality as asked (place, number), threadd.log_ends;
end $$;

-- Return the head, and how many entries of a topic (or of all, for '') have no position yet.
create or replace function threadd.count_unplaced(wanted bytea[])
returns table (request bigint, log_head bigint, entries bigint)
language plpgsql stable as $$
begin
    return query select number, head, (
        select count(*) from threadd.waiting, unnest(topics) as topic
        where asked.topic in (topic.topic, '')
    )
    from unnest(wanted) with ordinality as asked (topic, number), threadd.log_ends;
end $$;
