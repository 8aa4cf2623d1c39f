-- The tables that a store of format 1 lacks. Every start runs this.
do $$ begin
    if to_regclass('threadd.interests') is null then
        -- Entry `numbers[n]` of the commit is about `subjects[n]`, besides its topic.
        alter table threadd.unplaced
            add numbers bigint[] not null default '{}', add subjects bytea[] not null default '{}';
        alter table threadd.unplaced
            alter numbers drop default, alter numbers set statistics 0,
            alter subjects drop default, alter subjects set statistics 0;

        -- What each daemon follows, and who has each duty. Both are unlogged, as the roster is.
        create unlogged table threadd.interests (
            subject bytea,
            daemon bytea,
            primary key (subject, daemon)
        );
        create index on threadd.interests (daemon);
        create unlogged table threadd.duties (
            name text primary key,
            holder bytea not null,
            expires_at timestamptz not null
        );
    end if;

    if to_regclass('threadd.roster') is null then
        -- Unlogged, so that writing it waits for no disk and no standby. A crash or a failover
        -- empties it, and the daemons enrol again. Only a searcher has an address and a certificate.
        create unlogged table threadd.roster (
            digest bytea primary key,
            expires_at timestamptz not null,
            address text,
            certificate bytea
        );
    end if;
    delete from threadd.roster where expires_at < clock_timestamp();

    if to_regclass('threadd.objects') is null then
        -- This table has one row while the store uses a bucket, and otherwise none. A copy of the
        -- database has the row too, so `owner` names the database that may erase objects.
        create table threadd.bucket (
            single boolean primary key default true check (single),
            url text not null,
            owner text not null
        );

        -- Every object that may be in the bucket. objects.py explains the states.
        create table threadd.objects (
            name text primary key,
            sha256 bytea,
            state text not null check (state in ('uploading', 'live', 'dead', 'erased')),
            began_at timestamptz not null default clock_timestamp()
        );
        create index on threadd.objects (sha256);
        create index on threadd.objects (state, began_at) where state <> 'live';
        alter table threadd.objects alter sha256 set statistics 0;
    end if;
end $$;
