from contextlib import ExitStack

import pytest
from support.network import Listening


@pytest.fixture(scope="package")
def daemon():
    with Listening("--store", "lmdb") as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.fixture(scope="package")
def listening_on(daemon, daemon_on):
    running = {"lmdb": daemon}
    with ExitStack() as stack:

        def get(kind):
            if kind not in running:
                plain = daemon_on(kind)
                running[kind] = stack.enter_context(Listening(*plain.flags, home=plain.home))
            return running[kind]

        yield get
        for each in running.values():
            assert "Traceback" not in each.log, each.log


@pytest.fixture
def on_each_store(listening_on, store_kind):
    return listening_on(store_kind)
