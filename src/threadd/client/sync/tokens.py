# Generated from ../aio/tokens.py by `make generate`.
"""The client's calls with which a back end gives a browser a token, and takes it back."""

from typing import Literal

from threadd import v1
from threadd.client.arguments import Seconds, build, choice
from threadd.client.sync.connection import Connection

_ACCESS = {"read": v1.Access.ACCESS_READ, "write": v1.Access.ACCESS_WRITE}


class Tokens:
    _connection: Connection

    def mint_token(
        self,
        *,
        user: str | None = None,
        thread_id: str | None = None,
        access: Literal["read", "write"] = "read",
        ttl: Seconds | None = None,
        rate_limit: tuple[int, Seconds] | None = None,
    ) -> v1.MintTokenResponse:
        """Make a token that reaches only one user or one thread. Give its bearer the `secret`.

        It lasts for `ttl`, an hour by default. `rate_limit=(100, 60)` allows 100 calls a minute.
        """
        limit = rate_limit and build(v1.RateLimit, calls=rate_limit[0], period=rate_limit[1])
        request = build(
            v1.MintTokenRequest,
            user=user,
            thread_id=thread_id,
            access=choice("access", access, _ACCESS),
            ttl=ttl,
            rate_limit=limit,
        )
        reply: v1.MintTokenResponse = self._connection.call(request)
        return reply

    def revoke_token(self, name: str | None = None, *, user: str | None = None) -> bool:
        """Revoke the token with this name, or those of a user, and say whether there were any."""
        reply = self._connection.call(build(v1.RevokeTokenRequest, name=name, user=user))
        return bool(reply.existed)
