"""threadd keeps the conversations of AI agents. Begin with `threadd.connect()`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from threadd._version import __version__ as __version__

if TYPE_CHECKING:
    from threadd.client.sync.api import *  # noqa: F403
else:
    # The daemon and `threadd --help` import this package too, and should not pay for the client.
    _API = "threadd.client.sync.api"

    def __getattr__(name: str) -> object:
        # `from threadd import errors` asks here before it looks for a module.
        if name.isalnum() and name.islower() and find_spec(f"threadd.{name}"):
            return import_module(f"threadd.{name}")
        if name == "__all__" or not name.startswith("_"):
            errors = import_module("threadd.common.errors")
            found = getattr(errors, name, None)
            is_error = isinstance(found, type) and issubclass(found, errors.Error)
            if hasattr(module := errors if is_error else import_module(_API), name):
                globals()[name] = value = getattr(module, name)
                return value
        raise AttributeError(f"module 'threadd' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *import_module(_API).__all__]
