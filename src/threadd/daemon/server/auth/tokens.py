"""The calls that make, list and revoke tokens. Tokens are in the store, so its daemons agree."""

import re
import secrets
from collections.abc import AsyncIterator

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import InvalidInput, PermissionDenied, Reason, failure, quoted
from threadd.common.limits import check_name
from threadd.daemon.core import integrity, paging, threads, times, tokens
from threadd.daemon.core.call import Call
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.idempotency import idempotent
from threadd.daemon.core.store import Store
from threadd.daemon.core.tokens import Stored
from threadd.daemon.server.auth import permissions
from threadd.daemon.server.auth.authenticator import Authenticator, Grant
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer

# The handlers of these calls also take the caller's `grant`, which is None for a local caller.
TAKE_THE_GRANT = frozenset(("MintToken", "RevokeToken"))

# The characters that RFC 6750 allows in a bearer token.
_SECRET = re.compile(r"[A-Za-z0-9._~+/=-]{32,256}")
_LEVELS = (v1.Access.ACCESS_READ, v1.Access.ACCESS_WRITE, v1.Access.ACCESS_ADMIN)
# This keeps a token's row small, as it is read for every call.
_MOST_NAMESPACES = 256
_RESTRICTIONS = ("user", "thread_id", "rate_limit")
_HOUR = 3600 * times.SECOND
_DAY = 24 * _HOUR


async def create(store: Store, namespace: str, request: v1.CreateTokenRequest) -> Message:
    asked, ttl, key = _asked_for(request), _ttl(request), tokens.key_of(request.secret)
    if not asked.name:
        raise InvalidInput("token.name is empty; name the token after its bearer")
    check_name(asked.name, "token.name")
    if not _SECRET.fullmatch(request.secret):
        raise InvalidInput("secret must be 32 to 256 random letters, digits and any of -._~+/=")
    if tokens.minted_key(asked.name) or request.secret.startswith(tokens.MINTED_SECRET):
        raise InvalidInput("the name or the secret has the form of a minted token's; give another")
    _check(asked, "token.")

    def step(txn: Writer) -> v1.CreateTokenResponse:
        if _key_by_name(txn, asked.name) is not None:
            raise failure(
                Reason.TOKEN_EXISTS,
                f"a token is named {quoted(asked.name)} already; revoke it, or use another name",
            )
        if txn.get(key) is not None:
            raise failure(Reason.TOKEN_EXISTS, "another token has that secret; make up a new one")
        token = _new_token(txn, asked, ttl and txn.now + ttl)
        tokens.save(txn, Stored(key, token))
        return v1.CreateTokenResponse(token=token)

    return await store.write(idempotent(Call(namespace, store.limits), request, step))


async def mint(
    store: Store, namespace: str, request: v1.MintTokenRequest, grant: Grant | None
) -> v1.MintTokenResponse:
    """The result is no wider than its maker, which may write in all of the call's namespace."""
    secret = tokens.MINTED_SECRET + secrets.token_urlsafe(32)
    key, ttl = tokens.key_of(secret), _ttl(request) or _HOUR
    asked = v1.Token(
        name=tokens.minted_name(key),
        access=request.access or v1.Access.ACCESS_READ,
        namespaces=[namespace],
        **{name: getattr(request, name) for name in _RESTRICTIONS if request.HasField(name)},
    )
    if not (request.HasField("user") or request.HasField("thread_id")):
        raise InvalidInput("a minted token must be confined; give a user, a thread_id or both")
    if ttl > _DAY:
        raise InvalidInput("ttl is over a day; give less, and mint again when it runs out")
    _check(asked, "")

    def step(txn: Writer) -> v1.Token:
        expires = txn.now + ttl
        if grant and grant.token.HasField("expires_at"):
            expires = min(expires, times.nanos(grant.token.expires_at))
        token = _new_token(txn, asked, expires)
        tokens.save(txn, Stored(key, token, grant.own.key if grant else b""))
        return token

    return v1.MintTokenResponse(token=await store.write(step), secret=secret)


async def list_tokens(
    store: Store, namespace: str, request: v1.ListTokensRequest
) -> AsyncIterator[v1.ListTokensResponse]:
    found = await store.read(lambda txn: [stored.token for stored in tokens.named(txn)])
    found.sort(key=lambda token: token.name)
    for page in list(paging.split(found, v1.Token.ByteSize)) or [[]]:
        yield v1.ListTokensResponse(tokens=page)


