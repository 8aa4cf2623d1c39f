"""The tokens that let callers in over TCP. They are in the store, so all its daemons agree."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, Unauthenticated, failure, quoted
from threadd.common.limits import PAGE_BYTES, check_name
from threadd.daemon.core import times
from threadd.daemon.core.call import Call
from threadd.daemon.core.idempotency import once
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer

# The characters that RFC 6750 allows in a bearer token.
_SECRET = re.compile(r"[A-Za-z0-9._~+/=-]{32,256}")
_LEVELS = (v1.Access.ACCESS_READ, v1.Access.ACCESS_WRITE, v1.Access.ACCESS_ADMIN)
# A token is read for each call that bears it.
_MOST_NAMESPACES = 256


async def create(store: Store, namespace: str, request: v1.CreateTokenRequest) -> Message:
    asked, key = request.token, _key(request.secret)
    _check(asked, request.secret)

    def step(txn: Writer) -> v1.CreateTokenResponse:
        if _key_of(txn, asked.name) is not None:
            raise failure(
                Reason.TOKEN_EXISTS,
                f"a token is named {quoted(asked.name)} already; revoke it, or use another name",
            )
        if txn.get(key) is not None:
            raise failure(Reason.TOKEN_EXISTS, "another token has that secret; make up a new one")
        token = v1.Token(
            name=asked.name,
            access=asked.access,
            namespaces=sorted(set(asked.namespaces)),
            all_namespaces=asked.all_namespaces,
        )
        times.assign(token.created_at, txn.now)
        txn.put(key, token.SerializeToString())
        return v1.CreateTokenResponse(token=token)

    return await store.write(once(Call(namespace, store.limits), request, step))


async def list_tokens(
    store: Store, namespace: str, request: v1.ListTokensRequest
) -> AsyncIterator[v1.ListTokensResponse]:
    page, size = v1.ListTokensResponse(), 0
    for token in sorted((await store.read(_all)).values(), key=lambda token: token.name):
        if size > PAGE_BYTES:
            yield page
            page, size = v1.ListTokensResponse(), 0
        page.tokens.append(token)
        size += token.ByteSize()
    yield page


async def revoke(store: Store, namespace: str, request: v1.RevokeTokenRequest) -> Message:
    def step(txn: Writer) -> v1.RevokeTokenResponse:
        if (key := _key_of(txn, request.name)) is not None:
            txn.delete(key)
        return v1.RevokeTokenResponse(existed=key is not None)

    reply = await store.write(once(Call(namespace, store.limits), request, step))
    await interrupt_revoked(store)
    return reply


@asynccontextmanager
async def bearing(store: Store, secret: str) -> AsyncIterator[v1.Token]:
    """The token with this secret. Revoking it ends the block, wherever that waits."""
    key = _key(secret)
    try:
        async with asyncio.timeout(None) as alarm:
            # Noted before the look-up, so that no revocation slips between.
            store.bearers[alarm] = key
            if (row := await store.read(lambda txn: txn.get(key))) is None:
                raise _unknown()
            yield v1.Token.FromString(row)
    except TimeoutError:
        if alarm.expired():
            raise _unknown() from None
        raise
    finally:
        store.bearers.pop(alarm, None)


async def interrupt_revoked(store: Store) -> None:
    """End each `bearing` block whose token is gone, whichever daemon revoked it."""
    if not (bearers := dict(store.bearers)):
        return
    in_use = set(bearers.values())
    gone = await store.read(lambda txn: {key for key in in_use if txn.get(key) is None})
    for alarm, key in bearers.items():
        if key in gone and alarm in store.bearers:
            del store.bearers[alarm]
            alarm.reschedule(0)


def _check(token: v1.Token, secret: str) -> None:
    if not token.name:
        raise InvalidInput("token.name is empty; name the token after its bearer")
    check_name(token.name, "token.name")
    if token.access not in _LEVELS:
        raise InvalidInput("token.access must be read, write or admin")
    if bool(token.namespaces) == token.all_namespaces:
        raise InvalidInput("give either token.namespaces or token.all_namespaces")
    if len(token.namespaces) > _MOST_NAMESPACES or "" in token.namespaces:
        raise InvalidInput(f"token.namespaces takes up to {_MOST_NAMESPACES} names, none empty")
    for namespace in token.namespaces:
        check_name(namespace, "a name in token.namespaces")
    if not _SECRET.fullmatch(secret):
        raise InvalidInput("secret must be 32 to 256 random letters, digits and any of -._~+/=")


def _key(secret: str) -> bytes:
    # A long random secret needs no slow hash. Looking up its hash leaks nothing by timing.
    return keys.access_token(hashlib.sha256(secret.encode()).digest())


def _all(txn: Reader) -> dict[bytes, v1.Token]:
    rows = txn.scan(keys.ACCESS_TOKEN)
    return {keys.access_token(sha256): v1.Token.FromString(row) for sha256, row in rows}


def _key_of(txn: Reader, name: str) -> bytes | None:
    return next((key for key, token in _all(txn).items() if token.name == name), None)


def _unknown() -> Unauthenticated:
    return Unauthenticated("the token is unknown or revoked; `threadd token create` makes one")
