import compileall
import gc
import os
import signal
import sys
import uuid
from pathlib import Path

import pytest

import threadd.aio
from threadd.testing import Daemon

pytest_plugins = ["support.releases", "support.stores", "support.tiers"]

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="Make the fault and model tests long.")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the children to which tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Under PYTHONDONTWRITEBYTECODE, each of the many daemons and commands would compile it anew.
    compileall.compile_dir(threadd.__path__[0], quiet=1)
    # For the same reason, let pytest keep the test modules whose assertions it has rewritten.
    sys.dont_write_bytecode = False


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collection imports several large SDKs. Spare the garbage collector from scanning them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def _fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_real_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("THREADD_", "OTEL_"))]:
            patch.delenv(name)
        patch.setenv("THREADD_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real conversations in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon for all the tests that leave it running."""
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.fixture
def own_daemon(tmp_path_factory):
    """A daemon for one test to kill or configure."""
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


@pytest.fixture
def namespace():
    return uuid.uuid4().hex


@pytest.fixture
def db(daemon, namespace):
    with daemon.connect(namespace=namespace) as client:
        yield client


@pytest.fixture
async def adb(daemon, namespace):
    async with threadd.aio.connect(daemon.address, namespace=namespace) as client:
        yield client
