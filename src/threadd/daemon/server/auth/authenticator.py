"""Checks the bearer token of each network call, and ends the call if that expires or is revoked."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from threadd import v1
from threadd.common.errors import Unauthenticated
from threadd.daemon.core import integrity, paging, times, tokens
from threadd.daemon.core.store import Store
from threadd.daemon.core.tokens import Stored
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader

# How long the grant of a token that publishes is reused, unless a revocation is noticed sooner.
_REUSE_SECONDS = 10


class Grant(NamedTuple):
    """A token that is in force, and the one that minted it, if one did."""

    own: Stored
    maker: Stored | None

    @property
    def token(self) -> v1.Token:
        return self.own.token


class Authenticator:
    def __init__(self, store: Store) -> None:
        self._store = store
        # For each call in progress, the timeout that can end it, and its token's key.
        self._calls: dict[asyncio.Timeout, bytes] = {}
        # The store's LAST_REVOCATION when the calls were last checked.
        self._checked: bytes | None = None
        # By the token's key: its grant, and when that expires by the event loop's clock.
        self._reusable: dict[bytes, tuple[Grant, float | None]] = {}

    @asynccontextmanager
    async def bearer(
        self, headers: Mapping[str, Any], *, is_like_a_stream: bool = False
    ) -> AsyncIterator[Grant]:
        """The caller's grant. Expiry or revocation ends the block, wherever it is waiting.

        Calls that are like a stream share a look-up, and so learn of a revocation when streams do.
        """
        key, loop = tokens.key_of(_secret(headers)), asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as timeout:
                # The call is registered before the look-up, so that it misses no revocation.
                self._calls[timeout] = key
                reused = self._reusable.get(key) if is_like_a_stream else None
                grant, deadline = found = reused or await self._look_up(key)
                if timeout not in self._calls or (deadline and deadline <= loop.time()):
                    raise _unknown()
                if is_like_a_stream and key not in self._reusable:
                    self._reusable[key] = found
                    loop.call_later(_REUSE_SECONDS, self._reusable.pop, key, None)
                timeout.reschedule(deadline)
                yield grant
        except TimeoutError:
            if timeout.expired():
                raise _unknown() from None
            raise
        finally:
            self._calls.pop(timeout, None)

    async def end_revoked_calls(self) -> None:
        """End each `bearer` block whose token is gone, whichever daemon revoked it."""
        if not self._calls and not self._reusable:
            return
        last = await self._store.read(lambda txn: txn.get(keys.LAST_REVOCATION))
        if last == self._checked:
            return
        in_use = list({*self._calls.values(), *self._reusable})
        grants = await paging.read_each(self._store.engine, _in_force_and_sound, in_use)
        gone = {key for key, grant in zip(in_use, grants, strict=True) if grant is None}
        for key in gone:
            self._reusable.pop(key, None)
        for timeout, key in list(self._calls.items()):
            if key in gone and not timeout.expired():
                del self._calls[timeout]
                timeout.reschedule(0)
        self._checked = last

    async def _look_up(self, key: bytes) -> tuple[Grant, float | None]:
        grant, now = await self._store.read(lambda txn: (_in_force(txn, key), txn.now))
        if grant is None:
            raise _unknown()
        if not grant.token.HasField("expires_at"):
            return grant, None
        left = (times.nanos(grant.token.expires_at) - now) / times.SECOND
        return grant, asyncio.get_running_loop().time() + left


def _in_force(txn: Reader, key: bytes) -> Grant | None:
    if (own := tokens.load(txn, key)) is None or tokens.has_expired(txn, own.token):
        return None
    if not own.maker:
        return Grant(own, None)
    maker = tokens.load(txn, own.maker)
    # A younger token has merely been given the secret of the revoked maker.
    if maker is None or times.nanos(maker.token.created_at) > times.nanos(own.token.created_at):
        return None
    return Grant(own, maker)


def _in_force_and_sound(txn: Reader, key: bytes) -> Grant | None:
    return integrity.unless_damaged(_in_force, txn, key)


def _secret(headers: Mapping[str, Any]) -> str:
    scheme, _, secret = str(headers.get("authorization", "")).partition(" ")
    if scheme.lower() != "bearer" or not secret.isascii():
        raise Unauthenticated(
            "a call over TCP needs a token: set THREADD_TOKEN, or send"
            " `authorization: Bearer TOKEN`; `threadd token create` makes one"
        )
    return secret.strip()


def _unknown() -> Unauthenticated:
    return Unauthenticated(
        "the token has expired, or is unknown or revoked; `threadd token create` makes one"
    )
