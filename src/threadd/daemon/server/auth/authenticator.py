"""Checks the bearer token of each network call, and ends the calls whose token is revoked."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from threadd import v1
from threadd.common.errors import Unauthenticated
from threadd.daemon.core import integrity
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys


class Authenticator:
    def __init__(self, store: Store) -> None:
        self._store = store
        # For each call in progress, the timeout that can end it, and its token's key.
        self._calls: dict[asyncio.Timeout, bytes] = {}

    @asynccontextmanager
    async def bearer(self, headers: Mapping[str, Any]) -> AsyncIterator[v1.Token]:
        """The caller's token. Revoking it ends the block, wherever the block is waiting."""
        key = key_of(_secret(headers))
        try:
            async with asyncio.timeout(None) as timeout:
                # The call is registered before the look-up, so that it misses no revocation.
                self._calls[timeout] = key
                if (row := await self._store.read(lambda txn: txn.get(key))) is None:
                    raise _unknown()
                yield integrity.parse(v1.Token, row)
        except TimeoutError:
            if timeout.expired():
                raise _unknown() from None
            raise
        finally:
            self._calls.pop(timeout, None)

    async def end_revoked_calls(self) -> None:
        """End each `bearer` block whose token is gone, whichever daemon revoked it."""
        if not (calls := dict(self._calls)):
            return
        in_use = set(calls.values())
        gone = await self._store.read(lambda txn: {key for key in in_use if txn.get(key) is None})
        for timeout, key in calls.items():
            if key in gone and timeout in self._calls:
                del self._calls[timeout]
                timeout.reschedule(0)


def key_of(secret: str) -> bytes:
    # A long random secret needs no slow hash, and looking up its hash leaks nothing by timing.
    return keys.access_token(hashlib.sha256(secret.encode()).digest())


def _secret(headers: Mapping[str, Any]) -> str:
    scheme, _, secret = str(headers.get("authorization", "")).partition(" ")
    if scheme.lower() != "bearer" or not secret.isascii():
        raise Unauthenticated(
            "a call over TCP needs a token: set THREADD_TOKEN, or send"
            " `authorization: Bearer TOKEN`; `threadd token create` makes one"
        )
    return secret.strip()


def _unknown() -> Unauthenticated:
    return Unauthenticated("the token is unknown or revoked; `threadd token create` makes one")
