"""Names that users have typed, or that an installer has written into a script, keep working."""

import subprocess
import sys

import pytest

import threadd

# What pip wrote to bin/threadd. An editable install keeps that script when the source changes.
CONSOLE_SCRIPT = "import sys; from threadd.cli import main; sys.exit(main())"


@pytest.mark.parametrize(
    "arguments", [["-c", CONSOLE_SCRIPT], ["-m", "threadd"]], ids=["script", "module"]
)
def test_the_command_starts(arguments):
    output = subprocess.check_output([sys.executable, *arguments, "--version"], text=True)
    assert threadd.__version__ in output


def test_the_errors_module_has_the_packages_own_errors():
    from threadd.errors import Error, NotFound

    assert (Error, NotFound) == (threadd.Error, threadd.NotFound)


def test_pytest_loads_the_plugin_by_its_entry_point(pytestconfig):
    """tests/client/test_package.py uses the plugin's fixtures."""
    assert pytestconfig.pluginmanager.get_plugin("threadd").__name__ == "threadd.testing.plugin"
