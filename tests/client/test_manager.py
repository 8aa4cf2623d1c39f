import shutil
import signal
from functools import partial

import pytest
from support.clients import program, said, texts, wait_until

import threadd
from threadd import v1


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def manager(db, cache):
    return partial(threadd.Manager, db.address, namespace=db.namespace, cache_dir=cache)


def stored(db):
    threads = db.list(sort="created", ascending=True)
    return [texts(db.thread(info.id).turns()) for info in threads]


def test_messages_wait_until_they_are_saved(manager, db, cache):
    with manager() as chats:
        assert (chats.get_messages(), stored(db)) == ([], [])
        chats.add_message(said("one"))
        assert (texts(chats.get_messages()), stored(db)) == (["one"], [])
        chats.save()
        chats.add_message(said("two", "assistant"))
        seen = [(turn.seq, turn.role, turn.text) for turn in chats.get_messages()]
        assert seen == [(1, "user", "one"), (0, "assistant", "two")]
        assert (chats.pending, stored(db)) == (1, [["one"]])
    assert stored(db) == [["one", "two"]]
    assert list((cache / "pending").iterdir()) == []


def test_the_current_conversation_is_made_on_demand(manager, db):
    with manager(app="shop") as chats:
        assert chats.current().info().app == "shop"
        assert [info.id for info in db.list()] == [chats.current().id]


def test_conversations_are_continued(manager, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with manager(app="shop") as chats:
        assert chats.continue_last() is None
        here = chats.start_new(title="Here")
        chats.add_message(said("here"))
        away = chats.start_new(title="Away", cwd="/away")
        chats.add_message(said("away"))
    db.create(app="another")
    with manager(app="shop") as chats:
        assert [info.title for info in chats.list()] == ["Away", "Here"]
        assert chats.continue_last().id == away.id
        assert chats.continue_last(here=True).id == here.id
        assert texts(chats.get_messages()) == ["here"]
        assert chats.continue_thread(db.thread(away.id).info().fingerprint).id == away.id
        with pytest.raises(threadd.NotFound):
            chats.continue_thread("missing")
        chats.add_message(said("more"))
    assert stored(db) == [["here"], ["away", "more"], []]


def test_autosave_saves_each_time(manager, db):
    with manager(autosave=0.01) as chats:
        chats.add_message(said("one"))
        wait_until(lambda: stored(db) == [["one"]])
        chats.add_message(said("two"))
        wait_until(lambda: stored(db) == [["one", "two"]])


def test_a_killed_programs_messages_arrive_once(manager, db, cache, daemon):
    source = """
        chats = threadd.Manager(sys.argv[1], namespace=sys.argv[2], cache_dir=sys.argv[3])
        for text in ("one", "two"):
            chats.add_message({"role": "user", "content": text})
        print("added"); input()
    """
    with program(source, db.address, db.namespace, cache) as process:
        assert process.stdout.readline() == "added\n"
        with manager():
            assert stored(db) == [], "a live program's messages are its own"
    with manager(namespace=f"{db.namespace}-other") as elsewhere:
        assert elsewhere.list() == []
    backup = shutil.copytree(cache, cache.with_name("backup"))
    with manager() as chats:
        chats.continue_last()
        assert texts(chats.get_messages()) == ["one", "two"]
    # As if that manager had died before it removed the files, and the daemon forgot the requests.
    for path in backup.rglob("*.write"):
        write = v1.Write.FromString(path.read_bytes())
        getattr(write, write.WhichOneof("request")).ClearField("request_id")
        path.write_bytes(write.SerializeToString())
    with manager(cache_dir=backup):
        assert stored(db) == [["one", "two"]], "ONCE"
    assert list(backup.rglob("*.write")) == []


@pytest.mark.slow
def test_it_works_while_the_daemon_is_down(own_daemon, cache):
    manager = partial(threadd.Manager, own_daemon.address, cache_dir=cache)
    with manager() as chats:
        chats.add_message(said("saved"))
        chats.save()
        own_daemon.env["THREADD_DIE_AT"] = "after_commit"
        own_daemon.restart()
        chats.add_message(said("in doubt"))
        while own_daemon.running:
            with pytest.raises(threadd.Unavailable):
                chats.save()
        assert own_daemon.wait() == -signal.SIGKILL
        assert texts(chats.get_messages()) == ["saved", "in doubt"]
    with manager(autosave=0.01) as chats:
        chats.start_new()
        chats.add_message(said("offline"))
        own_daemon.env.clear()
        own_daemon.start()
        wait_until(lambda: not chats.pending)
    with own_daemon.connect() as db:
        assert stored(db) == [["saved", "in doubt"], ["offline"]], "ONCE"


def test_messages_wait_for_anothers_lease_and_use_their_own(manager, db):
    with manager() as chats:
        first = chats.start_new()
        with db.thread(first.id).lock():
            chats.add_message(said("waits"))
            with chats.start_new().lock():
                chats.add_message(said("passes"))
                with pytest.raises(threadd.Locked):
                    chats.save()
            assert stored(db) == [[], ["passes"]]
    assert stored(db) == [["waits"], ["passes"]]


def test_a_bad_message_is_refused_as_it_is_added(manager):
    with manager() as chats:
        with pytest.raises(threadd.InvalidInput, match="role"):
            chats.add_message(said("hi", role="nobody"))
        with pytest.raises(threadd.InvalidInput, match="'antropic' is unknown"):
            chats.add_message(said("hi"), format="antropic")
        assert chats.pending == 0
    with pytest.raises(threadd.InvalidInput, match="'antropic' is unknown"):
        manager(format="antropic")


def test_events_are_not_messages(manager, db):
    event = threadd.Turn.new(role="event", text="a hook ran")
    db.create("imported").append(event, said("one"))
    with manager() as chats:
        chats.continue_thread("imported")
        chats.add_message(event)
        assert texts(chats.get_messages()) == ["one"]


def test_what_the_daemon_refuses_is_kept_and_blocks_nothing(manager, db, cache):
    with manager() as chats:
        chats.add_message(threadd.Turn.new(role="nobody", text="refused"))
        chats.add_message(said("damaged"))
        max(cache.rglob("*.write")).write_bytes(b"\xff")
        chats.add_message(said("fine"))
        with pytest.raises(threadd.InvalidInput, match=r"nobody.*kept in"):
            chats.save()
        assert stored(db) == [["fine"]]
    refused, _ = sorted((cache / "rejected").iterdir())
    assert v1.Write.FromString(refused.read_bytes()).append.turns[0].parts[0].text == "refused"


def test_a_refused_conversation_does_not_become_current(manager, db):
    with manager() as chats:
        with pytest.raises(threadd.InvalidInput, match="max_metadata_pairs"):
            chats.start_new(metadata={str(number): "" for number in range(300)})
        chats.add_message(said("hi"))
    assert stored(db) == [["hi"]]
