"""Codex's rollouts: lines of `{timestamp, type, payload}`, or a header and then bare items."""

from threadd.formats.files.codex.items import NAME
from threadd.formats.files.codex.rollout import FORMAT

__all__ = ["FORMAT", "NAME"]
