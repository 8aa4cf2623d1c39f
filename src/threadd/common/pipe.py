"""The frames of the pipe: a second unix socket, beside gRPC's, for Python clients' small calls.

A gRPC call passes through several threads at each end, which costs more than a small call's own
work. The pipe carries the same messages with only a header before each. A connection's calls are
answered in order, and a client may send the next before the last is answered.
"""

import struct
from enum import IntEnum

from threadd.common.limits import MIB

SOCKET_NAME = "threadd.pipe"
# A client sends a larger request over gRPC.
LARGEST_REQUEST = 4 * MIB

# The lengths of the four fields that follow it: the call's name, the percent-encoded namespace, the
# caller's `traceparent` and `tracestate` with a space between, and the serialized request.
CALL = struct.Struct(">BHHI")
# A Kind, and the length of the serialized message that follows it.
ANSWER = struct.Struct(">BI")


class Kind(IntEnum):
    REPLY = 0
    # A streaming call has sent all its replies. No message follows.
    END = 1
    # The call failed, and sends nothing more. The message is a `v1.Error`.
    ERROR = 2
