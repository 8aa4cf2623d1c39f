from functools import partial

import pytest
from support.engines import closing
from support.stores import STORES

from threadd.daemon.storage.json.engine import JsonEngine
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.daemon.storage.memory import MemoryEngine


@pytest.fixture(params=STORES)
def open_engine(request, tmp_path):
    """Opens the same store at each call. It is empty at first."""
    if request.param == "postgres":
        from threadd.daemon.storage.postgres import PostgresEngine

        url = request.getfixturevalue("postgres_server").fresh_database()
        return partial(PostgresEngine, url, tmp_path / "store")
    kind = {"memory": MemoryEngine, "lmdb": LmdbEngine, "json": JsonEngine}[request.param]
    return partial(kind, tmp_path / "store")


@pytest.fixture
async def engine(open_engine):
    async with closing(open_engine()) as opened:
        yield opened
