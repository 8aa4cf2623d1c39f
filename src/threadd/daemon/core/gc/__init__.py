"""Garbage collection: freeing what was deleted, what has expired, and what crashes left."""
