"""Replaces texts with a marker in prose, JSON, turns and records, which all stay valid."""

from threadd.formats.redaction.redactor import MARKER, Redactor

__all__ = ["MARKER", "Redactor"]
