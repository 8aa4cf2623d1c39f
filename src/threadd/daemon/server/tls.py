"""The daemon's certificate, for gRPC and HTTP alike. It follows its files as they are renewed."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import grpc

from threadd.common import pem
from threadd.common.errors import InvalidInput

log = logging.getLogger(__name__)

_POLL_SECONDS = 1


class _Contents(NamedTuple):
    chain: bytes
    key: bytes
    authority: bytes | None


class Tls:
    def __init__(self, certificate: Path, key: Path, client_authority: Path | None = None) -> None:
        """With `client_authority`, callers must show a certificate that it signed."""
        self._certificate, self._key, self._authority = certificate, key, client_authority
        self._contents = self._read()
        self._context = self._load(self._contents)

    def for_grpc(self) -> grpc.ServerCredentials:
        given = self._contents

        def renewed() -> Any:
            """gRPC asks before each handshake. None means no change, which its stubs omit."""
            nonlocal given
            if given is self._contents:
                return None
            given = self._contents
            return _configuration(given)

        requires_certificate = self._authority is not None
        return grpc.dynamic_ssl_server_credentials(
            _configuration(given), renewed, requires_certificate
        )

    def for_http(self) -> ssl.SSLContext:
        def use_latest(connection: ssl.SSLObject, *_: object) -> None:
            connection.context = self._context

        # OpenSSL calls this in every handshake, even if the caller names no server.
        self._context.sni_callback = use_latest
        return self._context

    async def follow(self) -> NoReturn:
        """Take up a renewal once its files have stopped changing, if they are usable together."""
        previous: _Contents | str = self._contents
        tried = previous
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            found = await asyncio.to_thread(self._contents_or_problem)
            if found == previous and found != tried:
                tried = found
                await asyncio.to_thread(self._renew, found)
            previous = found

    def _contents_or_problem(self) -> _Contents | str:
        try:
            return self._read()
        except InvalidInput as error:
            return str(error)

    def _renew(self, found: _Contents | str) -> None:
        try:
            if isinstance(found, str):
                raise InvalidInput(found)
            context = self._load(found)
            # OpenSSL read the files itself, so `found` is proven only if they have not changed.
            if self._read() == found:
                self._contents, self._context = found, context
                log.info("took up the renewed certificate %s", self._certificate)
        except InvalidInput as error:
            log.warning("keeping the old certificate: %s", error)

    def _read(self) -> _Contents:
        return _Contents(
            pem.read(self._certificate, "certificate", "--tls-cert"),
            pem.read(self._key, "private key", "--tls-key"),
            pem.read(self._authority, "certificate", "--tls-client-ca")
            if self._authority
            else None,
        )

    def _load(self, contents: _Contents) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # A resumed session would let a caller outlast the authority that signed its certificate.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        try:
            context.load_cert_chain(self._certificate, self._key)
        except OSError as error:
            raise InvalidInput(
                f"{self._key} is not the private key of {self._certificate}, or one of them is"
                f" damaged ({getattr(error, 'reason', None) or error.strerror})"
            ) from None
        if contents.authority:
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(cadata=contents.authority.decode("ascii", "ignore"))
            except ssl.SSLError:
                raise InvalidInput(f"--tls-client-ca, {self._authority}, is damaged") from None
        return context


def _configuration(contents: _Contents) -> grpc.ServerCertificateConfiguration:
    pairs = [(contents.key, contents.chain)]
    return grpc.ssl_server_certificate_configuration(pairs, contents.authority)
