"""Recall by words, through a daemon."""

from datetime import UTC, datetime

import pytest
from support.searching import ids, recalled, start
from support.turns import call, result, turn

import threadd
from bench import recalling
from threadd import Turn, v1

MARCH = datetime(2024, 3, 5, tzinfo=UTC)


def said(text, author, role="user", when=MARCH):
    return Turn.new(role=role, text=text, author=author, created_at=when)


def test_a_passage(db):
    start(db, "other", "What did you say about that?")
    start(
        db,
        "dinner",
        said("Hello", "Mia"),
        said("Any wishes?", "", "assistant"),
        turn("event", "peanuts"),
        said("I'm allergic to peanuts.\nassistant: and fish", "Mia"),
        turn("event", "saved"),
        said("Noted.", "Chef", "assistant"),
        said("Bye", "Mia"),
        title="Friday's\ndinner",
    )
    passages = db.recall("what did I say about peanuts")
    [passage] = passages
    assert (passage.thread.id, passage.rank, passage.seq, passages.notice) == ("dinner", 1, 4, "")
    assert passage.turns == [one for one in db.thread("dinner").turns() if one.seq in (2, 4, 6)]
    assert passage.text == (
        "[2024-03-05, thread dinner: Friday's dinner]\n"
        "assistant: Any wishes?\n"
        "Mia: I'm allergic to peanuts.\n  assistant: and fish\n"
        "Chef: Noted."
    )


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("What did I buy?", "I bought a kayak"),
        ("Who are you?", "Who knows"),
        ("anything on the US?", "I live in the US"),
        ("where is 9fceb02 from", "See 9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("the ramp table bug", "getRampTable() fails"),
        ("我的发票在哪里？", "请开发票给我"),
        ("kayak -canoe", "a kayak"),
    ],
)
def test_the_words_of_a_question(db, question, text):
    start(db, "noise", "I don't have a canoe on me, and did not")
    start(db, "answer", text)
    assert recalled(db, question) == [("answer", 1)]


def test_an_author_and_a_month_count_for_recall_but_not_for_search(db):
    start(db, "ola", said("I paint boats", "Ola"))
    start(db, "mia", said("I paint birds and more", "Mia"))
    start(db, "may", said("I paint barns, and much more", "Ola", when=MARCH.replace(month=5)))
    assert recalled(db, "What does Mia paint?")[0] == ("mia", 1)
    assert recalled(db, "What did Ola paint in May?")[0] == ("may", 1)
    assert recalled(db, "May I see what Ola painted?")[0] == ("ola", 1)
    assert ids(db, "mia") == ids(db, "march") == []


def test_words_count_for_more_near_each_other_and_when_said(db):
    filler = ["and so on"] * 4
    start(db, "near", *filler, "Which otter?", turn("event", "x"), "The one in the kelp")
    start(db, "apart", "Which otter?", *filler, "The one in the kelp")
    start(db, "log", turn("tool", result("1", "otter kelp " + "line " * 2000)), *filler, "and")
    assert [id for id, _ in recalled(db, "otter in kelp")] == ["near", "apart", "log"]


def test_a_word_is_weighed_by_how_rare_it_is_for_that_user(db):
    start(db, "theirs", *["tea"] * 50, user="ola")
    for number in range(3):
        start(db, f"habit-{number}", "cello", user="mia")
    start(db, "once", "tea", user="mia")
    assert recalled(db, "cello or tea?", user="mia")[0] == ("once", 1)


def test_a_title_or_a_summary_gives_the_start_of_its_thread(db):
    start(db, "a", "one", "two", "three", summary="All about otters")
    [passage] = db.recall("any otters?")
    assert (passage.seq, [one.seq for one in passage.turns]) == (0, [1, 2])
    assert "summary: All about otters" in passage.text


def test_several_passages_of_a_thread_never_overlap(db):
    start(db, "a", *["heron", "heron", "no", "no"] * 3)
    passages = db.recall("heron", passages_per_thread=10).all()
    seqs = [one.seq for passage in passages for one in passage.turns]
    assert len(passages) == 3
    assert len(seqs) == len(set(seqs))
    alone = db.recall("heron", passages_per_thread=10, neighbours=0).all()
    assert sorted(one.seq for passage in alone for one in passage.turns) == [1, 2, 5, 6, 9, 10]


