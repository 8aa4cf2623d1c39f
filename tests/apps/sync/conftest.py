import pytest
from support.cli import Cli
from support.tools import at_home


@pytest.fixture
def user(tmp_path):
    """The home folder of the person whose tools are followed."""
    (folder := tmp_path / "ada").mkdir()
    return folder


@pytest.fixture
def cli(own_daemon, user):
    cli = Cli(own_daemon.home)
    cli.env |= at_home(user)
    return cli


@pytest.fixture
def db(own_daemon):
    with own_daemon.connect() as client:
        yield client
