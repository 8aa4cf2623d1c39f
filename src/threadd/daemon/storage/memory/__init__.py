"""The engine for tests: everything is in the daemon's memory, and ends with it."""

from threadd.daemon.storage.memory.engine import MemoryEngine

__all__ = ["MemoryEngine"]
