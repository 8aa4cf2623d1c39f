"""DURABLE, ONCE and ORDERED, shown with real processes and real system calls."""

import json
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest
from support.cli import Cli
from support.clients import program, refused, said, texts
from support.wal import daemon_without_timer, turns_in_lmdb

from threadd import v1


@pytest.mark.slow
def test_real_conversations_are_whole_after_a_kill(own_daemon, shared_data):
    file = shared_data / "openai-chat" / "airline.jsonl"
    sources = [json.loads(line)["messages"] for line in file.read_text().splitlines()]
    Cli(own_daemon.home)("import", file)
    with own_daemon.connect() as db:
        first, *others = (db.thread(info.id) for info in db.list(sort="created", ascending=True))
        fork = first.fork()
        first.delete()
        own_daemon.kill()
        own_daemon.start()
        stored = [[turn.message for turn in chat.turns()] for chat in (fork, *others)]
    assert Counter(map(json.dumps, stored)) == Counter(map(json.dumps, sources)), "DURABLE"


def test_a_retry_after_a_crash_gets_the_first_answer(durable_daemon):
    request = v1.CreateRequest(request_id="r")
    with durable_daemon.connect() as db:
        first = db.call(request)
        durable_daemon.kill()
        durable_daemon.start()
        assert db.call(request) == first, "ONCE"
        assert [info.id for info in db.list()] == [first.thread.id], "DURABLE"


@pytest.mark.slow
def test_eight_processes_append_to_one_thread(db):
    source = """
        address, namespace, name = sys.argv[1:]
        chat = threadd.connect(address, namespace=namespace).thread("chat")
        print("ready"); input()
        for number in range(50):
            pair = [{"role": "user", "content": f"{name} {number} {half}"} for half in "ab"]
            print(*chat.append(*pair).seqs)
    """
    chat = db.create("chat")
    with ExitStack() as stack:
        writers = [
            stack.enter_context(program(source, db.address, db.namespace, n)) for n in range(8)
        ]
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 8
        for writer in writers:
            print(file=writer.stdin, flush=True)
        told = [[int(seq) for seq in writer.stdout.read().split()] for writer in writers]
    stored = {turn.seq: turn.text for turn in chat.turns()}
    assert list(stored) == list(range(1, 801)), "ORDERED"
    for name, seqs in enumerate(told):
        assert [stored[seq] for seq in seqs] == [f"{name} {n} {h}" for n in range(50) for h in "ab"]
        assert seqs == sorted(seqs), "ORDERED"
        assert seqs[1::2] == [seq + 1 for seq in seqs[::2]], "ATOMIC"


@contextmanager
def traced(pid, path, *options):
    """Gives a list that, after the block, holds the process's writes and syncs as they began."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    names = "write,writev,pwrite64,pwritev,sendmsg,sendto,fsync,fdatasync,rename,renameat,renameat2"
    command = ["strace", "-f", "-y", "-s9999", f"-etrace={names}", f"-o{path}", f"-p{pid}"]
    command += options
    calls = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            if "attached" not in (greeting := tracer.stderr.readline()):
                pytest.skip(f"strace cannot attach: {greeting}")
            yield calls
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()
    calls += path.read_text().splitlines()


def in_order(calls, *patterns):
    """Whether calls match the patterns in order, with the last one matched by no earlier call."""
    end = next(index for index, call in enumerate(calls) if re.search(patterns[-1], call))
    earlier = iter(calls[:end])
    return all(any(re.search(pattern, call) for call in earlier) for pattern in patterns[:-1])


# test_power_loss.py covers the checkpoints that move the log's records into LMDB.
COMMIT = [r"pwrite64\(\d+<.*/wal>", r"fdatasync\(\d+<.*/wal>"]
# A reply goes out on the pipe or through gRPC.
SEND = r"(write|send)\w*\(\d+<socket:.*"


@pytest.mark.external
def test_the_sync_precedes_the_acknowledgement(own_daemon, tmp_path):
    with own_daemon.connect() as db:
        chat = db.create()
        with traced(own_daemon.pid, tmp_path / "append") as calls:
            head = chat.append(said("hello")).head
        acknowledgement = SEND + head
        assert in_order(calls, *COMMIT, acknowledgement), "DURABLE"
        assert not in_order([c for c in calls if "sync" not in c], *COMMIT, acknowledgement)

        with traced(own_daemon.pid, tmp_path / "put") as calls:
            artifact = chat.put_artifact(b"a file")
        file = [
            r"fsync\(\d+<.*/incoming/",
            rf"rename\w*\(.*{artifact.sha256}",
            rf"fsync\(\d+<.*/{artifact.sha256[:2]}>",
        ]
        assert in_order(calls, *file, *COMMIT, SEND + artifact.short_code), "DURABLE"


@pytest.mark.external
def test_a_write_is_not_acknowledged_on_a_failed_sync(tmp_path):
    failing = "-einject=fdatasync:error=EIO"
    with daemon_without_timer(tmp_path) as daemon, daemon.connect(retry_for=0) as db:
        chat = db.create()
        with traced(daemon.pid, tmp_path / "once", f"{failing}:when=1"):
            chat.append(said("saved by a checkpoint"))
        assert turns_in_lmdb(daemon) == 1, "DURABLE"
        chat.append(said("logged"))
        with traced(daemon.pid, tmp_path / "always", failing):
            with refused("UNAVAILABLE", "failed to sync"):
                chat.append(said("refused"))
            assert texts(chat.turns()) == ["saved by a checkpoint", "logged"]
        chat.append(said("later"))
        daemon.kill()
        daemon.start()
        assert texts(chat.turns()) == ["saved by a checkpoint", "logged", "later"], "DURABLE"
