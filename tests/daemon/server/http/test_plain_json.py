"""Plain JSON, which callers without a Connect client speak."""

import base64
import gzip
import json
import re
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.over_http import ServingHttp, path_of, reason_of

from threadd.common.errors import InvalidInput
from threadd.daemon.server.handlers import METHODS
from threadd.daemon.server.http import plain_json

PROTOS = Path(__file__).parents[4] / "proto/threadd/v1"
JSON = {"content-type": "application/json; charset=utf-8"}


def native(data, format="openai-chat"):
    return {"native": {"format": format, "data": data}}


def read(web):
    return [turn for page in web.call("Read", threadId="trip") for turn in page.get("turns", [])]


def test_the_list_of_json_fields_is_what_the_proto_documents():
    documented = set()
    for proto in PROTOS.glob("*.proto"):
        for message, body in re.findall(
            r"^message (\w+) \{\n(.*?)^\}", proto.read_text(), re.S | re.M
        ):
            for comment, field in re.findall(r"((?: +//.*\n)+).*string>? (\w+) =", body):
                if re.search(r"JSON value|JSON object|as JSON", comment):
                    documented.add(f"threadd.v1.{message}.{field}")
    assert documented == plain_json.JSON_FIELDS


def test_a_message_keeps_its_digits_and_its_order(web, db):
    message = '{"role":"user","n":[1.10,12345678901234567890123],"content":"é\\n\u2028"}'
    body = (
        f'{{"thread_id":"trip","turns":[{{"native":{{"format":"openai-chat","data":{message}}}}}]}}'
    )
    reply = web.post(
        path_of("Append"),
        content=gzip.compress(body.encode()),
        headers=JSON | {"content-encoding": "gzip"},
    )
    assert (reply.json()["seqs"], reply.json()["turnCount"]) == ([1], 1)
    assert message in web.attempt("Read", threadId="trip").text
    assert [turn.text for turn in db.thread("trip").turns()] == ["é\n\u2028"]


@pytest.mark.parametrize("data", [b"\xff\x00", b"not JSON", b'"a string"'])
def test_bytes_that_are_no_object_stay_base64(web, data):
    turn = native(base64.b64encode(data).decode(), "own")
    web.call("Append", threadId="trip", turns=[turn])
    assert read(web)[0]["native"] == turn["native"]


def test_json_fields_hold_values_at_any_depth(web, db):
    values = {"text": "12", "number": 12, "nothing": None, "object": {"a": [True]}}
    part = {"data": {"kind": "card", "value": {"n": 1}}}
    turn = {"role": "user", "parts": [part], "temperature": 0.5, "stateDelta": values}
    web.call("Batch", writes=[{"append": {"threadId": "trip", "turns": [turn]}}])
    assert turn.items() <= read(web)[0].items()
    assert dict(db.thread("trip").state) == values


def test_null_expects_a_key_not_to_be_set(web):
    claim = {"scope": {"threadId": "trip"}, "values": {"k": ""}, "expected": {"k": None}}
    web.call("SetState", **claim)
    assert reason_of(web.attempt("SetState", **claim)) == "STATE_MISMATCH"
    web.call("SetState", **claim | {"expected": {"k": ""}})


def test_each_page_of_a_stream_is_a_line(web):
    messages = [{"role": "user", "content": f"line\n{n}"} for n in range(300)]
    web.call("Append", threadId="trip", turns=list(map(native, messages)))
    assert len(web.call("Read", threadId="trip")) == 2
    assert [turn["native"]["data"] for turn in read(web)] == messages


@pytest.mark.slow
def test_json_that_is_slow_to_parse_is_converted_in_a_worker(web):
    data = {"numbers": [0] * 200_000}
    web.call("Append", threadId="trip", turns=[native(data, "own")])
    assert read(web)[0]["native"]["data"] == data
    assert "nmae" in web.attempt("Append", nmae=data).json()["message"]


