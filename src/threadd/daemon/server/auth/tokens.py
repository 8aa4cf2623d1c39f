"""CreateToken, ListTokens and RevokeToken. Tokens are in the store, so all its daemons agree."""

import re
from collections.abc import AsyncIterator

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.common.limits import check_name
from threadd.daemon.core import integrity, paging, times
from threadd.daemon.core.call import Call
from threadd.daemon.core.idempotency import idempotent
from threadd.daemon.core.store import Store
from threadd.daemon.server.auth.authenticator import Authenticator, key_of
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer

# The characters that RFC 6750 allows in a bearer token.
_SECRET = re.compile(r"[A-Za-z0-9._~+/=-]{32,256}")
_LEVELS = (v1.Access.ACCESS_READ, v1.Access.ACCESS_WRITE, v1.Access.ACCESS_ADMIN)
# This keeps a token's row small, as it is read for every call.
_MOST_NAMESPACES = 256


async def create(store: Store, namespace: str, request: v1.CreateTokenRequest) -> Message:
    asked, key = request.token, key_of(request.secret)
    _check(asked, request.secret)

    def step(txn: Writer) -> v1.CreateTokenResponse:
        if _find_by_name(txn, asked.name) is not None:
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

    return await store.write(idempotent(Call(namespace, store.limits), request, step))


async def list_tokens(
    store: Store, namespace: str, request: v1.ListTokensRequest
) -> AsyncIterator[v1.ListTokensResponse]:
    tokens = sorted((await store.read(_all)).values(), key=lambda token: token.name)
    for page in list(paging.split(tokens, v1.Token.ByteSize)) or [[]]:
        yield v1.ListTokensResponse(tokens=page)


async def revoke(
    store: Store, authenticator: Authenticator, namespace: str, request: v1.RevokeTokenRequest
) -> Message:
    def step(txn: Writer) -> v1.RevokeTokenResponse:
        if (key := _find_by_name(txn, request.name)) is not None:
            txn.delete(key)
        return v1.RevokeTokenResponse(existed=key is not None)

    reply = await store.write(idempotent(Call(namespace, store.limits), request, step))
    await authenticator.end_revoked_calls()
    return reply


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


def _all(txn: Reader) -> dict[bytes, v1.Token]:
    """A damaged token opens nothing, and must not keep the others from being revoked."""
    return {
        keys.access_token(sha256): token
        for sha256, row in txn.scan(keys.ACCESS_TOKEN)
        if (token := integrity.unless_damaged(integrity.parse, v1.Token, row))
    }


def _find_by_name(txn: Reader, name: str) -> bytes | None:
    return next((key for key, token in _all(txn).items() if token.name == name), None)
