"""What all writes have in common: request ids and Batch."""

import pytest
from support.clients import refused, said, texts, thread_of

import threadd
from threadd import Turn, v1
from threadd.client.methods import WRITE_NAMES


def append(thread_id, text, **fields):
    return v1.AppendRequest(thread_id=thread_id, turns=[Turn.new(said(text)).proto], **fields)


def one_of_each_write(db):
    """In an order in which each succeeds and has an effect."""
    chat = thread_of(db, "a", "b", id="chat")
    scope = v1.Scope(thread_id="chat")
    db.create("hers", user="mia")
    token = db.call(v1.LockRequest(thread_id=db.create("leased").id)).lease.token
    put = v1.RecordChange(put=v1.RecordPut(key=b"k", value=b"v"))
    return [
        v1.CreateRequest(),
        v1.GetByRequest(key="k", value="v", create=True),
        v1.UpdateRequest(thread_id="chat", add_usage=v1.Usage(input_tokens=1)),
        v1.EraseRequest(user="mia"),
        append("chat", "c"),
        v1.TruncateRequest(thread_id="chat", pop=1, return_removed=True),
        v1.EnqueueRequest(thread_id="chat", turns=[Turn.new(said("d")).proto]),
        v1.AcceptRequest(thread_id="chat"),
        v1.AnnotateRequest(thread_id="chat", turn=1, values={"rating": "1"}),
        v1.SetStateRequest(scope=scope, values={"k": "1"}, expected={"k": ""}),
        v1.CreateForkRequest(source_id="chat"),
        v1.ReleaseArtifactRequest(scope=scope, id=chat.put_artifact(b"file").id),
        v1.WriteRecordsRequest(scope=scope, changes=[put]),
        v1.RenewRequest(thread_id="leased", lease_token=token),
        v1.UnlockRequest(thread_id="leased", lease_token=token),
        v1.LockRequest(thread_id="leased"),
        v1.DeleteRequest(thread_id="chat"),
    ]


def test_every_write_gives_its_first_answer_again_alone_or_in_a_batch(db):
    requests = one_of_each_write(db)
    assert {type(request) for request in requests} == set(WRITE_NAMES)
    for number, request in enumerate(requests):
        request.request_id = str(number)
        first = db.call(request)
        threads = db.list().all()
        assert [db.call(request), *db.batch([request])] == [first, first], "ONCE"
        assert db.list().all() == threads, "ONCE"


def test_a_request_id_is_refused_with_another_request(db):
    chat = db.create()
    chat.append(said("one"), request_id="r")
    with refused("REQUEST_ID_REUSED", "'r'"):
        chat.append(said("two"), request_id="r")
    assert texts(chat.turns()) == ["one"]


def test_a_failed_write_does_not_use_up_its_request_id(db):
    request = append("later", "hi", request_id="r")
    with refused("THREAD_NOT_FOUND"):
        db.call(request)
    db.create("later")
    assert db.call(request).added == 1


def test_a_request_id_belongs_to_its_namespace(daemon, db, namespace):
    with daemon.connect(namespace=namespace + "2") as other:
        assert db.create(request_id="r").id != other.create(request_id="r").id


def test_writes_in_a_batch_go_in_order_and_fail_alone(db):
    half_valid = append("chat", "lost", keep=0)
    half_valid.turns.add(role="user").replaces.last = 9
    outcomes = db.batch(
        [
            v1.CreateRequest(id="chat"),
            append("chat", "one"),
            half_valid,
            v1.AppendRequest(thread_id="chat", turns=[v1.Turn(role="wizard")]),
            append("nowhere", "lost"),
            append("chat", "two"),
        ]
    )
    reasons = [getattr(outcome, "reason", None) for outcome in outcomes]
    assert reasons == [None, None, "OUT_OF_RANGE", "INVALID_INPUT", "THREAD_NOT_FOUND", None]
    assert texts(db.thread("chat").turns()) == ["one", "two"], "ATOMIC"


@pytest.mark.parametrize("bad", [append("nowhere", "x"), v1.CreateRequest(state={"k": "{"})])
def test_an_atomic_batch_happens_whole_or_not_at_all(db, bad):
    good = [v1.CreateRequest(id="chat", request_id="1"), append("chat", "one", request_id="2")]
    with db.watch(timeout=60) as events:
        with pytest.raises(threadd.Error, match=r"writes\[2\]") as failed:
            db.batch([*good, bad], atomic=True)
        assert failed.value.metadata["index"] == "2"
        assert db.list().all() == [], "ATOMIC"
        db.create("marker")
        assert next(events).thread_id == "marker", "ATOMIC"
    db.batch(good, atomic=True)
    assert texts(db.thread("chat").turns()) == ["one"]