async def revoke(
    store: Store,
    authenticator: Authenticator,
    namespace: str,
    request: v1.RevokeTokenRequest,
    grant: Grant | None,
) -> Message:
    by_user, minted_key = request.HasField("user"), tokens.minted_key(request.name)
    if by_user and (request.name or not request.user):
        raise InvalidInput("give either a name or a user, and not an empty one")
    # If this is set, the caller may revoke only what this token minted.
    maker = grant.own.key if grant and not permissions.is_widest(grant.token) else None
    if maker and not (by_user or minted_key):
        raise PermissionDenied(
            "RevokeToken needs an admin token for all namespaces, except for what the caller minted"
        )

    def may_revoke(txn: Reader, key: bytes) -> bool:
        if maker is None:
            return txn.get(key) is not None
        stored = integrity.unless_damaged(tokens.load, txn, key)
        return stored is not None and stored.maker == maker

    def step(txn: Writer) -> v1.RevokeTokenResponse:
        if by_user:
            found = tokens.keys_confined_to(txn, keys.user_owner(namespace, request.user))
        else:
            found = list(filter(None, [minted_key or _key_by_name(txn, request.name)]))
        revoked = [key for key in txn.prefetch(found, may_revoke) if may_revoke(txn, key)]
        for key in revoked:
            tokens.revoke(txn, key)
        return v1.RevokeTokenResponse(existed=bool(revoked))

    reply = await store.write(idempotent(Call(namespace, store.limits), request, step))
    await authenticator.end_revoked_calls()
    return reply


def _asked_for(request: v1.CreateTokenRequest) -> v1.Token:
    if request.HasField("restricted_token"):
        if request.HasField("token"):
            raise InvalidInput("give token or restricted_token, not both")
        asked = request.restricted_token
    elif request.HasField("ttl") or any(map(request.token.HasField, _RESTRICTIONS)):
        raise InvalidInput(
            "send a token with a user, thread_id, rate_limit or ttl as restricted_token,"
            " since an older daemon would ignore them in token"
        )
    else:
        asked = request.token
    if asked.HasField("expires_at") or asked.thread_uid:
        raise InvalidInput("the daemon sets expires_at and thread_uid; give ttl and thread_id")
    return asked


def _ttl(request: v1.CreateTokenRequest | v1.MintTokenRequest) -> int:
    """0 if the request has none."""
    if request.HasField("ttl") and not times.checked_duration(request.ttl, "ttl"):
        raise InvalidInput("ttl is zero; give a longer one")
    return times.nanos(request.ttl)


def _check(token: v1.Token, at: str) -> None:
    if token.access not in _LEVELS:
        raise InvalidInput(f"{at}access must be read, write or admin")
    if bool(token.namespaces) == token.all_namespaces:
        raise InvalidInput("give either token.namespaces or token.all_namespaces")
    if len(token.namespaces) > _MOST_NAMESPACES or "" in token.namespaces:
        raise InvalidInput(f"token.namespaces takes up to {_MOST_NAMESPACES} names, none empty")
    for namespace in token.namespaces:
        check_name(namespace, "a name in token.namespaces")
    if token.HasField("rate_limit"):
        period = times.checked_duration(token.rate_limit.period, f"{at}rate_limit.period")
        if not (token.rate_limit.calls and 0 < period <= _DAY):
            raise InvalidInput(f"{at}rate_limit needs calls, and a period of up to a day")
    for field in filter(token.HasField, ("user", "thread_id")):
        # An empty name is likely a variable that was not set, and must not lift the confinement.
        if not (name := getattr(token, field)):
            raise InvalidInput(f"{at}{field} is empty; name one, or leave the field out")
        check_name(name, at + field)
        if token.access == v1.Access.ACCESS_ADMIN or len(set(token.namespaces)) != 1:
            raise InvalidInput("a confined token has read or write access, to one namespace")


def _new_token(txn: Reader, asked: v1.Token, expires: int) -> v1.Token:
    token = v1.Token(
        name=asked.name,
        access=asked.access,
        namespaces=sorted(set(asked.namespaces)),
        all_namespaces=asked.all_namespaces,
        **{name: getattr(asked, name) for name in _RESTRICTIONS if asked.HasField(name)},
    )
    times.assign(token.created_at, txn.now)
    if expires:
        times.assign(token.expires_at, expires)
    if token.thread_id:
        namespace = token.namespaces[0]
        within = Confined.to(namespace, token.user, "") if token.user else namespace
        thread = threads.load_by_id_or_fingerprint(txn, within, token.thread_id).info
        token.thread_id, token.thread_uid = thread.id, thread.uid
    return token


def _key_by_name(txn: Reader, name: str) -> bytes | None:
    return next((key for key, token, _ in tokens.named(txn) if token.name == name), None)
