import pytest
from support.cli import Cli


@pytest.fixture
def cli(daemon, db):
    return Cli(daemon.home, db.namespace)
