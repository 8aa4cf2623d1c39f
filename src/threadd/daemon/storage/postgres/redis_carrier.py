"""Carries packets through the pub/sub of Redis or Valkey. Each daemon has a channel."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count

from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from threadd.common.errors import InvalidInput
from threadd.daemon.storage.fleet import Peer

log = logging.getLogger(__name__)

# A server that takes longer to answer counts as down.
_PATIENCE_SECONDS = 2
_RETRY_SECONDS = 0.5
# A daemon sends itself numbered probes, which are shorter than any packet.
_PROBE_BYTES = 8
_FAILURES = (RedisError, OSError)


class RedisCarrier:
    def __init__(self, url: str) -> None:
        try:
            self._client = Redis.from_url(
                url,
                socket_timeout=_PATIENCE_SECONDS,
                socket_connect_timeout=_PATIENCE_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            self._client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError, RedisError):  # The message may quote the password.
            raise InvalidInput(
                "--redis is no valid URL; write redis://USER:PASSWORD@HOST:PORT, or rediss://… for"
                " TLS, with any @, /, % or space in the password percent-encoded"
            ) from None
        self._own_id = b""
        # This is None until the first attempt to subscribe has ended.
        self._is_up: bool | None = None
        self._numbers = count()
        self._probes: dict[bytes, asyncio.Event] = {}

    async def run(
        self, own_id: Peer, on_packet: Callable[[bytes], None], on_gap: Callable[[], None]
    ) -> None:
        self._own_id = own_id
        async with self._client:
            while True:
                try:
                    # A user that lacks either command would be up, and down again, without end.
                    await self._client.ping()
                    await self._client.publish(_channel(own_id), self._new_probe())
                    async with self._client.pubsub() as subscription:
                        await subscription.subscribe(_channel(own_id))
                        await self._receive(subscription, on_packet, on_gap)
                except _FAILURES as error:
                    self._note_failure(error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def carry(self, packets: Mapping[Peer, bytes]) -> Mapping[Peer, bytes]:
        if not self._is_up:
            return packets
        pipeline = self._client.pipeline(transaction=False)
        for peer, packet in packets.items():
            pipeline.publish(_channel(peer), packet)
        try:
            receivers = dict(zip(packets, await pipeline.execute(), strict=True))
        except _FAILURES as error:
            self._note_failure(error)
            return packets
        return {peer: packet for peer, packet in packets.items() if not receivers[peer]}

    async def catch_up(self) -> None:
        """The server sends a channel's messages in order, so a probe comes after all earlier."""
        probe = self._new_probe()
        arrived = self._probes[probe] = asyncio.Event()
        try:
            if not await self.carry({self._own_id: probe}):
                await asyncio.wait_for(arrived.wait(), _PATIENCE_SECONDS)
        except TimeoutError as error:
            self._note_failure(error)
        finally:
            del self._probes[probe]

    async def _receive(
        self, subscription: PubSub, on_packet: Callable[[bytes], None], on_gap: Callable[[], None]
    ) -> None:
        is_new, is_pinged = True, False
        # If sending fails, the subscription is made anew too.
        while is_new or self._is_up:
            message = await subscription.get_message(timeout=_PATIENCE_SECONDS)
            if message is None:
                if is_pinged:
                    raise TimeoutError
                await subscription.ping()
            elif message["type"] == "subscribe":
                log.info("Redis carries deltas")
                is_new, self._is_up = False, True
                on_gap()
            elif message["type"] == "message" and len(message["data"]) != _PROBE_BYTES:
                on_packet(message["data"])
            elif message["type"] == "message":
                with suppress(KeyError):
                    self._probes[message["data"]].set()
            is_pinged = message is None

    def _new_probe(self) -> bytes:
        return next(self._numbers).to_bytes(_PROBE_BYTES)

    def _note_failure(self, error: Exception) -> None:
        if self._is_up is not False:
            cause = str(error) or "it does not answer"
            log.warning("Redis failed, so NOTIFY carries deltas until it is back: %s", cause)
        self._is_up = False


def _channel(daemon: Peer) -> str:
    return f"threadd:{daemon.hex()}"
