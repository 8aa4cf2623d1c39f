"""Broken connections, and daemons that die or hang."""

import os
import random
import signal
import time
from contextlib import contextmanager

from support.clients import said, texts
from support.languages import refused, said_in
from support.web_drivers import Serving

MB = 1_000_000


@contextmanager
def paused(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def test_a_read_resumes(driver, relay, chat):
    contents = [letter * 200_000 for letter in "abcdefghijkl"]
    chat.append(*map(said, contents))
    relay.cut_after(2 * MB, 2 * MB)
    assert driver.texts("chat") == contents
    assert relay.cuts == 2


def test_a_list_resumes_within_its_limit(driver, relay, db):
    for number in range(9):
        db.create(str(number), summary="x" * 400_000)
    relay.cut_after(2 * MB)
    request = {"sort": "SORT_CREATED", "ascending": True, "offset": 1, "limit": 7}
    assert [thread["id"] for thread in driver.list(request=request)] == list("1234567")
    assert relay.cuts == 1


def test_an_artifact_gets_through_both_ways(driver, relay, chat, tmp_path):
    content = random.Random(0).randbytes(6 * MB)
    (tmp_path / "file").write_bytes(content)
    relay.cut_after(2 * MB, 5 * MB)
    driver.put("chat", key="file", path=tmp_path / "file")
    assert [artifact.size for artifact in chat.artifacts()] == [len(content)], "ONCE"
    relay.cut_after(3 * MB, 5 * MB)
    driver.fetch("chat", key="file", path=tmp_path / "fetched")
    assert (tmp_path / "fetched").read_bytes() == content
    assert relay.cuts == 4


def test_a_cancelled_upload_leaves_nothing(client, chat, tmp_path):
    """The source is a pipe, which runs dry until the call has been cancelled."""
    for number in range(3):
        os.mkfifo(pipe := tmp_path / str(number))
        client.begin("put", "chat", key="part", path=pipe, cancel_ms=100)
        with pipe.open("wb", buffering=0) as source:
            source.write(b"the start")
            time.sleep(0.2)
        with refused("Cancelled"):
            client.finish()
    chat.put_artifact(b"whole", name="whole")
    assert client.artifacts("chat") == ["whole"], "ATOMIC"


def test_a_stream_that_cannot_resume_fails_rather_than_repeats(driver, relay, chat):
    chat.put_artifact(bytes(6 * MB), name="file")
    relay.cut_after(4 * MB)
    with refused("Unavailable"):
        driver.call(method="GetArtifact", request={"scope": {"thread_id": "chat"}, "name": "file"})


def test_a_hanging_daemon(driver, own_daemon):
    env = {"THREADD_HOME": own_daemon.home}
    driver.connect(env).create(request={"id": "chat"})
    with paused(own_daemon), refused("Cancelled"):
        driver.call(method="List", cancel_ms=50)
    driver.connect(env, timeout_ms=1000).lock("chat", ttl_ms=1000)
    with paused(own_daemon):
        with refused("Unavailable", "timeout") as caught:
            driver.create(request={"id": "once"})
        with refused("LeaseLost"):
            driver.await_loss()
    again = {"id": "once", "request_id": caught.value.metadata["request_id"]}
    assert driver.connect(env).create(request=again) == "once", "ONCE"


def test_calls_leases_watches_and_drafts_carry_on_at_the_next_daemon(driver, tmp_path):
    """Two homes take turns on one store. The first dies between a commit and its reply."""
    flags = ["--store", f"lmdb:{tmp_path}/store"]
    with Serving(tmp_path / "second", flags) as second:
        pass  # It now has its URL, and the store its token.
    with Serving(tmp_path / "first", flags, {"THREADD_DIE_AT": "after_commit:4"}) as first:
        driver.connect({"THREADD_ADDR": f"{first.address},{second.address}"})
        driver.create(request={"id": "chat"})
        driver.lock("chat", ttl_ms=600_000)
        driver.watch("chat")
        driver.say("chat", text="before")
        driver.draft("chat", text="Hel")
        assert said_in(driver.next()) == ["before"]
        assert driver.next()["draft_grew"]["deltas"] == [{"text": "Hel"}]
        driver.begin("say", "chat", text="once")
        assert first.wait() == -signal.SIGKILL
    with second, second.connect() as db:
        assert driver.finish()["seqs"] == ["2"]
        assert texts(db.thread("chat").turns()) == ["before", "once"], "ONCE"
        assert driver.next()["draft_ended"]["cause"] == "interrupted"
        assert said_in(driver.next()) == ["once"], "GAPLESS"
        driver.draft("chat", text="lo")
        seen = ""
        while len(seen) < len("Hello"):  # the beginning may be sent again before the rest
            seen += "".join(delta["text"] for delta in driver.next()["draft_grew"]["deltas"])
        assert seen == "Hello"
        driver.release()
        assert not db.thread("chat").info().is_running


def test_a_long_draft_goes_on_after_a_restart(driver, own_daemon):
    driver.connect({"THREADD_ADDR": own_daemon.address})
    driver.create(request={"id": "chat"})
    for _ in range(3):
        driver.draft("chat", text="x" * 600_000)
    own_daemon.stop()
    driver.draft("chat", text="y" * 2 * MB)  # This would be refused if the daemon were up.
    own_daemon.start()
    with own_daemon.connect() as db, db.thread("chat").watch(timeout=60) as events:
        driver.texts("chat")  # A draft does not wait for the connection, but a read does.
        driver.draft("chat", text="end")
        seen = ""
        while not seen.endswith("end"):
            seen += next(events).text
    assert seen.endswith("x" * 600_000 + "end")
