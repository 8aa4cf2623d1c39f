"""The engine for tests: everything is in the daemon's memory, and ends with it."""

from threadd.storage.memory_engine.engine import MemoryEngine

__all__ = ["MemoryEngine"]
