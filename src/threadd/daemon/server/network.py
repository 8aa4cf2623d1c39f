"""The settings for TCP and TLS. Unsafe or unusable ones are refused when the object is made."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from threadd.common import pem
from threadd.common.endpoint import Endpoint
from threadd.common.errors import InvalidInput


@dataclass(frozen=True)
class Network:
    endpoint: Endpoint
    certificate: Path | None = None
    key: Path | None = None
    # Callers must show a certificate that this authority signed.
    client_authority: Path | None = None
    tls_by_proxy: bool = False

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise InvalidInput("--tls-cert and --tls-key go together; give both")
        if self.client_authority and not self.certificate:
            raise InvalidInput("--tls-client-ca needs --tls-cert and --tls-key")
        if not (self.certificate or self.tls_by_proxy or self.endpoint.is_loopback):
            raise InvalidInput(
                f"--listen {self.endpoint} is not on loopback, so it needs TLS: give --tls-cert and"
                " --tls-key, or --tls-by-proxy if a proxy in front provides it"
            )
        self.credentials()

    def credentials(self) -> grpc.ServerCredentials | None:
        if not (self.certificate and self.key):
            return None
        chain = pem.read(self.certificate, "certificate", "--tls-cert")
        key = pem.read(self.key, "private key", "--tls-key")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key)
        except ssl.SSLError as error:
            raise InvalidInput(
                f"{self.key} is not the private key of {self.certificate}, or one of them is"
                f" damaged ({error.reason or error.strerror})"
            ) from None
        if not self.client_authority:
            return grpc.ssl_server_credentials([(key, chain)])
        authority = pem.read(self.client_authority, "certificate", "--tls-client-ca")
        return grpc.ssl_server_credentials([(key, chain)], authority, require_client_auth=True)
