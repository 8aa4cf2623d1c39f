"""The changes that a write of records is made of."""

from typing import TypeAlias

from threadd import v1
from threadd.client.arguments import Seconds, build
from threadd.common.errors import InvalidInput, quoted

# A str key is encoded as UTF-8.
Key: TypeAlias = bytes | str


class Change:
    """Makes the arguments of `records.write`."""

    @staticmethod
    def put(
        key: Key, value: bytes, *, ttl: Seconds | None = None, if_absent: bool = False
    ) -> v1.RecordChange:
        """Set a record; with `if_absent`, only if there is none."""
        if not isinstance(value, bytes):
            raise InvalidInput(f"a record's value cannot be a {type(value).__name__}: give bytes")
        change = v1.RecordChange(put=None if ttl is None else build(v1.RecordPut, ttl=ttl))
        put = change.put
        put.key, put.value, put.if_absent = key_bytes(key), value, bool(if_absent)
        return change

    @staticmethod
    def delete(key: Key) -> v1.RecordChange:
        return v1.RecordChange(delete=key_bytes(key))

    @staticmethod
    def delete_range(
        prefix: Key = b"", *, start: Key = b"", end: Key | None = None
    ) -> v1.RecordChange:
        """Delete what `records.scan` would yield."""
        return v1.RecordChange(delete_range=key_range(prefix, start, end))

    @staticmethod
    def refresh(key: Key) -> v1.RecordChange:
        """Start a record's ttl again."""
        return v1.RecordChange(refresh=key_bytes(key))


def key_bytes(key: Key) -> bytes:
    if isinstance(key, bytes):
        return key
    if not isinstance(key, str):
        raise InvalidInput(f"a record's key cannot be a {type(key).__name__}: give bytes or text")
    try:
        return key.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"the key {quoted(key)} has a lone surrogate: give bytes") from None


def key_range(prefix: Key, start: Key, end: Key | None) -> v1.KeyRange:
    if end is not None and not end:  # the API would read an empty end as no end
        raise InvalidInput("end cannot be empty: no key is below that")
    return v1.KeyRange(prefix=key_bytes(prefix), start=key_bytes(start), end=key_bytes(end or b""))
