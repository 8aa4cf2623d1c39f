"""The client for asyncio. It has the same names as `threadd`."""

from threadd.client.aio.api import *  # noqa: F403
from threadd.client.aio.api import __all__ as __all__
