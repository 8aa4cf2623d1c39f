"""Tokens for a browser hold on the plain routes, as they do for the API's own calls."""

import pytest
from support.over_http import reason_of, sent_events


@pytest.fixture
def minted(daemon, web, namespace):
    def caller(**fields):
        return daemon.web(
            web.call("MintToken", access="ACCESS_WRITE", **fields)["secret"], namespace
        )

    return caller


def test_a_confined_token_reaches_no_other_thread_or_file(web, minted):
    web.call("Create", id="hers", fields={"user": "ann"})
    stored = web.post("/artifacts?scope.threadId=trip&name=n", content=b"his").json()["artifact"]
    with minted(user="ann") as ann:
        own = ann.post("/artifacts?scope.threadId=hers&name=n", content=b"hers")
        assert own.status_code == 200
        assert ann.get("/artifacts?scope.threadId=hers&name=n").content == b"hers"
        refused = [
            ann.get("/artifacts?scope.threadId=trip&name=n"),
            ann.get(f"/artifacts/{stored['shortCode']}"),
            ann.post("/artifacts?scope.threadId=trip", content=b"x"),
            ann.get("/watch?threadId=trip"),
            ann.attempt("Read", threadId="trip"),
        ]
        assert {response.status_code for response in refused} <= {403, 404}
        with ann.stream("GET", "/watch") as watch:
            for id in ("trip", "hers"):
                web.call("SetState", scope={"threadId": id}, values={"k": 1})
            first = next(block["data"] for block in sent_events(watch) if "data" in block)
    assert first["threadId"] == "hers"


def test_a_rate_limit_gives_the_time_to_retry(minted):
    with minted(threadId="trip", rateLimit={"calls": 1, "period": "3600s"}) as visitor:
        visitor.call("Get", threadId="trip")
        for response in (
            visitor.attempt("Get", threadId="trip"),
            visitor.attempt("Read", threadId="trip"),
            visitor.get("/artifacts/code"),
        ):
            assert (response.status_code, reason_of(response)) == (429, "RATE_LIMITED")
            assert 3000 < int(response.headers["retry-after"]) <= 3600
        # An EventSource tries again only after a 200, and waits for as long as `retry` says.
        with visitor.stream("GET", "/watch?threadId=trip") as watch:
            [block] = sent_events(watch)
        assert (watch.status_code, reason_of(block["data"])) == (200, "RATE_LIMITED")
        assert 3_000_000 < int(block["retry"]) <= 3_600_000
