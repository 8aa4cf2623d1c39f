"""What every rule knows about the call that it serves."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from threadd.common.limits import Limits
from threadd.daemon.storage.engine import Writer

Reply = TypeVar("Reply")

# A write has two stages. Its rule checks and prepares the request outside any transaction, and
# returns a step, which does the rest inside one.
Step = Callable[[Writer], Reply]


class Call(NamedTuple):
    namespace: str
    limits: Limits