@pytest.mark.slow
def test_a_long_text_is_parsed_in_a_worker():
    text = "é" * 2**20
    with ServingHttp() as daemon, daemon.web() as web:
        web.call("Create", id="trip")
        web.call("Append", threadId="trip", turns=[{"role": "user", "parts": [{"text": text}]}])
        assert read(web)[0]["parts"] == [{"text": text}]
        workers = psutil.Process(daemon.pid).children()
        assert any("json.worker" in worker.cmdline() for worker in workers)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ('{"threadId": "trip",', "not valid JSON"),
        ("[]", "must be a JSON object"),
        ('{"thread": "trip"}', "no field named 'thread'; its fields are requestId, threadId"),
        ('{"role": "user"}', "no field named 'role'; put it within 'turns'"),
        ('{"turns": [{"text": "Hi"}]}', "Turn has no field named 'text'; put it within 'parts'"),
        ('{"threadId": "\\ud800"}', "surrogate"),
        ('{"turns": {"role": "user"}}', "turns"),
        (json.dumps({"turns": [native('{"role": "user"}')]}), "a JSON object, or base64"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_bad_json_is_named(web, body, complaint):
    response = web.post(path_of("Append"), content=body, headers=JSON)
    assert response.status_code == 400
    assert complaint in response.json()["message"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (
            {"access": "write"},
            "access must be one of ACCESS_UNSPECIFIED, ACCESS_READ, ACCESS_WRITE",
        ),
        ({"ttl": 3600}, 'ttl must be a string of seconds, such as "3600s"'),
        ({"rateLimit": {"calls": 1, "period": "1m"}}, "period must be a string of seconds"),
        ({"user": 42}, "user must be a string"),
    ],
)
def test_a_value_of_the_wrong_form_is_told_the_right_one(web, fields, complaint):
    assert complaint in web.attempt("MintToken", **{"user": "mia"} | fields).json()["message"]


@pytest.mark.slow
def test_a_long_run_of_line_breaks_is_no_base64(web):
    """A pattern that backtracks would hold the daemon for hours over this."""
    response = web.attempt("Append", turns=[native("\n" * 900_000 + "!")])
    assert "or base64" in response.json()["message"]


@pytest.mark.parametrize(
    ("path", "status", "complaint"),
    [
        ("/threadd.v1.ThreadService/Create", 404, "call /threadd.v1.StoreService/Create"),
        ("/threadd.v1.StoreService/Nope", 404, "/threadd.v1.SERVICE/METHOD"),
        ("/", 404, "/threadd.v1.SERVICE/METHOD"),
        (path_of("PutArtifact"), 415, "/artifacts"),
    ],
)
def test_a_wrong_path_is_told_the_right_one(web, path, status, complaint):
    response = web.post(path, json={})
    assert response.status_code == status
    assert complaint in response.json()["message"]


@pytest.mark.parametrize("media_type", ["application/x-www-form-urlencoded", "application/grpc"])
def test_another_content_type_is_told_the_right_one(web, media_type):
    response = web.post(path_of("Get"), content=b"{}", headers={"content-type": media_type})
    assert response.status_code == 415
    assert "application/json" in response.json()["message"]


def test_a_namespace_in_a_header_may_be_utf8(daemon, web):
    for method in ("Create", "List"):
        web.post(path_of(method), json={}, headers={"threadd-namespace": "café".encode()})
        latin = web.post(path_of(method), json={}, headers={"threadd-namespace": b"caf\xe9"})
        assert "UTF-8" in latin.json()["message"]
    with daemon.connect(namespace="café") as db:
        assert db.stats().threads == 1


def shaped_like(descriptor, depth=3):
    """JSON with the message's own field names, and values of any kind."""
    scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
    values = (
        scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(), scalars, max_size=2)
    )
    if descriptor is None or not descriptor.fields or not depth:
        return values

    def with_field(field):
        value = shaped_like(field.message_type, depth - 1)
        return st.fixed_dictionaries(
            {field.json_name: value | values | st.lists(value, max_size=2)}
        )

    return st.sampled_from(list(descriptor.fields)).flatmap(with_field)


@pytest.mark.slow
@given(st.data(), st.sampled_from(sorted(METHODS)), st.booleans())
def test_any_json_is_converted_or_refused_as_input(data, method, is_plain):
    kind = METHODS[method].input_type
    text = json.dumps(data.draw(shaped_like(kind))).encode()
    with suppress(InvalidInput):
        binary = plain_json.to_binary(kind.name, text, is_plain, 200)
        assert isinstance(
            json.loads(plain_json.from_binary(kind.name, binary, is_plain, 200)), dict
        )
