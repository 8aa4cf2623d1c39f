"""One scenario in every language and runtime, on one daemon. Each reads what the others wrote."""

import json
import random

import pytest
from support.languages import ALL_LANGUAGES, Refusal, as_json, encoded, environment, refused

from threadd import v1
from threadd.client.methods import method_for

LARGE = 2**63 + 12345
EVERY_BYTE = bytes(range(256))
TEXT = "\ufeffblåbær 漢字 👩‍🚀 \0 \r\n"
STATE = {"id": LARGE, "low": -(2**70), "text": f'<"{LARGE}\\', "__proto__": [None, 0.1, 1e300]}


def turns_by(author):
    message = f'{{ "role":"user",\t"content": "quokka {author}", "n": 1.10e+{LARGE % 7} }}\n'
    return [
        v1.Turn(author=author, native=v1.Native(format="openai-chat", data=message.encode())),
        v1.Turn(
            role="event",
            parts=[v1.Part(text=TEXT)],
            native=v1.Native(format="unknown", data=EVERY_BYTE),
            processing_ms=LARGE,
            metadata={"__proto__": TEXT},
        ),
    ]


@pytest.fixture
def namespace(namespace):
    return f"{namespace} blå+%2F/"


def test_each_reads_what_the_others_wrote(drivers, db, tmp_path):
    everyone = {name: drivers(name).connect(environment(db)) for name in ALL_LANGUAGES}
    pair = v1.GetByRequest(key="slack.thread_ts", value="1712345678.000100", create=True)
    (thread,) = {client.get_by(request=pair) for client in everyone.values()}
    chat = db.thread(thread)
    chat.state["python"] = STATE
    for client in everyone.values():
        client.watch(thread)

    files, previous = {}, "python"
    for name, client in everyone.items():
        client.lock(thread, text=name)
        for rival in set(ALL_LANGUAGES) - {name}:
            with refused("Locked") as refusal:
                everyone[rival].say(thread, text="out of turn")
            assert refusal.value.metadata["holder"] == name, "FENCED"
        client.append(thread, request=v1.AppendRequest(turns=turns_by(name)))
        client.release()
        files[name] = random.Random(name).randbytes(2_500_000)
        (tmp_path / name).write_bytes(files[name])
        client.put(thread, key=name, path=tmp_path / name)
        client.move_state(thread, key=previous, text=name)
        assert dict(chat.state) == {name: STATE}, "EXACT"
        previous = name

    written = [as_json(turn) for name in everyone for turn in turns_by(name)]
    history = [as_json(turn.proto) for turn in chat.turns()]
    for turn, sent in zip(history, written, strict=True):
        assert turn.items() >= sent.items(), "EXACT"
    context = chat.context("anthropic")
    for client in everyone.values():
        assert client.read(thread)["turns"] == history, "EXACT"
        watched = []
        while len(watched) < len(history):
            watched += client.next().get("appended", {}).get("turns", [])
        assert watched == history, "GAPLESS"
        for name, content in files.items():
            client.fetch(thread, key=name, path=tmp_path / "fetched")
            assert (tmp_path / "fetched").read_bytes() == content
        asked = v1.ContextRequest(format="anthropic")
        assert json.loads(client.context(thread, request=asked)["request"]) == context
        (hit,) = client.search(request=v1.SearchRequest(query="quokka"))
        assert hit["thread"]["id"] == thread, "FRESH"

    forks = [each.fork(thread, request=v1.CreateForkRequest(at=2)) for each in everyone.values()]
    chat.delete()
    for client in everyone.values():
        assert all(client.read(fork)["turns"] == history[:2] for fork in forks), "ISOLATED"


