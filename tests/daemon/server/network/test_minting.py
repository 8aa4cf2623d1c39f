"""The life of a restricted token: minting, expiry, revocation, erasure and restore."""

import pytest
from support.cli import Cli
from support.clients import wait_until
from support.damage import flipped, in_store, spoil
from support.erased import check_erased, new_secret, traces
from support.network import Listening, mint

import threadd
from threadd import v1
from threadd.daemon.core import tokens
from threadd.daemon.storage import keys
from threadd.testing import Daemon

SECRET = "r" * 32


@pytest.fixture
def back_end(daemon, namespace):
    with daemon.remote(mint(daemon, "write", namespace, name=namespace), namespace) as client:
        yield client


def works(daemon, secret, namespace=None):
    try:
        daemon.remote(secret, namespace).close()
    except threadd.Unauthenticated:
        return False
    return True


def restricted(namespace, secret, ttl=None, **fields):
    token = {"name": secret, "access": "ACCESS_WRITE", "namespaces": [namespace]} | fields
    return v1.CreateTokenRequest(restricted_token=token, secret=secret, ttl=ttl)


def test_a_minted_token_reads_for_an_hour_in_its_makers_namespace(daemon, db, back_end, namespace):
    minted = back_end.mint_token(user="mia")
    assert minted.token.expires_at.seconds - minted.token.created_at.seconds == 3600
    with daemon.remote(minted.secret, namespace) as mia, pytest.raises(threadd.PermissionDenied):
        mia.create()
    with pytest.raises(threadd.PermissionDenied):
        daemon.remote(minted.secret, "another")
    listed = [token.name for page in db.stream(v1.ListTokensRequest()) for token in page.tokens]
    assert minted.token.name not in listed


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({}, "must be confined"),
        ({"user": ""}, "user is empty"),
        ({"user": "mia", "thread_id": ""}, "thread_id is empty"),
        ({"thread_id": "absent"}, "no thread"),
        ({"user": "mia", "thread_id": "bobs"}, "no thread"),
        ({"user": "mia", "access": "ACCESS_ADMIN"}, "read or write"),
        ({"user": "mia", "ttl": {}}, "ttl is zero"),
        ({"user": "mia", "ttl": {"seconds": -1}}, "ttl must be"),
        ({"user": "mia", "ttl": {"seconds": 86401}}, "over a day"),
        ({"user": "mia", "rate_limit": {"calls": 1}}, "rate_limit needs"),
        ({"user": "mia", "rate_limit": {"period": {"seconds": 1}}}, "rate_limit needs"),
    ],
)
def test_a_bad_request_mints_nothing(db, fields, complaint):
    db.create("bobs", user="bob")
    with pytest.raises((threadd.InvalidInput, threadd.NotFound), match=complaint):
        db.call(v1.MintTokenRequest(**fields))


def test_create_token_takes_restrictions_only_where_an_older_daemon_would_refuse(db):
    token = {"name": "n", "access": "ACCESS_READ", "namespaces": ["a"]}
    for fields, complaint in [
        ({"token": token | {"user": "mia"}}, "restricted_token"),
        ({"token": token, "ttl": {"seconds": 1}}, "restricted_token"),
        ({"token": token | {"expires_at": {"seconds": 1}}}, "give ttl"),
        ({"restricted_token": token | {"user": "mia", "namespaces": "ab"}}, "one namespace"),
    ]:
        with pytest.raises(threadd.InvalidInput, match=complaint):
            db.call(v1.CreateTokenRequest(secret=SECRET, **fields))


def test_the_first_release_makes_no_token_from_a_restricted_request(first_release, tmp_path):
    with Daemon(tmp_path, env=first_release.env) as old, old.connect() as db:
        with pytest.raises(threadd.Error, match="older than this client"):
            db.mint_token(user="mia")
        with pytest.raises(threadd.InvalidInput):
            db.call(restricted("default", SECRET, user="mia"))
        cli = Cli(old.home)
        assert "older" in cli("token", "create", "a", "--expires", "1h", status=1).err
        assert cli("token", "ls").rows == []


def test_expiry_ends_an_open_stream(daemon, db, namespace):
    secret = db.mint_token(user="mia", ttl=1).secret
    # On a slow machine the token may expire before the watch begins, to the same effect.
    expired = pytest.raises(threadd.Unauthenticated, match="expired")
    with expired, daemon.remote(secret, namespace) as mia:
        next(mia.watch(timeout=60))
    assert not works(daemon, secret, namespace)


def test_a_minted_token_does_not_outlive_its_maker(daemon, db, namespace):
    request = restricted(namespace, namespace, ttl={"seconds": 600})
    maker = db.call(request).token
    with daemon.remote(namespace, namespace) as back_end:
        minted = back_end.mint_token(user="mia")
    assert minted.token.expires_at == maker.expires_at
    with daemon.remote(minted.secret, namespace) as mia:
        watch = mia.watch(timeout=60)
        db.revoke_token(maker.name)
        with pytest.raises(threadd.Unauthenticated):
            next(watch)
    db.call(request)  # The same secret again makes a new token, which minted nothing.
    assert not works(daemon, minted.secret, namespace)


def test_a_back_end_revokes_what_it_minted_and_no_more(daemon, db, back_end, namespace):
    own = [back_end.mint_token(user=user) for user in ("mia", "mia", "bob", "eve")]
    others = db.mint_token(user="mia")
    assert back_end.revoke_token(user="mia")
    assert back_end.revoke_token(own[2].token.name)
    assert not back_end.revoke_token(others.token.name)
    with pytest.raises(threadd.PermissionDenied):
        back_end.revoke_token(namespace)
    alive = [works(daemon, each.secret, namespace) for each in (*own, others)]
    assert alive == [False, False, False, True, True]


