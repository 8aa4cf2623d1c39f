# Generated from ../aio/redaction.py by `make generate`.
"""Makes a Redact call, for a thread's handle or for the client."""

from collections.abc import Sequence
from typing import Any

from threadd import v1
from threadd.client.arguments import build
from threadd.client.results import Redaction
from threadd.client.sync.connection import Connection
from threadd.client.sync.streams import Stream
from threadd.common.errors import InvalidInput


def redact(connection: Connection, texts: Sequence[str], **fields: Any) -> list[Redaction]:
    request = build(v1.RedactRequest, **fields)
    try:
        request.texts.extend(texts)
    except (TypeError, ValueError):  # `build` would quote the text.
        raise InvalidInput("each text must be a str of valid Unicode") from None

    def attempt(timeout: float | None) -> list[Redaction]:
        # The stream cannot resume, but what it has done is not undone by starting over.
        pages = Stream(connection, request, lambda page: map(Redaction, page.redactions))
        return pages.all()

    try:
        return connection.retry(attempt)
    finally:
        connection.cache.clear()
