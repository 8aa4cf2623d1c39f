"""Reports a failed call as the Connect protocol does, on the plain routes too."""

import base64
import math
from typing import Any

from connectrpc.code import Code
from connectrpc.errors import ConnectError, ErrorDetail
from google.protobuf.json_format import MessageToJson
from protobuf import wkt
from starlette.responses import JSONResponse

from threadd.common import jsontext
from threadd.common.errors import TABLE, Error
from threadd.daemon.server import faults

# The protocol's table, for the codes that threadd uses. The library keeps its own copy private.
_HTTP_STATUS = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.OUT_OF_RANGE: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.ABORTED: 409,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.INTERNAL: 500,
    Code.DATA_LOSS: 500,
    Code.UNAVAILABLE: 503,
}


class _ErrorInfo(ErrorDetail):
    """The library sends a detail in base64, and its `value` as JSON, under `debug`."""

    def __init__(self, error: Error) -> None:
        info = faults.error_info(error)
        type_url = f"type.googleapis.com/{info.DESCRIPTOR.full_name}"
        super().__init__(wkt.Any(type_url=type_url, value=info.SerializeToString()))
        self.json = MessageToJson(info)

    def value(self, *_: Any) -> Any:
        return wkt.Struct.from_json(self.json)


def for_connect(error: Error) -> ConnectError:
    return ConnectError(_code(error), faults.message(error), [_ErrorInfo(error)])


def body(error: Error) -> dict[str, Any]:
    info = _ErrorInfo(error)
    detail = {
        "type": info.type_name,
        "value": base64.b64encode(info.message_bytes).decode().rstrip("="),
        "debug": jsontext.loads_plain(info.json),
    }
    return {"code": _code(error).value, "message": faults.message(error), "details": [detail]}


def headers(error: Error) -> dict[str, str]:
    if _code(error) is Code.UNAUTHENTICATED:
        return {"www-authenticate": "Bearer"}
    if seconds := error.metadata.get("retry_after"):
        return {"retry-after": str(math.ceil(float(seconds)))}
    return {}


def response(error: Error) -> JSONResponse:
    return JSONResponse(body(error), _HTTP_STATUS[_code(error)], headers(error))


def _code(error: Error) -> Code:
    return Code[TABLE[error.reason][1]]
