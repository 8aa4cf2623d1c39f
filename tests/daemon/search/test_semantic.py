"""Recall by meaning, through a daemon."""

import sys

import pytest
from huggingface_hub import snapshot_download
from support.cli import Cli
from support.embeddings import SUBJECTS, Endpoint, embedded, semantic_when
from support.erased import check_erased, new_secret, traces
from support.network import Listening
from support.searching import recalled, start
from support.turns import turn

from threadd import v1
from threadd.testing import Daemon

BACK = "I want my money back"


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


@pytest.fixture
def daemon(endpoint, tmp_path_factory):
    home, env = tmp_path_factory.mktemp("daemon"), {"THREADD_SEMANTIC_KEY": "k1"}
    with Daemon(home, endpoint.flags, env) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.mark.slow
def test_meaning_obeys_namespaces_filters_forks_and_deletion(daemon, db, endpoint):
    source = start(db, "source", "Hello", BACK, user="mia")
    source.fork(id="fork", user="ola")
    source.fork(at=1, id="short", user="kim")
    start(db, "dog", "Our beagle", user="mia")
    with daemon.connect(namespace="elsewhere") as other:
        start(other, "theirs", BACK)
    assert recalled(embedded(db), "refund") == [("source", 2)]
    assert (db.recall("refund").notice, endpoint.keys) == ("", {"Bearer k1"})
    assert recalled(db, "refund", user="ola") == [("fork", 2)]
    for options in ({"user": "kim"}, {"role": "assistant"}, {"exclude_thread_id": "fork"}):
        assert recalled(db, "refund", **options) == [], options
    source.delete()
    assert recalled(db, "refund") == [("fork", 2)]
    db.thread("fork").truncate(keep=1)
    assert recalled(db, "refund") == [], "FRESH"


