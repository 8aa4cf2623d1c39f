import pytest

from threadd.daemon.core.context.build import Builder


@pytest.fixture
async def builder(store):
    """Context's handler, in this process."""
    made = Builder(store)
    yield made
    await made.helper.close()