def test_the_command_makes_and_lists_a_restricted_token(daemon, db, namespace):
    db.create("chat", user="mia"), db.create("other", user="mia")
    cli = Cli(daemon.home, namespace)
    limits = ["--user", "mia", "--thread", "chat", "--expires", "1h", "--rate-limit", "600/min"]
    made = cli("token", "create", namespace, *limits)
    [row] = [row for row in cli("token", "ls").rows if row[0] == namespace]
    for text in (made.err, row[4]):
        for part in (
            "until 20",
            "Z, ",
            "only the user 'mia'",
            "only the thread 'chat'",
            "600 calls in 60s",
        ):
            assert part in text
    remote = {"THREADD_ADDR": daemon.tcp, "THREADD_TOKEN": made.out}
    cli("show", "chat", env=remote)
    assert "no thread" in cli("show", "other", env=remote, status=1).err
    assert "not a rate" in cli("token", "create", "x", "--rate-limit", "fast", status=2).err


@pytest.fixture
def durable(daemon_on, request):
    plain = daemon_on(request.param)
    with Listening(*plain.flags, home=plain.home) as running:
        yield running


def token_rows(daemon):
    tables = (keys.ACCESS_TOKEN, keys.MINTED_TOKEN, keys.TOKEN_OWNER, keys.TIMER)
    daemon.stop()
    return in_store(daemon, lambda txn: [key for table in tables for key, _ in txn.scan(table)])


@pytest.mark.slow
@pytest.mark.parametrize("durable", ["lmdb", "postgres"], indirect=True)
def test_expired_tokens_leave_nothing_behind(durable):
    with durable.connect() as db:
        db.create("chat", user="mia")
        for _ in range(250):
            db.mint_token(user="mia", thread_id="chat", ttl=0.5)
        # Timers fire in order, so this one goes last.
        db.call(restricted("default", SECRET, ttl={"seconds": 1}, user="mia"))
        wait_until(lambda: not next(db.stream(v1.ListTokensRequest())).tokens)
    assert token_rows(durable) == []


@pytest.mark.slow
@pytest.mark.parametrize("durable", ["lmdb", "json", "postgres"], indirect=True)
def test_erasing_a_user_revokes_and_erases_the_tokens(durable):
    user, thread = names = new_secret(), new_secret()
    with durable.connect() as db:
        db.create(thread, user=user)
        db.call(restricted("default", SECRET, user=user))
        doomed = [db.mint_token(user=user).secret, db.mint_token(thread_id=thread).secret, SECRET]
        kept = db.mint_token(user="bob").secret
        assert db.verify() == []
        with durable.remote(doomed[0]) as visitor:
            watch = visitor.watch(timeout=60)
            db.call(v1.EraseRequest(user=user))
            with pytest.raises(threadd.Unauthenticated):
                list(watch)
        assert [works(durable, secret) for secret in (*doomed, kept)] == [False] * 3 + [True]
        # PostgreSQL's files are elsewhere, so there only the rows are looked at, below.
        assert traces(names, durable.home) or "postgres" in durable.flags[1]
        db.compact()
        assert db.verify() == []
    check_erased(names, durable.home)
    assert len(token_rows(durable)) == 3  # They are the row, the entry and the timer of bob's.


@pytest.mark.slow
def test_damage_does_not_widen_a_token(tmp_path):
    with Listening("--store", "lmdb", home=tmp_path) as daemon:
        with daemon.connect() as db:
            secret = db.mint_token(user="mia").secret
        # This turns the field `user` into one that no release knows.
        spoil(
            daemon, {tokens.key_of(secret): lambda row: flipped(row, 8 * row.index(b":\3mia") + 6)}
        )
        with pytest.raises(threadd.Error, match="damaged"):
            daemon.remote(secret)
        with daemon.connect() as db:
            assert "a minted token" in db.verify()[0].message
            assert db.revoke_token(user="mia")


@pytest.mark.slow
@pytest.mark.parametrize("revoke", [False, True])
def test_a_restore_names_the_tokens_that_it_revives(tmp_path, revoke):
    with Daemon() as first, first.connect() as db:
        db.create("mias", user="mia"), db.create("bobs", user="bob")
        db.call(restricted("default", SECRET, name="leaked", user="mia"))
        minted = db.mint_token(user="mia").secret
        db.backup(tmp_path / "backup")
    cli = Cli(tmp_path / "home")
    said = cli("restore", tmp_path / "backup", *["--revoke-tokens"] * revoke).err
    assert "'leaked'" in said
    assert ("work again" in said) != revoke

    with Listening(home=tmp_path / "home") as daemon, daemon.connect() as db:
        assert db.verify() == []
        assert '["leaked"]' in (tmp_path / "home" / "threadd.log").read_text()
        assert (works(daemon, SECRET), works(daemon, minted)) == (not revoke, False)
        if not revoke:
            assert "restored from a backup" in cli("token", "ls").out
            with daemon.remote(SECRET) as mia:
                assert [info.id for info in mia.list()] == ["mias"]


def test_a_visit_is_served_and_ended_through_any_daemon_of_a_fleet(postgres_server):
    store = ["--store", postgres_server.fresh_database()]
    with (
        Daemon(flags=store) as here,
        Listening(*store) as there,
        here.connect() as db,
        there.remote(db.mint_token(user="mia").secret) as mia,
    ):
        watch = mia.watch(timeout=60)
        db.create("bobs", user="bob"), db.create("mias", user="mia")
        assert next(watch).thread_id == "mias"
        db.revoke_token(user="mia")
        with pytest.raises(threadd.Unauthenticated):
            next(watch)
