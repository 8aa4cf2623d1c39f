"""Messages between the daemons, through NOTIFY.

PostgreSQL may page notifications out to disk, or log them, and deltas must never be stored. So
each daemon encrypts its messages with a key that exists only in the memory of the running daemons.
"""

import base64
import os
from collections.abc import Callable
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from threadd.common.errors import Error
from threadd.daemon.storage.postgres.batcher import Batcher, Job
from threadd.daemon.storage.postgres.connections import ByteaArray, Pool

CHANNEL = "threadd_bus"

# A packet is its kind, its sender's public key, and a body.
_HELLO = b"h"  # The sender has just begun to listen. The body is empty.
_WELCOME = b"w"  # Answers HELLO, with the recipient's public key and the sender's encrypted key.
_THANKS = b"t"  # Answers WELCOME, with the same kind of body.
_MESSAGE = b"m"  # The body is a message, encrypted with the sender's key.
_PUBLIC_BYTES, _NONCE_BYTES = 32, 12
# A notification holds under 8,000 bytes, so a packet is sent in pieces. They arrive together and in
# order, because one transaction sends them.
_PIECE_BYTES = 7900
_MORE, _LAST = "+", "."
_NOTIFY = f"select pg_notify('{CHANNEL}', encode(piece, 'escape')) from unnest($1) as piece"


class Bus:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._batcher = Batcher(1, self._notify)
        self._private = X25519PrivateKey.generate()
        self._public = self._private.public_key().public_bytes_raw()
        self._key = AESGCM.generate_key(256)
        self._peers: dict[bytes, bytes] = {}
        self._pieces: list[str] = []
        self.on_message: Callable[[bytes], None] = lambda message: None
        self.on_join: Callable[[], None] = lambda: None

    async def broadcast(self, message: bytes) -> None:
        if self._peers:
            await self._send(_MESSAGE, _encrypt(self._key, message))

    async def greet(self) -> None:
        """Start a key exchange with the other daemons. Call this after each new LISTEN."""
        self._pieces.clear()
        await self._send(_HELLO, b"")

    async def receive(self, piece: str) -> None:
        self._pieces.append(piece[1:])
        if piece.startswith(_MORE):
            return
        text, self._pieces = "".join(self._pieces), []
        with suppress(ValueError, InvalidTag):  # Any database user can send junk to the channel.
            packet = base64.b64decode(text)
            sender = packet[1 : 1 + _PUBLIC_BYTES]
            if sender != self._public:
                await self._handle(packet[:1], sender, packet[1 + _PUBLIC_BYTES :])

    async def close(self) -> None:
        await self._batcher.close()

    async def _handle(self, kind: bytes, sender: bytes, body: bytes) -> None:
        if kind == _MESSAGE and sender in self._peers:
            self.on_message(_decrypt(self._peers[sender], body))
        elif kind == _HELLO:
            await self._send(_WELCOME, sender + _encrypt(self._key_with(sender), self._key))
        elif kind in (_WELCOME, _THANKS) and body.startswith(self._public):
            self._peers[sender] = _decrypt(self._key_with(sender), body[_PUBLIC_BYTES:])
            if kind == _WELCOME:
                await self._send(_THANKS, sender + _encrypt(self._key_with(sender), self._key))
            self.on_join()

    def _key_with(self, peer: bytes) -> bytes:
        secret = self._private.exchange(X25519PublicKey.from_public_bytes(peer))
        return HKDF(SHA256(), 32, salt=None, info=CHANNEL.encode()).derive(secret)

    async def _send(self, kind: bytes, body: bytes) -> None:
        text = base64.b64encode(kind + self._public + body)
        with suppress(Error):  # The daemons greet each other again when the database is back.
            await self._batcher.submit(text)

    async def _notify(self, jobs: list[Job[bytes]]) -> None:
        pieces = ByteaArray()
        for job in jobs:
            text = job.task
            for start in range(0, len(text), _PIECE_BYTES):
                mark = _MORE if start + _PIECE_BYTES < len(text) else _LAST
                pieces.append(mark.encode() + text[start : start + _PIECE_BYTES])
        await self._pool.query(_NOTIFY, pieces)
        for job in jobs:
            job.finish(None, None)


def _encrypt(key: bytes, message: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, message, None)


def _decrypt(key: bytes, encrypted: bytes) -> bytes:
    return AESGCM(key).decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], None)
