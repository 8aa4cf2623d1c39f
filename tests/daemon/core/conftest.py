import math

import pytest

from threadd.common.limits import Limits
from threadd.daemon.core.store import Store
from threadd.daemon.storage import lane
from threadd.daemon.storage.lmdb import LmdbEngine


@pytest.fixture
async def store(tmp_path, monkeypatch):
    """A store in this process, for counting what a call reads."""
    # A transaction that is postponed runs again, which would make the counts depend on timing.
    monkeypatch.setattr(lane, "STRAIGHT_SECONDS", math.inf)
    engine = LmdbEngine(tmp_path)
    yield Store(engine, Limits())
    await engine.close()
