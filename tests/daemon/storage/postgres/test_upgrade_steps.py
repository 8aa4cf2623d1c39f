"""The upgrading guide's steps from the first release, on daemons that run that release's code."""

from contextlib import ExitStack

import pytest
from support.cli import Cli
from support.clients import refused, said, texts
from support.stock import contents, stock

from threadd.testing import Daemon

OLD_CLIENT = """
import sys, threadd
with threadd.connect(sys.argv[1:]) as db:
    db.thread("carried over").append({"role": "user", "content": "from a veteran"})
    print(len(db.search("veteran").all()))
"""


@pytest.mark.slow
def test_a_fleet_is_upgraded_and_can_go_back(first_release, postgres_server, pooler, tmp_path):
    url, backup = postgres_server.fresh_database(), tmp_path / "backup"
    with ExitStack() as stack:
        one, two, forgotten = daemons = [
            stack.enter_context(Daemon(tmp_path / name, ["--store", url], first_release.env))
            for name in ("one", "two", "forgotten")
        ]
        db = stack.enter_context(one.connect())
        stock(db)
        chat = db.create("carried over")
        cursor = chat.turns().cursor
        chat.append(said("before"), request_id="once")
        before = contents(db)

        db.backup(backup)
        one.stop()
        two.stop()
        one.env = two.env = {}
        one.flags = [*pooler.flags(url), "--search-listen", "127.0.0.1:0"]
        two.flags = [*pooler.flags(url), "--no-index"]
        one.start()
        two.start()
        assert (contents(db), db.verify()) == (before, [])

        with forgotten.connect(retry_for=0) as old, refused("UNAVAILABLE", "stop this one"):
            old.create("never")
        forgotten.stop()

        assert list(chat.append(said("before"), request_id="once").seqs) == [1], "ONCE"
        assert first_release.python("-c", OLD_CLIENT, two.address) == "1\n"
        with chat.watch(cursor=cursor, timeout=60) as watch:
            seen = texts(next(watch).turns + next(watch).turns)
        assert seen == ["before", "from a veteran"], "GAPLESS"
        db.compact()
        assert db.verify() == []
        assert not any("Traceback" in daemon.log for daemon in daemons)

    back = ["--store", postgres_server.fresh_database()]
    Cli(tmp_path / "back").piped("restore", backup, *back, env=first_release.env)
    with Daemon(tmp_path / "back", back, first_release.env) as daemon, daemon.connect() as db:
        assert texts(db.thread("carried over").turns()) == ["before"]
