"""What an operator can set: the flags of `serve`, which are also the keys of config.toml."""

from dataclasses import dataclass, field

from threadd.common.endpoint import Endpoint
from threadd.common.limits import Limits
from threadd.daemon.core.store import DEFAULT_LOG_SECONDS
from threadd.daemon.search import Model, Role
from threadd.daemon.server.engines import Links
from threadd.daemon.server.network import Network
from threadd.daemon.storage.placement import Placement


@dataclass(frozen=True)
class Settings:
    # None when the operator named no store.
    store: str | None = None
    placement: Placement = field(default_factory=Placement)
    links: Links = field(default_factory=Links)
    # None when only the socket is served.
    network: Network | None = None
    # None when no metrics are served.
    metrics: Endpoint | None = None
    # None when Recall goes by words alone.
    semantic: Model | None = None
    search_role: Role = field(default_factory=Role)
    # Whether to replace a daemon that a client started.
    take_over: bool = False
    default_ttl_seconds: float = 0
    log_seconds: float = DEFAULT_LOG_SECONDS
    max_calls: int = 2048
    limits: Limits = field(default_factory=Limits)
