"""The least that a durable append can cost on this stack. As a script, it serves empty calls."""

import sys
from typing import Any

import grpc
import uvloop

SERVICE, METHOD = "floor.Floor", "Nothing"


async def _nothing(request: bytes, context: object) -> bytes:
    return b""


async def _serve(socket: str) -> None:
    server = grpc.aio.server()
    methods: dict[str, Any] = {METHOD: grpc.unary_unary_rpc_method_handler(_nothing)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
