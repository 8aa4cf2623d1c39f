"""The data directory under the benchmark's conversation."""

import pytest

from bench import langgraph_growth as bench
from bench.corpus import Corpus
from threadd.integrations.langgraph import ThreaddSaver
from threadd.testing import Daemon

# What 200 exchanges leave in SqliteSaver. The slow test measures it.
SQLITE_BYTES = 49_000_000


@pytest.fixture
def exchanges(shared_data):
    return bench.exchanges_in(Corpus(shared_data).originals, 800)


@pytest.mark.slow
def test_200_exchanges_take_a_25th_of_sqlites_space_and_all_stay_readable(exchanges, tmp_path):
    assert bench.in_threadd(tmp_path, exchanges[:200]).bytes <= SQLITE_BYTES / 25
    texts = [text for exchange in exchanges[:200] for text in exchange]
    lengths = []
    with Daemon(tmp_path) as daemon, daemon.connect() as db:
        for saved in ThreaddSaver(client=db).list(bench.CONFIG):
            messages = saved.checkpoint["channel_values"].get("messages", [])
            assert [message.content for message in messages] == texts[: len(messages)]
            lengths.append(len(messages))
        assert [turn.text for turn in db.thread("airline").turns()] == texts
    assert lengths[::-1] == [2 * done + step for done in range(200) for step in range(3)]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_four_times_the_exchanges_take_at_most_five_times_the_space(exchanges, tmp_path):
    assert bench.in_sqlite(tmp_path, exchanges[:200]).bytes >= SQLITE_BYTES
    short, long = (bench.in_threadd(tmp_path / str(n), exchanges[:n]).bytes for n in (200, 800))
    assert long <= 5 * short
