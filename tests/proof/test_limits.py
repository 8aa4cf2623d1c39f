"""Input past each limit is refused, with the limit named, by a daemon with 1 GiB of data memory."""

import io
import json
import resource
import time

import grpc
import pytest
from PIL import Image
from support.clients import refused, said, texts, thread_of

from threadd import Turn, v1
from threadd.client.methods import method_for
from threadd.testing import Daemon

MIB = 2**20


def png(side):
    file = io.BytesIO()
    Image.new("1", (side, side)).save(file, "PNG")
    return file.getvalue()


def gif(frames):
    file = io.BytesIO()
    first, *rest = (Image.new("P", (2000, 2000), number) for number in range(frames))
    for frame in (first, *rest):
        frame.putpalette(range(256))
    first.save(file, "GIF", save_all=True, append_images=rest, optimize=False)
    return file.getvalue()


def pairs(count):
    return {str(number): "" for number in range(count)}


def nested(depth):
    return "[" * depth + "]" * depth


def append(*turns):
    return v1.AppendRequest(thread_id="chat", turns=[Turn.new(**turn).proto for turn in turns])


def set_state(text):
    return v1.SetStateRequest(scope=v1.Scope(thread_id="chat"), values={"k": text})


def message_with(extra):
    return {"message": f'{{"role":"user","content":"hi","extra":{extra}}}'.encode()}


def text_of(size):
    return {"role": "user", "text": "x" * size}


# The limit, and a request or an artifact's bytes that are past it.
CASES = {
    "a turn": ("max_turn_bytes", lambda: append(text_of(32 * MIB))),
    "a request": ("max_request_bytes", lambda: append(*[text_of(22 * MIB)] * 3)),
    "an artifact": ("max_artifact_bytes", lambda: bytes(32 * MIB + 1)),
    "an image": ("max_image_pixels", lambda: png(6325)),
    "a pixel bomb": ("max_image_pixels", lambda: png(20_000)),
    "frames": ("max_image_pixels", lambda: gif(11)),
    "a nested message": ("max_json_depth", lambda: append(message_with(nested(200)))),
    "a nesting bomb": ("max_json_depth", lambda: append(message_with(nested(15 * MIB)))),
    "nested state": ("max_json_depth", lambda: set_state(nested(201))),
    "a state value": ("max_state_value_bytes", lambda: set_state(f'"{"x" * (MIB - 1)}"')),
    "metadata": ("max_metadata_pairs", lambda: v1.CreateRequest(fields={"metadata": pairs(257)})),
    "a turn's metadata": (
        "max_metadata_pairs",
        lambda: append({"role": "user", "metadata": pairs(90_000)}),
    ),
    "fields": ("max_fields_bytes", lambda: v1.CreateRequest(fields={"summary": "x" * MIB})),
    "a batch": ("max_batch_writes", lambda: v1.BatchRequest(writes=[v1.Write()] * 10_001)),
    "derived parts": (
        "max_request_items",
        lambda: append({"message": said([{"type": "text", "text": ""}] * 100_001)}),
    ),
}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    home = tmp_path_factory.mktemp("capped")
    with Daemon(home) as daemon, daemon.connect(timeout=240) as client:
        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (2**30, 2**30))
        thread_of(client, "before", id="chat")
        yield client
        assert "Traceback" not in daemon.log


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(db, case):
    limit, make = CASES[case]
    chat, too_much, before = db.thread("chat"), make(), db.list().all()
    began = time.monotonic()
    with refused("LIMIT_EXCEEDED", limit) as failed:
        chat.put_artifact(too_much) if isinstance(too_much, bytes) else db.call(too_much)
    print(f"{case}: refused in {time.monotonic() - began:.2f} s")
    assert failed.value.metadata["limit"] == limit
    assert (db.list().all(), chat.artifacts().all()) == (before, [])


# A message whose bytes, repeated so many times, are one request with that many times its items.
FLOODS = {
    "keys": (v1.GetStateRequest(keys=["k"]), 8_000_000),
    "tags": (v1.ListRequest(filter={"tags": ["t"]}), 300_000),
    "turns": (append({"role": "user", "text": "x"}), 700_000),
    "empty turns": (v1.AppendRequest(turns=[{}]), 30_000_000),
    "a map": (v1.CreateRequest(state={"k": "1"}), 100_001),
    "parts across a batch": (
        v1.BatchRequest(writes=[{"append": {"turns": [{"parts": [{}] * 999}]}}]),
        100,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", FLOODS)
def test_too_many_items_from_a_client_that_does_not_split(db, case):
    piece, times = FLOODS[case]
    method = method_for(piece)
    with grpc.insecure_channel(db.address) as channel:
        call = channel.unary_stream(f"/{method.containing_service.full_name}/{method.name}")
        began = time.monotonic()
        with pytest.raises(grpc.RpcError) as failed:
            next(call(piece.SerializeToString() * times))
    print(f"{case}: refused in {time.monotonic() - began:.2f} s")
    assert "the limit max_request_items is 100,000" in failed.value.details()
    assert texts(db.thread("chat").turns()) == ["before"]


@pytest.mark.slow
def test_json_that_would_exhaust_the_memory_is_refused(db):
    with refused("LIMIT_EXCEEDED", "more memory"):
        db.call(append(message_with("[" + "[[]]," * 6 * MIB + "0]")))
    assert texts(db.thread("chat").turns()) == ["before"]


@pytest.mark.slow
def test_dense_json_is_stored_like_any_other(db):
    """It is prepared in a worker, whose results and errors must come back whole."""
    numbers, chat = [0.5] * 200_000, db.create()
    message = said([{"type": "vector", "values": numbers}], "assistant")
    message["usage"] = {"prompt_tokens": 7}
    chat.append(Turn.new(message=message, id="dense", state_delta={"k": 1}))
    [turn] = chat.turns()
    assert (turn.id, json.loads(turn.parts[0].data.value)["values"]) == ("dense", numbers)
    assert (chat.info().usage.input_tokens, chat.state["k"]) == (7, 1)
    with refused("INVALID_INPUT", "turns[0]: in the openai-chat message, role 'pilot'"):
        chat.append(message | {"role": "pilot"})
    chat.delete()


@pytest.mark.slow
def test_right_at_the_limits(db):
    chat = db.create(metadata=pairs(256), state={"k": "x" * (MIB - 2)})
    chat.append(message_with(nested(199))["message"], said("x" * 31 * MIB))
    assert [len(text) for text in texts(chat.turns())] == [2, 31 * MIB]
    assert chat.put_artifact(bytes(32 * MIB)).size == 32 * MIB
    assert chat.put_artifact(png(6324)).width == 6324
    chat.delete()


@pytest.mark.slow
def test_a_reply_past_the_limit_is_refused_before_anything_is_written(db):
    chat = db.create()
    for _ in range(3):
        chat.append(Turn.new(role="event", text="x" * 22 * MIB))
    with refused("LIMIT_EXCEEDED", "max_request_bytes"):
        chat.truncate(keep=0, return_removed=True)
    assert chat.info().turn_count == 3
    chat.delete()
