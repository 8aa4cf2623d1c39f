"""Appends over HTTP, beside the same over gRPC. Both use TCP on loopback, and a token."""

import http.client
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import threadd
from bench.lab import Lab, settle
from bench.report import Result
from bench.timing import Times, interleaved, timed
from threadd import v1
from threadd.common import jsontext
from threadd.testing import Daemon

_FORMAT = "openai-responses"


def appends(lab: Lab) -> Iterator[Result]:
    each_round = int(300 * lab.sizes.seconds)
    pool = lab.corpus.items(each_round * lab.sizes.rounds)
    times, secret = defaultdict[str, Times](Times), secrets.token_urlsafe(32)
    flags = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with Daemon(lab.folder(), flags) as daemon, daemon.connect() as local:
        token = v1.Token(name="bench", access=v1.Access.ACCESS_WRITE, all_namespaces=True)
        local.call(v1.CreateTokenRequest(token=token, secret=secret))
        with (
            threadd.connect(local.stats().listen, token=secret) as remote,
            closing(http.client.HTTPConnection(urlsplit(daemon.http_url).netloc)) as connection,
        ):

            def post(media_type: str, body: bytes) -> None:
                headers = {"authorization": f"Bearer {secret}", "content-type": media_type}
                connection.request("POST", "/threadd.v1.ThreadService/Append", body, headers)
                connection.getresponse().read()

            sides: dict[str, Callable[[Any], object]] = {
                "JSON": lambda item: post("application/json", _plain("JSON", item)),
                "binary": lambda item: post(
                    "application/proto", _request("binary", item).SerializeToString()
                ),
                "gRPC": lambda item: remote.call(_request("gRPC", item)),
            }
            for name in sides:
                local.create(name)
            for name, append in interleaved(sides, lab.sizes.rounds):
                settle(daemon)
                for item in pool[len(times[name]) :][:each_round]:
                    times[name].append(timed(partial(append, item)))
        if (stored := local.stats().turns) != len(sides) * len(pool):
            raise RuntimeError(f"{stored} of {len(sides) * len(pool)} appends were stored")
    yield Result(
        "One append over HTTP, in plain JSON",
        str(times["JSON"]),
        f"in binary {times['binary']}; over gRPC on TCP {times['gRPC']}",
        f"{times['JSON'].median / times['gRPC'].median:.2f}× gRPC's time",
        "",
        None,
    )


def _plain(thread_id: str, item: Any) -> bytes:
    turn = {"native": {"format": _FORMAT, "data": item}}
    request = {"requestId": secrets.token_hex(16), "threadId": thread_id, "turns": [turn]}
    return jsontext.encoded(request)


def _request(thread_id: str, item: Any) -> v1.AppendRequest:
    turn = v1.Turn(native=v1.Native(format=_FORMAT, data=jsontext.encoded(item)))
    return v1.AppendRequest(request_id=secrets.token_hex(16), thread_id=thread_id, turns=[turn])