def test_every_call_reaches_the_daemon(driver, own_daemon):
    """An empty request gets a reply, or the daemon's own refusal."""
    driver.connect({"THREADD_HOME": own_daemon.home})
    requests = [getattr(v1, name) for name in dir(v1) if name.endswith("Request")]
    assert len(requests) > 40
    for request in requests:
        name = method_for(request).name
        # Without a bad cursor, a watch would not end.
        fields = {"cursor": "?"} if "cursor" in request.DESCRIPTOR.fields_by_name else {}
        try:
            driver.call(method=name, request=fields)
        except Refusal as refusal:
            assert refusal.kinds & {"InvalidInput", "NotFound"}, name  # noqa: PT017


def test_the_handles_reach_their_calls(client, db):
    assert client.create(request={"id": "a", "fields": {"tags": ["old"]}}) == "a"
    assert client.get(key=db.thread("a").info().fingerprint) == "a"
    assert client.update("a", request={"fields": {"title": "New"}})["title"] == "New"
    assert client.info("a")["tags"] == ["old"]
    client.say("a", text="one")
    client.say("a", text="two")
    assert client.truncate("a", request={"keep": 1})["removed_count"] == "1"
    assert client.texts("a") == ["one"]
    with refused("Conflict", "HEAD_MOVED"):
        client.truncate("a", request={"keep": 0, "expected_head": db.create().info().head})
    db.thread("a").put_artifact(b"text", name="note")
    assert client.artifacts("a") == ["note"]
    client.scopes(key="owner")
    owners = (db.user("mia", app="shop"), db.app("shop"), db)
    assert [owner.state["owner"] for owner in owners] == ["user", "app", "namespace"]
    assert [client.delete("a"), client.delete("a")] == [True, False]
    with refused("NotFound"):
        client.texts("a")


def test_each_write_of_a_batch_gets_an_id_and_its_own_outcome(client, db):
    writes = [{"create": {"id": "a"}}, {"create": {"id": "a"}}, {"create": {"id": "b"}}]
    assert client.failures(request={"writes": writes}) == ["", "THREAD_EXISTS", ""]
    assert {info.id for info in db.list()} == {"a", "b"}


def test_a_turn_past_the_usual_grpc_limit(client, chat):
    data = encoded(random.Random(0).randbytes(5_000_000))
    turn = {"role": "event", "native": {"format": "unknown", "data": data}}
    client.append("chat", request={"turns": [turn]})
    assert client.read("chat")["turns"][0]["native"]["data"] == data


def test_an_empty_artifact(client, chat, tmp_path):
    (tmp_path / "empty").touch()
    client.put("chat", key="empty", path=tmp_path / "empty")
    client.fetch("chat", key="empty", path=tmp_path / "fetched")
    assert (tmp_path / "fetched").read_bytes() == chat.get_artifact(name="empty") == b""


def test_a_file_that_cannot_be_read_leaves_no_artifact(client, chat, tmp_path):
    with pytest.raises(Refusal, match="directory"):
        client.put("chat", key="directory", path=tmp_path)
    assert chat.artifacts().all() == []


@pytest.mark.parametrize(
    ("turn", "complaint"),
    [
        ({"role": "user", "content": "Hi"}, 'no field "content".*native'),
        ({"role": "user", "parts": [{"text": "Hi"}]}, 'Part has no field "text"'),
        ({"role": "user", "parts": [{"kind": {"text": "Hi"}}]}, "case, value"),
        ({"role": "user", "usage": {"input_tokens": 1}}, 'no field "input_tokens"'),
        ("Hi", "must be an object"),
    ],
)
def test_javascript_loses_no_field_in_silence(drivers, db, chat, turn, complaint):
    with refused("InvalidInput", complaint):
        drivers("typescript").connect(environment(db)).append_unchecked("chat", request=turn)


def test_go_refuses_text_that_is_not_utf8(drivers, db, chat, tmp_path):
    (tmp_path / "latin").write_bytes("blå".encode("latin-1"))
    with refused("InvalidInput", "UTF-8"):
        drivers("go").connect(environment(db)).say_file("chat", path=tmp_path / "latin")
