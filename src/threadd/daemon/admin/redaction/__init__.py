"""Redact: replaces a text with a marker in every copy, in short steps that are safe to repeat."""

from threadd.daemon.admin.redaction.service import redact

__all__ = ["redact"]
