"""Decides which tests `make test` leaves to `make test-all`: those marked `external` or `slow`.

Most tests get their marker here, from their fixtures and parameters. Write `@pytest.mark.slow` on a
test that takes more than about a second, unless it is the only test of some part of the product.
"""

import pytest

# The fixtures that need a program besides Python, and the parameters that choose such a program.
EXTERNAL_FIXTURES = {
    "browser",
    "drivers",
    "firefox",
    "first_release",
    "go_programs",
    "grpcurl",
    "packed",
    "postgres_server",
    "s3_server",
}
EXTERNAL_PARAMETERS = {"go", "postgres", "typescript"}
# The fixtures that repeat a test on each kind of store. `make test` runs only the one on LMDB.
STORE_FIXTURES = ("durable_daemon", "store_kind")


# It runs first, so that `-m` sees the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        words = {value for value in parameters.values() if isinstance(value, str)}
        if EXTERNAL_FIXTURES.intersection(item.fixturenames) or EXTERNAL_PARAMETERS & words:
            item.add_marker("external")
        if any(parameters.get(name, "lmdb") != "lmdb" for name in STORE_FIXTURES):
            item.add_marker("slow")