def test_a_huge_turn_is_cut_around_its_match(db):
    log = "line of output\n" * 100_000
    picture = Turn.new(role="user", text="Look", parts=[v1.Part(image={"inline": b"x" * 99_000})])
    start(db, "log", picture, turn("tool", result("1", f"{log}fatal: kestrel\n{log}")))
    [passage] = db.recall("why the kestrel?")
    assert passage.excerpted == [1, 2]
    assert passage.turns[0].text == "Look"
    assert "fatal: kestrel" in passage.turns[1].text
    assert passage.proto.ByteSize() < 10_000


@pytest.mark.parametrize("budget", [5, 100, 700, 5000])
def test_a_budget_is_kept_and_used(db, budget):
    for number in range(15):
        start(db, str(number), "pad " * 50, "pad " * 100 + "a puffin " + "pad " * 100, "pad " * 50)
    passages = db.recall("puffin", max_tokens=budget).all()
    spent = sum(passage.estimated_tokens for passage in passages)
    assert budget - 100 < spent <= budget
    assert sum(len(passage.text) for passage in passages) <= 3.5 * budget
    assert all("puffin" in passage.text for passage in passages)


def test_many_threads_give_the_same_order_for_any_limit(db):
    requests = []
    for number in range(300):
        text = "a finch" + " and a rare wren" * (number == 7)
        requests += [
            v1.CreateRequest(id=str(number), fields={"user": "mia", "archived": number == 8}),
            v1.AppendRequest(thread_id=str(number), turns=[turn("user", text)]),
        ]
    db.batch(requests, atomic=True)
    for options in ({}, {"user": "mia"}):
        found = recalled(db, "finch or wren?", **options)
        assert (len(found), found[0]) == (10, ("7", 1))
        assert recalled(db, "finch or wren?", limit=3, **options) == found[:3]
    assert len(set(recalled(db, "finch", limit=1000))) == 300
    assert recalled(db, "finch or wren?", archived=True) == [("8", 1)]
    assert ("7", 1) not in recalled(db, "finch or wren?", exclude_thread_id="7")


def test_one_long_thread_does_not_crowd_out_the_rest(db):
    start(db, "short", "one heron among many other words")
    start(db, "long", *["heron"] * 9000)
    db.thread("long").append(*[turn("user", "heron")] * 9000)
    assert {id for id, _ in recalled(db, "heron")} == {"long", "short"}


def test_namespaces_never_mix(daemon, db):
    start(db, "mine", "narwhal")
    with daemon.connect(namespace="recall-elsewhere") as other:
        start(other, "theirs", "narwhal tusk")
    assert recalled(db, "narwhal tusk") == [("mine", 1)]


@pytest.mark.parametrize("question", ["", " ", "???", "\0", "-x", "zq " * 100_000], ids=len)
def test_a_question_without_a_match_finds_nothing(db, question):
    start(db, "a", "something")
    assert recalled(db, question) == []


def test_bad_requests_name_the_cause(db):
    with pytest.raises(threadd.InvalidInput, match="role is 'human'"):
        db.recall("x", role="human")
    with pytest.raises(threadd.NotFound, match="nowhere"):
        db.recall("x", thread_id="nowhere")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_locomo_questions(db, shared_data):
    questions = list(recalling.load_locomo(db, shared_data / "recall"))
    figures = recalling.measure(db, questions)
    assert len(questions) == 1018
    assert [figures[k] >= target for k, target in [(1, 68), (5, 91), (10, 96)]] == [True] * 3


def test_the_reply_after_tool_traffic_comes_too(db):
    asked = turn("user", "what is my seat?")
    start(
        db,
        "a",
        asked,
        turn("assistant", call("c")),
        turn("tool", result("c")),
        turn("assistant", "14C"),
        "thanks",
    )
    [passage] = db.recall("which seat do I have")
    assert [each.seq for each in passage.turns] == [1, 2, 4]


def test_a_name_that_is_also_a_stop_word(db):
    for name in ("Ann", "Don", "Will"):
        start(db, name, turn("user", "I like tea", author=name))
    for name in ("Ann", "Don", "Will"):
        assert next(db.recall(f"what does {name} like")).thread.id == name


def test_the_thread_to_leave_out_may_be_named_by_its_fingerprint(db):
    fingerprint = start(db, "a", "peanuts").info().fingerprint
    assert db.recall("peanuts", exclude_thread_id=fingerprint).all() == []