@pytest.mark.slow
def test_among_many_threads_and_deep_in_a_long_turn(db):
    requests = []
    for number in range(700):
        requests += [
            v1.CreateRequest(id=str(number), fields={"user": "mia"}),
            v1.AppendRequest(thread_id=str(number), turns=[turn("user", f"note {number}")]),
        ]
    db.batch(requests, atomic=True)
    db.thread("5").append(turn("user", "and so on " * 500 + BACK + " and so on" * 500))
    for options in ({}, {"user": "mia"}):
        [passage] = embedded(db).recall("refund", **options)
        assert (passage.thread.id, BACK in passage.text) == ("5", True)
    db.thread("5").delete()
    start(db, "new", "Please, my money back")
    assert recalled(embedded(db), "refund") == [("new", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("own_threads", [1, 200])
def test_a_confined_token_finds_only_its_own_by_meaning(endpoint, own_threads):
    """Past 128 threads, Recall asks the vectors which threads to score."""
    with Listening(*endpoint.flags) as daemon, daemon.connect() as db:
        source = start(db, "source", "Our beagle", BACK, user="bob")
        source.fork(at=1, id="mine", user="mia").append(turn("user", "holiday"))
        db.batch([v1.CreateRequest(fields={"user": "mia"}) for _ in range(own_threads - 1)])

        def answers(**confinement):
            embedded(db)
            with daemon.remote(db.mint_token(**confinement).secret) as visitor:
                return {
                    question: [
                        (one.thread.id, one.seq, one.score) for one in visitor.recall(question)
                    ]
                    for question, _ in SUBJECTS
                }

        for confinement in ({"user": "mia"}, {"thread_id": "mine"}):
            before = answers(**confinement)
            assert {question: [hit[:2] for hit in hits] for question, hits in before.items()} == {
                "refund": [],
                "pet": [("mine", 1)],
                "vacation": [("mine", 2)],
            }
            # More than the vectors give for one question, in her family and outside it.
            crowd = [turn("user", f"holiday {number}") for number in range(300)]
            source.append(*crowd)
            db.create(user="bob").append(*crowd)
            assert answers(**confinement) == before


@pytest.mark.slow
def test_writes_and_words_wait_neither_for_a_silent_endpoint_nor_for_a_failing_one(
    daemon, db, endpoint
):
    embedded(db)
    endpoint.answering.clear()
    start(db, "a", BACK, "and soon")
    assert db.stats().semantic.backlog == 2
    passages = db.recall("money")
    assert ([one.thread.id for one in passages], "words alone" in passages.notice) == (["a"], True)

    endpoint.status = 503
    endpoint.answering.set()
    semantic_when(db, lambda semantic: "503" in semantic.problem)
    cli = Cli(daemon.home)
    assert "subjects, backlog 2" in cli("status").out
    assert "answered 503" in cli("status").out
    assert "words alone" in cli("recall", "money").err
    endpoint.status = 200
    assert recalled(embedded(db), "refund") == [("a", 1)]


@pytest.mark.slow
def test_a_text_that_the_endpoint_refuses_holds_up_no_other(db):
    start(db, "a", BACK, "unspeakable", "Our beagle")
    assert recalled(embedded(db), "refund") == [("a", 1)]
    assert "refused the question" in db.recall("unspeakable").notice
    assert recalled(db, "unspeakable") == [("a", 2)]


@pytest.mark.slow
def test_vectors_are_made_again_only_when_the_model_changes_or_they_are_damaged(
    daemon, db, endpoint
):
    def spoil():
        path = daemon.home / "vectors/vectors.db"
        path.with_name("vectors.db-wal").write_bytes(b"\xff" * 5000)
        path.write_bytes(b"\xff" * 5000)

    def rename():
        daemon.flags[-1] = "other"

    def retrain():
        endpoint.subjects = [("granite", "Granite"), *SUBJECTS[1:], SUBJECTS[0]]

    start(db, "a", BACK)
    start(db, "b", BACK, "Our beagle")
    embedded(db).compact()
    for times, change in enumerate([lambda: None, rename, retrain, spoil], 1):
        embedded(db)
        daemon.kill()
        change()
        daemon.start()
        assert sorted(recalled(embedded(db), "refund")) == [("a", 1), ("b", 1)]
        assert endpoint.texts.count(BACK) == times


@pytest.mark.slow
@pytest.mark.parametrize("still_semantic", [True, False])
def test_compact_erases_vectors_and_queued_texts(daemon, db, endpoint, still_semantic):
    secret, vectors = new_secret(), daemon.home / "vectors"

    def holds_its_vector():
        return any(bytes([127, 0, 127, 0]) in path.read_bytes() for path in vectors.glob("*"))

    start(db, "kept", "Our beagle")
    gone = start(db, "gone", "my money back for that holiday")
    embedded(db)
    endpoint.status = 503
    gone.append(turn("user", secret))
    assert db.stats().semantic.backlog == 1
    assert (bool(traces([secret], vectors)), holds_its_vector()) == (True, True)
    if not still_semantic:
        daemon.flags = []
        daemon.restart()
    gone.delete()
    db.compact()
    check_erased([secret], daemon.home)
    assert not holds_its_vector(), "ERASED"


@pytest.mark.slow
def test_a_missing_model_leaves_recall_working_by_words(tmp_path):
    flags = ["--semantic", "--semantic-model", str(tmp_path / "absent")]
    with Daemon(flags=flags) as daemon, daemon.connect() as db:
        start(db, "a", BACK)
        assert "no folder" in semantic_when(db, lambda semantic: semantic.problem).problem
        assert recalled(db, "money") == [("a", 1)]
        assert "model is failing" in db.recall("money").notice


@pytest.mark.external
def test_a_real_model_from_the_hub_and_from_a_folder(tmp_path):
    with Daemon(tmp_path, ["--semantic"]) as daemon, daemon.connect() as db:
        for id, text in {"dog": "Our beagle is ill", "shop": BACK, "trip": "Book Oslo"}.items():
            start(db, id, "Hello", text)
        assert recalled(embedded(db), "refund")[0] == ("shop", 2)
        patterns = ["*config.json", "*token*.json", "onnx/model_quantized.onnx"]
        folder = snapshot_download(db.stats().semantic.model, allow_patterns=patterns)
        daemon.flags += ["--semantic-model", folder]
        daemon.restart()
        assert recalled(embedded(db), "Do I have a pet?")[0] == ("dog", 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--semantic-model m", "need --semantic"),
        ("--semantic --semantic-url http://localhost", "needs --semantic-model"),
        ("--semantic --semantic-model m --semantic-url localhost:80", "must be like http"),
        ("--semantic", "pip install '.[semantic]'"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, monkeypatch, flags, cause):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    assert cause in Cli(tmp_path)("serve", *flags.split(), status=2).err
