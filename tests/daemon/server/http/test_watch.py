"""Watches as server-sent events, and as lines."""

import json
from contextlib import contextmanager

import pytest
from support.network import mint
from support.over_http import path_of, reason_of, sent_events

from threadd import v1


def say(web, text):
    message = {"role": "user", "content": text}
    web.call(
        "Append", threadId="trip", turns=[{"native": {"format": "anthropic", "data": message}}]
    )


def text_of(block):
    return block["data"]["appended"]["turns"][0]["native"]["data"]["content"]


@contextmanager
def watching(web, query="?threadId=trip", **options):
    """The blocks that have data."""
    with web.stream("GET", f"/watch{query}", **options) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield (block for block in sent_events(response) if "data" in block)


@pytest.mark.parametrize("query", ["?threadId=trip&", "?"])
def test_a_watch_resumes_from_the_last_event_id_rather_than_its_first_cursor(web, query):
    query += f"cursor={web.call('Read', threadId='trip')[0]['cursor']}"
    say(web, "one")
    with watching(web, query) as events:
        first = next(events)
    say(web, "two")
    with watching(web, query, headers={"last-event-id": first["id"]}) as events:
        say(web, "three")
        assert list(map(text_of, [first, next(events), next(events)])) == ["one", "two", "three"]


def test_a_quiet_watch_has_an_id_to_resume_from(web):
    with web.stream("GET", "/watch?threadId=trip") as response:
        id = next(block["id"] for block in sent_events(response) if "id" in block)
    say(web, "missed")
    with watching(web, headers={"last-event-id": id}) as events:
        assert text_of(next(events)) == "missed"


def test_a_draft_leaves_the_last_event_id_alone(web):
    with watching(web) as events:
        web.call("Publish", threadId="trip", draftId="d", deltas=[{"text": "a\n\nid: b"}])
        block = next(events)
    assert block.keys() == {"data"}
    assert block["data"]["draftGrew"]["deltas"] == [{"text": "a\n\nid: b"}]


@pytest.mark.parametrize(
    ("query", "status"),
    [("threadId=absent", 404), ("threadId=trip&cursor=x", 400), ("t=trip", 400)],
)
def test_a_refusal_has_its_status(web, query, status):
    assert web.get(f"/watch?{query}").status_code == status


def test_revoking_a_token_ends_its_streams_with_the_reason(daemon, web, db, namespace):
    with (
        daemon.web(mint(daemon, "read", name=namespace), namespace) as reader,
        watching(reader) as events,
        reader.stream("POST", path_of("Watch"), json={"threadId": "trip"}) as lines,
    ):
        db.call(v1.RevokeTokenRequest(name=namespace))
        [last], line = events, json.loads(lines.read().splitlines()[-1])
    assert last["event"] == "failure"
    assert reason_of(last["data"]) == reason_of(line["error"]) == "UNAUTHENTICATED"
