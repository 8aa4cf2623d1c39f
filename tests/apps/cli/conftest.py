import pytest
from support.cli import Cli


@pytest.fixture
def cli(daemon, db):
    """The command, in the namespace of `db`."""
    return Cli(daemon.home, db.namespace)
