"""Redis as the carrier of deltas."""

import os
import signal
import zlib
from contextlib import ExitStack

import pytest
from support.cli import Cli
from support.clients import said, wait_until
from support.erased import check_erased, new_secret
from support.redis_server import RedisServer

from threadd import v1
from threadd.testing import Daemon

IS_UP = "Redis carries deltas"


@pytest.fixture(scope="module")
def server():
    with RedisServer() as running:
        yield running


@pytest.fixture(scope="module")
def daemons(postgres_server, server):
    """Two daemons with Redis, and one without."""
    store = ["--store", postgres_server.fresh_database()]
    with ExitStack() as stack:
        flags = [[*store, "--redis", server.url]] * 2 + [store]
        started = [stack.enter_context(Daemon(flags=its)) for its in flags]
        wait_until(lambda: all(IS_UP in daemon.log for daemon in started[:2]))
        yield started
        for daemon in started:
            assert "Traceback" not in daemon.log, daemon.log


@pytest.fixture
def clients(daemons, namespace):
    with ExitStack() as stack:
        yield [stack.enter_context(daemon.connect(namespace=namespace)) for daemon in daemons]


def publish(db, chat, text, offset=0, draft_id="d"):
    deltas = [v1.Delta(text=text)]
    db.call(v1.PublishRequest(thread_id=chat.id, draft_id=draft_id, offset=offset, deltas=deltas))


def test_redis_carries_deltas_and_cannot_read_them(clients, server):
    here, there, _ = clients
    chat, secret = here.create(), new_secret()
    with server.connect() as redis, redis.pubsub() as spy:
        spy.psubscribe("*")
        assert spy.get_message(timeout=60)["type"] == "psubscribe"
        publish(here, chat, f"{secret} " * 2000)
        with there.thread(chat.id).watch(timeout=60) as late:
            assert next(late).text.startswith(secret)
        while len(carried := spy.get_message(timeout=60)["data"]) < 2000:
            pass
        assert len(zlib.compress(carried)) > 0.99 * len(carried)
        assert redis.keys() == []
        redis.save()
    check_erased([secret], server.directory)


def test_a_reply_never_overtakes_its_deltas_with_or_without_redis(clients):
    chat = clients[0].create()
    with ExitStack() as stack:
        watches = [stack.enter_context(db.thread(chat.id).watch(timeout=60)) for db in clients[1:]]
        for number in range(10):
            publish(clients[0], chat, "long " * 150_000, draft_id=str(number))
            chat.append(said("the reply", "assistant"))
            for watch in watches:
                kinds = [next(watch).kind for _ in range(3)]
                assert kinds == ["draft_grew", "draft_ended", "appended"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["dies", "freezes"])
def test_drafts_go_on_while_redis_is_down(clients, daemons, server, fault):
    here, there, _ = clients
    chat, ups = here.create(), [daemon.log.count(IS_UP) for daemon in daemons[:2]]
    with there.thread(chat.id).watch(timeout=60) as watch, chat.draft() as draft:
        draft.text("before")
        assert next(watch).text == "before"
        server.kill() if fault == "dies" else os.kill(server.pid, signal.SIGSTOP)
        draft.text("during")
        assert next(watch).text == "during"
        wait_until(
            lambda: all(d.log.rfind("Redis failed") > d.log.rfind(IS_UP) for d in daemons[:2])
        )
        server.start() if fault == "dies" else os.kill(server.pid, signal.SIGCONT)
        wait_until(lambda: all(d.log.count(IS_UP) > n for d, n in zip(daemons, ups, strict=False)))
        draft.text("after")
        assert next(watch).text == "after"


@pytest.mark.parametrize("command", ["ping", "publish", "subscribe"])
def test_a_user_that_lacks_a_command_is_reported_once(postgres_server, server, command):
    with server.connect() as redis:
        redis.execute_command("acl setuser", command, "on", ">pw", "&*", "+@all", f"-{command}")
        redis.acl_log_reset()
        url = server.url.replace("://", f"://{command}:pw@")
        with Daemon(flags=["--store", postgres_server.fresh_database(), "--redis", url]) as daemon:

            def has_tried_thrice():
                assert IS_UP not in daemon.log
                return sum(entry["count"] for entry in redis.acl_log()) >= 3

            wait_until(has_tried_thrice)
            [failure] = [line for line in daemon.log.splitlines() if "Redis failed" in line]
            assert f"'{command}'" in failure
            redis.execute_command("acl setuser", command, "+@all")
            wait_until(lambda: IS_UP in daemon.log)


@pytest.mark.parametrize(
    "url", ["db:6379/hunter2", "redis://me:a/hunter2@db", "redis://db?hunter2=1"]
)
def test_a_bad_url_is_refused_and_not_repeated(postgres_server, tmp_path, url):
    flags = ["--store", postgres_server.url("absent"), "--redis", url]
    error = Cli(tmp_path)("serve", *flags, status=1).err
    assert "--redis is no valid URL" in error
    assert "hunter2" not in error


@pytest.mark.parametrize("flag", ["--redis", "--store-direct"])
def test_the_flags_of_a_fleet_need_postgresql(tmp_path, flag):
    assert "--store postgresql://" in Cli(tmp_path)("serve", flag, "any", status=1).err
