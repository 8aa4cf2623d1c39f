import pytest
from support.cli import Cli


@pytest.fixture(scope="package", autouse=True)
def _rule_cache(tmp_path_factory):
    """Compiling the rules takes seconds, so the tests share a cache, though not the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KF_RULE_CACHE_DIR", str(tmp_path_factory.mktemp("rules")))
        yield


@pytest.fixture
def cli(daemon, namespace):
    return Cli(daemon.home, namespace)
