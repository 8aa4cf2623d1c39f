import pytest
from support.clients import program

import threadd
import threadd.aio


def test_both_flavours_have_the_same_names():
    assert {"connect", "Manager", "NotFound"} <= set(threadd.__all__) <= set(dir(threadd.aio))
    assert threadd.aio.NotFound is threadd.NotFound
    assert threadd.aio.Client is not threadd.Client
    assert not hasattr(threadd, "quoted"), "a helper of the errors is public"


def test_importing_loads_no_grpc():
    source = """
        from threadd import Error, errors
        from threadd.common import home
        import threadd.testing.plugin
        print([name for name in ("grpc", "google.protobuf") if name in sys.modules])
    """
    with program(source) as process:
        assert process.stdout.read() == "[]\n"


def test_a_client_loads_nothing_that_only_some_calls_need():
    source = """
        from threadd import connect
        import threadd.apps.cli.commands.ls
        late = ("threadd.formats.messages.request", "genai_prices", "pypdf", "watchdog", "rich")
        print([name for name in late if name in sys.modules])
    """
    with program(source) as process:
        assert process.stdout.read() == "[]\n"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="conect"):
        _ = threadd.conect


def test_the_plugin_gives_a_client_of_its_own(threadd_db, threadd_daemon):
    threadd_db.create("mine")
    with threadd_daemon.connect() as other:
        assert [info.id for info in threadd_db.list()] == ["mine"]
        assert other.list().all() == []
