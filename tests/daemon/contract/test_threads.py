"""Create, Get, GetBy, Update and Delete."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from support.clients import refused, said, texts, thread_of

from threadd import v1


def test_a_new_thread_is_empty_and_has_a_uuid(db):
    info = db.create().info()
    assert uuid.UUID(info.id).version == 4
    assert (info.turn_count, info.metadata, info.tags, info.lineage) == (0, {}, [], None)
    assert info.created_at == info.updated_at
    assert info.last_turn_at is None
    assert not info.is_running


def test_every_field_comes_back(db):
    fields = {
        **{name: f"the {name}" for name in ("title", "summary", "cwd", "provider", "model")},
        "app": "airline",
        "user": "mia",
        "tags": ["a", "b"],
        "metadata": {"k": "v", "e": ""},
        "archived": True,
        "ttl": timedelta(days=3),
    }
    info = db.create(**fields).info()
    assert {name: getattr(info, name) for name in fields} == fields
    assert not info.title_generated


@pytest.mark.parametrize("id", ["../up", "a\0b", " ", "日本語/🙂", "é" * 512, "CON", "a\nb"])
def test_any_text_is_an_id(db, id):
    thread_of(db, "hello", id=id)
    assert texts(db.thread(id).turns()) == ["hello"]
    assert [info.id for info in db.list()] == [id]


def test_an_id_past_one_kibibyte_is_refused(db):
    with refused("LIMIT_EXCEEDED", "1,024 bytes"):
        db.create("é" * 513)
    assert db.list().all() == []


def test_ids_that_differ_in_case_are_two_threads(db):
    thread_of(db, "lower", id="chat")
    thread_of(db, "upper", id="Chat")
    assert [texts(db.thread(id).turns()) for id in ("chat", "Chat")] == [["lower"], ["upper"]]


def test_a_taken_id_is_refused_or_found(db):
    db.create("chat", title="first")
    with refused("THREAD_EXISTS", "'chat'"):
        db.create("chat")
    again = db.create("chat", exist_ok=True, title="second")
    assert (again.created, again.info().title) == (False, "first")


def test_a_fingerprint_stands_for_the_id(db):
    chat = db.create("a long and awkward id")
    assert db.thread(chat.info().fingerprint).id == chat.id


def test_an_unknown_thread_is_named(db):
    with refused("THREAD_NOT_FOUND", "'nowhere'"):
        db.thread("nowhere")


def test_an_importer_gives_times_usage_and_lineage(db):
    born, changed = datetime(1969, 7, 20, tzinfo=UTC), datetime(2024, 2, 29, tzinfo=UTC)
    info = db.create(
        created_at=born,
        updated_at=changed,
        usage=v1.Usage(input_tokens=7),
        lineage=v1.Lineage(source_id="elsewhere", at=3),
    ).info()
    assert (info.created_at, info.updated_at, info.usage.input_tokens) == (born, changed, 7)
    assert (info.lineage.source_id, info.lineage.at) == ("elsewhere", 3)


def test_the_title_follows_the_first_message_until_one_is_set(db):
    chat = db.create()
    chat.append(said("Be brief", "system"), said("  Move my\nflight "), said("to Friday"))
    assert (chat.info().title, chat.info().title_generated) == ("Move my flight", True)
    chat.append(said("Cancel it"), keep=0)
    assert chat.info().title == "Cancel it"
    chat.update(title="Mine")
    chat.append(said("Something else"), keep=0)
    assert (chat.info().title, chat.info().first_message) == ("Mine", "Something else")
    assert chat.update(title="").title == "Something else"


def test_a_long_first_message_is_cut_at_a_word(db):
    assert thread_of(db, "flight " * 40).info().title == " ".join(["flight"] * 8) + "…"


def test_update_changes_only_what_it_names(db):
    chat = db.create(title="t", summary="s", tags=["a", "b"], metadata={"x": "1", "y": "2"})
    info = chat.update(
        summary="", tags=["c", "a"], remove_tags=["b"], metadata={"z": "3"}, remove_metadata=["x"]
    )
    assert (info.title, info.summary, info.tags) == ("t", "", ["a", "c"])
    assert info.metadata == {"y": "2", "z": "3"}


def test_version_follows_every_write_and_head_only_the_history(db):
    chat = thread_of(db, "one")
    writes = [
        (lambda: chat.update(metadata={"k": "v"}), False),
        (lambda: chat.state.set("k", 1), False),
        (lambda: chat.append(said("two")), True),
        (lambda: chat.truncate(pop=1), True),
    ]
    for write, moves_head in writes:
        before = chat.info()
        write()
        after = chat.info()
        assert after.version > before.version
        assert after.updated_at > before.updated_at
        assert (after.head != before.head) == moves_head
    chat.lock().release()
    assert chat.info() == after


def test_update_can_expect_a_version(db):
    chat = db.create()
    version = chat.info().version
    chat.update(title="first", expected_version=version)
    with refused("VERSION_MOVED"):
        chat.update(title="second", expected_version=version)
    assert chat.info().title == "first"


def test_get_by_finds_the_oldest_that_still_has_the_pair(db):
    pair = {"slack.thread_ts": "1.5"}
    first, second = db.create(metadata=pair), db.create(metadata=pair)
    assert db.get_by("slack.thread_ts", "1.5").id == first.id
    first.update(metadata={"slack.thread_ts": "2"})
    assert db.get_by("slack.thread_ts", "1.5").id == second.id
    second.delete()
    with refused("THREAD_NOT_FOUND", "'slack.thread_ts' = '1.5'"):
        db.get_by("slack.thread_ts", "1.5")


def test_get_by_keeps_key_and_value_apart(db):
    db.create(metadata={"ab": "c", "long": "v" * 5000})
    assert db.get_by("long", "v" * 5000)
    with refused("THREAD_NOT_FOUND"):
        db.get_by("a", "bc")


def test_racing_get_by_makes_one_thread(db):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: db.get_by("room", "7", create=True), range(16)))
    assert len({chat.id for chat in found}) == 1
    assert sum(chat.created for chat in found) == 1


def test_a_recreated_id_is_another_thread(db):
    chat = thread_of(db, "old", id="chat", state={"k": 1})
    old = chat.info()
    assert (chat.delete(), chat.delete()) == (True, False)
    thread_of(db, "new", id="chat")
    assert chat.info().uid != old.uid
    assert (texts(chat.turns()), dict(chat.state)) == (["new"], {})
    with refused("HEAD_MOVED"):
        chat.append(said("stale"), expected_head=old.head)


def test_nothing_crosses_a_namespace(daemon, db, namespace):
    chat = thread_of(db, "secret", id="chat", metadata={"k": "v"}, state={"app:k": 1})
    with daemon.connect(namespace=f"{namespace}/ü") as other:
        assert other.list().all() == other.search("secret").all() == []
        assert dict(other.app("").state) == {}
        with refused("THREAD_NOT_FOUND"):
            other.get_by("k", "v")
        assert other.create("chat").delete()
    assert texts(chat.turns()) == ["secret"]
