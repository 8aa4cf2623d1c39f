"""Objects in S3-compatible storage. boto3 blocks, so every request runs in a thread.

No artifact is larger than one PUT may be, so there are no multipart uploads to leave unfinished.
"""

import asyncio
import base64
import hashlib
import math
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TYPE_CHECKING, Any, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config

from threadd.common.errors import InvalidInput, Unavailable
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.storage.placement import BucketUrl, Missing

if TYPE_CHECKING:
    from botocore.response import StreamingBody
    from types_boto3_s3 import S3Client

T = TypeVar("T")

_THREADS = 16
_CONFIG = Config(
    connect_timeout=5,
    read_timeout=10,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=_THREADS,
    # Many other servers than Amazon's refuse its newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
# After a request has timed out, others fail at once for this long, so that they do not queue up.
_RESTING_SECONDS = 2
_TIMEOUTS = (exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError)


class Bucket:
    """Credentials, region and endpoint come from where every AWS tool finds them."""

    def __init__(self, url: BucketUrl, folder: str) -> None:
        """This blocks. Objects are named within `folder`, which is under the URL's prefix."""
        self.url = url
        self._prefix = "/".join(filter(None, (url.prefix, folder))) + "/"
        try:
            self._client: S3Client = boto3.Session().client("s3", config=_CONFIG)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise InvalidInput(
                f"the settings for {url} cannot be used ({type(error).__name__});"
                " check the AWS_* variables and ~/.aws"
            ) from None
        # The threads are its own, so that a server that hangs holds up nothing but artifacts.
        self._threads = ThreadPoolExecutor(_THREADS, "bucket")
        self._timed_out_at = -math.inf

    async def put(self, name: str, file: IO[bytes]) -> None:
        def put() -> None:
            file.seek(0)
            md5 = hashlib.md5(usedforsecurity=False)
            while piece := file.read(PAGE_BYTES):
                md5.update(piece)
            file.seek(0)
            checksum = base64.b64encode(md5.digest()).decode()
            self._client.put_object(**self._at(name), Body=file, ContentMD5=checksum)

        await self._run(put)

    async def read(self, name: str, offset: int = 0) -> AsyncGenerator[bytes]:
        """The content from `offset`, in pieces of which only the last is under PAGE_BYTES."""
        while body := await self._run(self._open, name, offset):
            began = offset
            try:
                while piece := await self._run(_next_piece, body):
                    offset += len(piece)
                    yield piece
                return
            except Unavailable:  # A server closes the connection of a slow reader.
                if offset == began:
                    raise
            finally:
                self._threads.submit(body.close)  # It waits for a read that hangs.

    async def erase(self, name: str) -> None:
        """Delete every version of the object. A plain DELETE would only hide them."""

        def erase() -> None:
            at = self._at(name)
            try:
                listed = self._client.list_object_versions(Bucket=at["Bucket"], Prefix=at["Key"])
            except exceptions.ClientError as error:
                if _code(error) != "NotImplemented":
                    raise
                self._client.delete_object(**at)  # This server keeps no versions.
                return
            for version in (*listed.get("Versions", ()), *listed.get("DeleteMarkers", ())):
                self._client.delete_object(**at, VersionId=version["VersionId"])

        await self._run(erase)

    def key(self, name: str) -> str:
        return self._prefix + name

    def _at(self, name: str) -> dict[str, Any]:
        return {"Bucket": self.url.name, "Key": self.key(name)}

    def _open(self, name: str, offset: int) -> "StreamingBody | None":
        part: dict[str, Any] = {"Range": f"bytes={offset}-"} if offset else {}
        try:
            return self._client.get_object(**self._at(name), **part)["Body"]
        except exceptions.ClientError as error:
            if _code(error) == "InvalidRange":  # The object ends at the offset.
                return None
            raise Missing if _code(error) == "NoSuchKey" else error from None

    async def _run(self, request: Callable[..., T], *arguments: Any) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._attempt, request, *arguments)

    def _attempt(self, request: Callable[..., T], *arguments: Any) -> T:
        """boto3's messages are left out, since they may quote an access key or a signed URL."""
        problem = "does not answer"
        if time.monotonic() > self._timed_out_at + _RESTING_SECONDS:
            try:
                return request(*arguments)
            except _TIMEOUTS:
                self._timed_out_at = time.monotonic()
            except exceptions.ClientError as error:
                problem = f"refused {error.operation_name} ({_code(error)})"
            except exceptions.NoCredentialsError:
                problem = "needs credentials, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            except exceptions.BotoCoreError as error:
                problem = f"cannot be reached ({type(error).__name__})"
        raise Unavailable(f"the bucket {self.url} {problem}")


def _next_piece(body: "StreamingBody") -> bytes:
    piece = b""
    while len(piece) < PAGE_BYTES and (more := body.read(PAGE_BYTES - len(piece))):
        piece += more
    return piece


def _code(error: exceptions.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
