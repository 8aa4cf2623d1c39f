"""Reads certificates and keys, for the daemon and its clients."""

from pathlib import Path
from typing import Literal

from threadd.common import text
from threadd.common.errors import InvalidInput

Kind = Literal["certificate", "private key"]


def read(path: Path, kind: Kind, setting: str) -> bytes:
    """Read and check a PEM file. Given a bad one, gRPC would say only that it cannot connect."""
    try:
        data = text.decode(path.expanduser().read_bytes(), "replace").encode()
    except OSError as error:
        raise InvalidInput(f"cannot read {setting}, {path}: {error.strerror}") from None
    if f"{kind.upper()}-----".encode() not in data:
        raise InvalidInput(f"{setting}, {path}, holds no {kind} in PEM form")
    if b"BEGIN ENCRYPTED" in data or b"Proc-Type: 4,ENCRYPTED" in data:
        raise InvalidInput(f"{setting}, {path}, is encrypted; give it without a passphrase")
    return data
