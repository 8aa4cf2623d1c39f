"""What an operator can set: the flags of `serve`, which are also the keys of config.toml."""

from dataclasses import dataclass, field

from threadd.core.store import DEFAULT_LOG_SECONDS
from threadd.limits import Limits


@dataclass(frozen=True)
class Settings:
    # None when the operator named no store.
    store: str | None = None
    default_ttl_seconds: float = 0
    log_seconds: float = DEFAULT_LOG_SECONDS
    max_calls: int = 2048
    limits: Limits = field(default_factory=Limits)
