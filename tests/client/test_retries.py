import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import said, texts

import threadd
from threadd.client.sync import piped, runtime


@pytest.mark.parametrize("point", ["before_commit", "after_commit"])
def test_a_write_outlives_the_daemon_that_it_kills(own_daemon, point):
    with own_daemon.connect(timeout=120, retry_for=120) as db, ThreadPoolExecutor() as pool:
        chat = db.create()
        own_daemon.env["THREADD_DIE_AT"] = point
        own_daemon.restart()
        appending = pool.submit(chat.append, said("once"))
        assert own_daemon.wait() == -signal.SIGKILL
        del own_daemon.env["THREADD_DIE_AT"]
        own_daemon.start()
        assert appending.result().seqs == [1]
        assert texts(chat.turns()) == ["once"], "ONCE"


@pytest.mark.slow
def test_a_timeout_gives_the_id_to_retry_with(own_daemon):
    with own_daemon.connect() as db, own_daemon.connect(timeout=1) as hasty:
        chat = db.create("a")
        os.kill(own_daemon.pid, signal.SIGSTOP)
        try:
            with pytest.raises(threadd.Unavailable, match="timeout") as caught:
                hasty.thread("a", check=False).append(said("once"))
            with pytest.raises(threadd.Unavailable, match="timeout"):
                hasty.list()
        finally:
            os.kill(own_daemon.pid, signal.SIGCONT)
        chat.append(said("once"), request_id=caught.value.metadata["request_id"])
        assert texts(chat.turns()) == ["once"], "ONCE"


@pytest.fixture
def breaks(monkeypatch):
    """Has every stream break after its first page, and lists the attempts that did."""
    read, read_pipe, served = runtime.Replies.read, piped.Replies.read, []

    def read_once(replies, timeout):
        if replies in served:
            replies.cancel()
        else:
            served.append(replies)
        return read(replies, timeout)

    def read_pipe_once(replies, timeout):
        if replies in served:
            replies._pipe.interrupt()
        else:
            served.append(replies)
        return read_pipe(replies, timeout)

    monkeypatch.setattr(runtime.Replies, "read", read_once)
    monkeypatch.setattr(piped.Replies, "read", read_pipe_once)
    return served


def test_a_read_resumes_at_the_same_moment(db, breaks):
    chat = db.create()
    chat.append(*(said(letter * 400_000) for letter in "abcdef"))
    turns = chat.turns()
    chat.append(said("later"))
    assert [turn.text[0] for turn in turns] == list("abcdef")
    assert len(breaks) > 1


def test_a_list_and_a_tree_resume(db, breaks):
    root = db.create("0", summary="x" * 400_000)
    for number in range(1, 9):
        root.fork(id=str(number))
    listed = [info.id for info in db.list(sort="created", ascending=True, offset=1, limit=7)]
    assert listed == list("1234567")
    assert [relative.id for relative in root.tree()] == list("012345678")
    assert len(breaks) > 3


def test_a_closed_client_says_so(daemon):
    with daemon.connect() as db:
        pass
    with pytest.raises(threadd.Unavailable, match="closed"):
        db.stats()
