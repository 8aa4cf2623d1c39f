"""The errors, for programs that import them from here and not from `threadd` itself."""

from threadd.common.errors import *  # noqa: F403
