import pytest

from threadd.integrations.langgraph import ThreaddSaver
from threadd.integrations.langgraph._record_format import unpack


@pytest.fixture
def saver(db):
    return ThreaddSaver(client=db)


@pytest.fixture
def stored(db):
    """Counts how often a text is in a thread's records."""

    def count(text, id="chat"):
        records = [r for table in "cnt" for r in db.thread(id).records.scan(f"lg/{table}")]
        return sum(repr(unpack(record.value)).count(text) for record in records)

    return count
