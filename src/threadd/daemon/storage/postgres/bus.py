"""Messages from one daemon to others, through NOTIFY or a carrier.

PostgreSQL may page notifications out to disk, either server may log them, and deltas must never be
stored. So a daemon's id is a public key, and each pair of daemons derives a key of its own from
private ones that exist only in their memory.
"""

import asyncio
import base64
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from threadd.common.errors import Error
from threadd.daemon.storage.fleet import Member, Peer
from threadd.daemon.storage.postgres.batcher import Batcher, Job
from threadd.daemon.storage.postgres.connections import ByteaArray, Pool
from threadd.daemon.storage.postgres.interests import MEMBERS

# A packet is its sender's id, a nonce and, encrypted, some messages, each after its length.
_ID_BYTES, _NONCE_BYTES, _LENGTH_BYTES = 32, 12, 4
# A notification holds under 8,000 bytes, so a packet is sent in pieces. They arrive together and in
# order, because one transaction sends them.
_PIECE_BYTES = 7900
_FIRST, _MIDDLE, _LAST, _ONLY = "<", "+", ">", "."
_NOTIFY = """
    select pg_notify(threadd.channel(daemon), encode(piece, 'escape'))
    from unnest($1, $2) as sent (daemon, piece)
"""
_OTHERS = "select daemon from threadd.interests where subject = $1 and daemon <> $2"

# The recipients of a message, and the message.
_Letter = tuple[Collection[Peer], bytes]


class Carrier(Protocol):
    """A quicker way than NOTIFY for packets."""

    async def run(
        self, own_id: Peer, on_packet: Callable[[bytes], None], on_gap: Callable[[], None]
    ) -> None:
        """Receive until cancelled. `on_gap` is called after packets may have been lost."""

    async def carry(self, packets: Mapping[Peer, bytes]) -> Mapping[Peer, bytes]:
        """Send the packets, and return those that it could not deliver."""

    async def catch_up(self) -> None:
        """Wait for the packets that were sent to this daemon before now."""


class Bus:
    def __init__(self, pool: Pool, carrier: Carrier | None) -> None:
        self._pool, self._carrier = pool, carrier
        self._sent = Batcher(1, partial(self._post, None))
        self._streamed = Batcher(1, partial(self._post, carrier)) if carrier else self._sent
        private = X25519PrivateKey.generate()
        self.id: Peer = private.public_key().public_bytes_raw()
        self._cipher_for = lru_cache(1024)(partial(_cipher, private))
        self._pieces: list[str] = []
        self._has_lost_messages = False
        self.member: Member | None = None

    def send(self, peers: Collection[Peer], message: bytes) -> Awaitable[None]:
        return _submit(self._sent, peers, message)

    def stream(self, peers: Collection[Peer], message: bytes, patience: float) -> Awaitable[None]:
        return _submit(self._streamed, peers, message, patience)

    async def broadcast(self, message: bytes) -> None:
        with suppress(Error):
            others = await self._pool.query(_OTHERS, MEMBERS, self.id)
            await self.send([daemon for (daemon,) in others], message)

    async def run(self) -> None:
        if self._carrier and self.member:
            await self._carrier.run(self.id, self._receive, self.member.reconnected)

    async def catch_up(self) -> None:
        """Wait for the messages that were streamed to this daemon before now."""
        if self._carrier:
            await self._carrier.catch_up()

    def recover(self) -> None:
        """Call this while the database answers. Sending may fail though listening never did."""
        if self._has_lost_messages and self.member:
            self._has_lost_messages = False
            self.member.reconnected()

    def receive_piece(self, piece: str) -> None:
        if piece.startswith((_FIRST, _ONLY)):
            self._pieces.clear()
        self._pieces.append(piece[1:])
        if not piece.startswith((_FIRST, _MIDDLE)):
            text, self._pieces = "".join(self._pieces), []
            with suppress(ValueError):
                self._receive(base64.b64decode(text))

    async def close(self) -> None:
        await self._streamed.close()
        await self._sent.close()

    def _receive(self, packet: bytes) -> None:
        sender, body = packet[:_ID_BYTES], packet[_ID_BYTES:]
        try:
            plain = self._cipher_for(sender).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None)
        except (ValueError, InvalidTag):  # Any user of the server can send junk to a channel.
            return
        end = 0
        while end < len(plain) and self.member:
            start = end + _LENGTH_BYTES
            end = start + int.from_bytes(plain[end:start])
            self.member.receive(sender, plain[start:end])

    async def _post(self, carrier: Carrier | None, jobs: list[Job[_Letter]]) -> None:
        packets = self._pack([job.task for job in jobs])
        if carrier:
            packets = await carrier.carry(packets)
        if pieces := [(peer, piece) for peer in packets for piece in _pieces_of(packets[peer])]:
            try:
                await self._pool.query(_NOTIFY, *map(ByteaArray, zip(*pieces, strict=True)))
            except Error:
                self._has_lost_messages = True
        for job in jobs:
            job.finish(None, None)

    def _pack(self, letters: list[_Letter]) -> Mapping[Peer, bytes]:
        """One packet for each recipient."""
        parts: defaultdict[Peer, list[bytes]] = defaultdict(list)
        for peers, message in letters:
            for peer in peers:
                parts[peer] += len(message).to_bytes(_LENGTH_BYTES), message
        packets = {}
        for peer, its in parts.items():
            nonce = os.urandom(_NONCE_BYTES)
            encrypted = self._cipher_for(peer).encrypt(nonce, b"".join(its), None)
            packets[peer] = self.id + nonce + encrypted
        return packets


def _submit(
    batcher: Batcher[_Letter], peers: Collection[Peer], message: bytes, patience: float = 0
) -> Awaitable[None]:
    """The message is queued at once, so it keeps its order whenever it is awaited, if at all."""
    if peers:
        with suppress(Error):  # The daemon is stopping.
            return batcher.submit((tuple(peers), message), patience)
    (nothing := asyncio.get_running_loop().create_future()).set_result(None)
    return nothing


def _cipher(private: X25519PrivateKey, peer: Peer) -> AESGCM:
    secret = private.exchange(X25519PublicKey.from_public_bytes(peer))
    return AESGCM(HKDF(SHA256(), 32, salt=None, info=b"threadd bus").derive(secret))


def _pieces_of(packet: bytes) -> Iterator[bytes]:
    text = base64.b64encode(packet)
    for start in range(0, len(text), _PIECE_BYTES):
        end = start + _PIECE_BYTES
        marks = (_FIRST, _MIDDLE) if end < len(text) else (_ONLY, _LAST)
        yield marks[start > 0].encode() + text[start:end]
