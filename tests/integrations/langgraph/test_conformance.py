import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import Capability

from threadd.integrations.langgraph import ThreaddSaver


class Blocking(ThreaddSaver):
    """The suite calls only the async methods, so here each runs its blocking twin."""

    async def alist(self, *args, **kwargs):
        for found in self.list(*args, **kwargs):
            yield found


def _blocking(name):
    async def method(self, *args, **kwargs):
        return getattr(self, name)(*args, **kwargs)

    return method


for _name in {capability.value for capability in Capability} - {"list"}:
    setattr(Blocking, f"a{_name}", _blocking(_name))


@pytest.mark.parametrize("kind", [ThreaddSaver, Blocking])
@pytest.mark.parametrize("capability", [capability.value for capability in Capability])
async def test_conformance(db, kind, capability):
    @checkpointer_test(name=kind.__name__)
    async def saver():
        yield kind(client=db)

    result = (await validate(saver, capabilities={capability})).results[capability]
    assert result.failures == []
    assert result.tests_passed > 0
