"""Replaces texts with a marker in prose, JSON, turns and records, which all stay valid."""

from threadd.formats.redaction.redactor import MARKER, Redactor

# The tag of the threads in which the ADK adapter keeps copies of a user's sessions.
MEMORY_TAG = "adk-memory"

__all__ = ["MARKER", "MEMORY_TAG", "Redactor"]
