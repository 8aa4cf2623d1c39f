"""State and Render."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import refused, said

from threadd import UNSET, Turn, v1


def test_null_is_a_value_and_temp_is_never_stored(db):
    chat = db.create(state={"nothing": None, "temp:a": 1})
    chat.state["temp:b"] = 2
    chat.append(Turn.new(said("hi"), state_delta={"temp:c": 3}))
    assert dict(chat.state) == {"nothing": None}
    assert [turn.state_delta for turn in chat.turns()] == [{}]
    assert chat.state.delete("nothing", "absent") == ["nothing"]
    assert dict(chat.state) == {}


@pytest.mark.parametrize(("app", "user"), [("airline", "mia"), ("", "")])
def test_a_prefix_chooses_the_owner(db, app, user):
    chat = db.create(app=app, user=user, state={"own": 1, "user:u": 2, "app:a": 3})
    assert dict(db.create(app=app, user=user).state) == {"user:u": 2, "app:a": 3}
    assert dict(db.create(app=app, user="other").state) == {"app:a": 3}
    assert dict(db.create(app="other", user=user).state) == {}
    chat.delete()
    assert (dict(db.user(user, app=app).state), dict(db.app(app).state)) == ({"u": 2}, {"a": 3})
    assert dict(db.state) == {}


@pytest.mark.parametrize("text", ["NaN", "-Infinity", "[1, NaN]", "{'a': 1}", "", "1 2"])
def test_what_is_not_json_is_refused_with_the_rest_of_its_write(db, text):
    chat = db.create()
    values = {"good": "1", "bad": text}
    with refused("INVALID_INPUT", "'bad'"):
        db.call(v1.SetStateRequest(scope=v1.Scope(thread_id=chat.id), values=values))
    assert dict(chat.state) == {}


def test_compare_and_set_compares_values_not_text(db):
    state = db.create(state={"k": {"a": 1, "b": [True]}, "null": None}).state
    assert not state.compare_and_set("k", {"a": 1, "b": [1]}, 0)
    assert not state.compare_and_set("null", UNSET, 0)
    assert not state.compare_and_set("absent", None, 0)
    assert state.compare_and_set("k", {"b": [True], "a": 1}, UNSET)
    assert dict(state) == {"null": None}


def test_compare_and_set_loses_no_update(db):
    db.state["count"] = 0

    def count(_):
        while not db.state.compare_and_set("count", seen := db.state["count"], seen + 1):
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(20)))
    assert db.state["count"] == 20


@pytest.fixture
def counted(db):
    """Each turn sets `step`, and `note` is set between the first two and after the last."""
    chat = db.create(state={"step": 0})
    chat.append(Turn.new(said("one"), state_delta={"step": 1}))
    chat.state["note"] = "between"
    chat.append(Turn.new(said("two"), state_delta={"step": 2, "user:seen": 2}))
    chat.state["note"] = "after"
    return chat


STATE_AT = {0: {"step": 0}, 1: {"step": 1, "note": "between"}, 2: {"step": 2, "note": "after"}}


@pytest.mark.parametrize("at", STATE_AT)
def test_a_fork_has_the_state_of_its_point(counted, at):
    assert dict(counted.fork(at).state) == {**STATE_AT[at], "user:seen": 2}


@pytest.mark.parametrize("keep", STATE_AT)
def test_truncation_rewinds_the_threads_own_state_on_request(counted, keep):
    other = counted.fork()
    other.truncate(keep=keep)
    counted.truncate(keep=keep, rewind_state=True)
    assert dict(counted.state) == {**STATE_AT[keep], "user:seen": 2}
    assert dict(other.state) == {**STATE_AT[2], "user:seen": 2}


def test_many_keys_and_large_values(db):
    values = {f"key {n}": "v" * n * 40 for n in range(200)}
    chat = db.create(state=values)
    fork = chat.fork()
    chat.state.delete(*list(values)[1:])
    assert (dict(chat.state), dict(fork.state)) == ({"key 0": ""}, values)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{name} speaks {user:language} at {app:brand}", "Mia speaks nb at Fjord"),
        ("[{missing?}{user:missing?}{artifact.missing?}{name?}]", "[Mia]"),
        ("{seats} {nothing}", "[1,2] null"),
        ('Reply {"name": {}} or { name } or {a, b} {0}', None),
        ("{sneaky}", "{name}"),
        ("{artifact.policy.md}", "Be kind to {name}."),
    ],
)
def test_render(db, template, expected):
    state = {"name": "Mia", "user:language": "nb", "app:brand": "Fjord"}
    chat = db.create(state={**state, "seats": [1, 2], "nothing": None, "sneaky": "{name}"})
    chat.put_artifact(b"Be kind to {name}.", name="policy.md")
    assert chat.render(template) == (expected or template)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_render_reads_an_artifact_as_windows_saves_it(db, encoding):
    chat = db.create()
    chat.put_artifact("Vær grei.".encode(encoding), name="policy.md")
    assert chat.render("{artifact.policy.md}") == "Vær grei."


def test_render_names_what_it_cannot_fill(db):
    chat = db.create()
    chat.put_artifact(b"\xff\0", name="blob")
    with refused("STATE_KEY_NOT_FOUND", "'user:language'"):
        chat.render("{user:language}")
    with refused("ARTIFACT_NOT_FOUND", "'policy'"):
        chat.render("{artifact.policy}")
    with refused("INVALID_INPUT", "'blob' is not UTF-8"):
        chat.render("{artifact.blob}")
