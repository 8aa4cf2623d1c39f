"""Where a store on PostgreSQL keeps the bytes of artifacts: in the database, or in a bucket."""

import re
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from threadd.common.errors import InvalidInput
from threadd.daemon.storage.engine import Engine, Progress

_URL = re.compile(r"s3://([\w.-]+)((?:/[\w.=+-]+)*)/?", re.ASCII)


class Missing(Exception):
    """The bucket has no such object."""


class BucketUrl(NamedTuple):
    name: str
    prefix: str

    @classmethod
    def parse(cls, text: str) -> "BucketUrl":
        if (found := _URL.fullmatch(text.strip())) is None:
            # The text is not quoted, since someone may have put a secret in it.
            raise InvalidInput(
                "--bucket takes s3://NAME or s3://NAME/PREFIX. The endpoint goes in"
                " AWS_ENDPOINT_URL, and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        return cls(found[1], found[2].removeprefix("/"))

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}".removesuffix("/")


class Placement(NamedTuple):
    bucket: BucketUrl | None = None
    # Whether new artifacts go to the bucket. If not, those that are there can still be read.
    in_bucket: bool = False

    @classmethod
    def parse(cls, bucket: str | None, artifacts_in: str | None) -> "Placement":
        """From the flags of these names."""
        if bucket is not None:
            return cls(BucketUrl.parse(bucket), artifacts_in != "database")
        if artifacts_in == "bucket":
            raise InvalidInput("--artifacts-in bucket needs --bucket")
        return cls()


@runtime_checkable
class Placeable(Protocol):
    """What a store's blobs implement too if they can live in a bucket."""

    async def place(self, placement: Placement, store_id: bytes) -> None:
        """Call this once, before any other use. It raises if the store needs another bucket."""

    async def settle(self, begin: Callable[[str], Progress]) -> None:
        """Move each blob to where new ones go, and erase from the bucket all that is not in use."""


async def apply(engine: Engine, placement: Placement) -> None:
    if isinstance(engine.blobs, Placeable):
        await engine.blobs.place(placement, engine.id)
    elif placement.bucket:
        raise InvalidInput("--bucket needs --store postgresql://…")
