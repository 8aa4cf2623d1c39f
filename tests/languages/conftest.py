import shutil
import sys

import pytest
from support.languages import CLIENTS, LANGUAGES, ROOT, Driver, environment, need, run
from support.relay import Relay
from support.web_drivers import FetchDriver, Serving, WebDriver


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    with Serving(tmp_path_factory.mktemp("daemon")) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.fixture
def own_daemon(tmp_path_factory):
    with Serving(tmp_path_factory.mktemp("daemon")) as running:
        yield running


@pytest.fixture(scope="session")
def go_driver(tmp_path_factory):
    need("go")
    program = tmp_path_factory.mktemp("go") / "driver"
    run("go", "build", "-o", program, "./internal/driver", cwd=CLIENTS / "go")
    return lambda: Driver([program])


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """A copy of the TypeScript client, built and packed."""
    need("npm")
    source, copy = CLIENTS / "typescript", tmp_path_factory.mktemp("typescript") / "client"
    if not (source / "node_modules").is_dir():
        pytest.skip("clients/typescript has no node_modules; `make test-all` installs them")
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (copy / "node_modules").symlink_to(source / "node_modules")
    run("npm", "pack", cwd=copy)
    return copy


@pytest.fixture(scope="session")
def typescript_driver(packed):
    return lambda: Driver(["node", packed / "dist/test/driver.js"])


@pytest.fixture(scope="session")
def fetch_driver(packed):
    return lambda: FetchDriver(["node", packed / "dist/test/driver.js"])


@pytest.fixture(scope="session")
def chromium_driver(packed, tmp_path_factory):
    return lambda: WebDriver("chromium", packed, tmp_path_factory.mktemp("chromium"))


@pytest.fixture(scope="session")
def workerd_driver(packed, tmp_path_factory):
    return lambda: WebDriver("workerd", packed, tmp_path_factory.mktemp("workerd"))


@pytest.fixture(scope="session")
def python_driver():
    return lambda: Driver([sys.executable, "-P", ROOT / "tests/support/python_driver.py"])


@pytest.fixture(scope="session")
def _running():
    drivers = {}
    yield drivers
    for driver in drivers.values():
        driver.end()


@pytest.fixture
def drivers(request, _running):
    """Gives each language's driver, which lives on from test to test unless one leaves it stuck."""
    used = set()

    def get(language):
        if language not in _running:
            _running[language] = request.getfixturevalue(f"{language}_driver")()
        used.add(language)
        return _running[language]

    yield get
    for language in used:
        if _running[language].owed:
            _running.pop(language).end()


@pytest.fixture(params=LANGUAGES)
def driver(request, drivers):
    """Not yet connected."""
    return drivers(request.param)


@pytest.fixture
def client(driver, db):
    """Connected to the namespace of `db`."""
    return driver.connect(environment(db))


@pytest.fixture
def chat(db):
    return db.create("chat")


@pytest.fixture
def relay(daemon, driver, db, tmp_path):
    """Connects `driver` through a relay."""
    with Relay(tmp_path / "relay", daemon) as running:
        driver.connect(environment(db) | {"THREADD_ADDR": running.address})
        yield running
