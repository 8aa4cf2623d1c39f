"""Search through a daemon."""

import json

import pytest
from support.searching import ids, seqs, start
from support.turns import call, result, turn

import threadd
from threadd import v1


def marked(pieces):
    return "".join(f"[{piece.text}]" if piece.matched else piece.text for piece in pieces)


def test_a_hit(db):
    turns = "Hello", turn("assistant", "Your <b>flights</b>\n\nare booked")
    start(db, "trip", *turns, title="Flight to Oslo", summary="A summary")
    [hit] = db.search("flight")
    assert (hit.thread.id, hit.thread.turn_count, hit.rank) == ("trip", 2, 1)
    assert (marked(hit.title), marked(hit.summary)) == ("[Flight] to Oslo", "A summary")
    assert [(found.seq, found.role, marked(found.snippet)) for found in hit.turns] == [
        (2, "assistant", "Your <b>[flights]</b> are booked")
    ]


def test_titles_and_people_rank_above_tools_and_events_are_not_searched(db):
    text = "the walrus is here"
    start(db, "call", turn("assistant", call("1", "the", "walrus is here")))
    start(db, "title", title=text)
    start(db, "result", turn("tool", result("1", "walrus here walrus there")))
    start(db, "user", text)
    start(db, "event", turn("event", text))
    start(db, "summary", summary=text)
    start(db, "assistant", turn("assistant", text))
    hits = list(db.search("walrus"))
    assert [hit.thread.id for hit in hits[:4]] == ["title", "summary", "user", "assistant"]
    assert {hit.thread.id for hit in hits[4:]} == {"call", "result"}
    assert [hit.rank for hit in hits] == [1, 2, 3, 4, 5, 6]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_what_a_coding_agent_sends_in_the_users_name_ranks_as_tool_output(db):
    start(db, "notice", "<system-reminder>\nwalrus\n</system-reminder>\n")
    start(db, "reply", turn("assistant", "there is a walrus over here"))
    start(db, "person", "<system-reminder>x</system-reminder> walrus")
    assert ids(db, "walrus") == ["person", "reply", "notice"]


def test_words_in_one_turn_rank_above_words_spread_over_a_thread(db):
    start(db, "spread", "otter", "otter otter", "otter!", "nothing", "a kelp " + "bed " * 50)
    start(db, "together", turn("tool", result("1", "otter and kelp " + "and more " * 200)))
    start(db, "titled", "kelp", title="Otter")
    start(db, "half", "otter")
    assert ids(db, "otter kelp") == ["together", "titled", "spread"]
    assert seqs(db, "otter kelp", turns_per_hit=2)["spread"] == [2, 5]


def test_a_pasted_line_finds_its_source_before_turns_that_only_have_its_words(db):
    line = "error: connection refused by host"
    start(db, "words", "The host refused, by error, my connection")
    start(db, "source", turn("tool", result("1", f"Trying again now\n{line}")))
    start(db, "quoted", f"I got {line} today")
    assert ids(db, line) == ["quoted", "source", "words"]


def test_an_exclusion_applies_to_the_whole_thread(db):
    start(db, "clean", "rm the build")
    start(db, "later", "rm the build", "over rf radio")
    start(db, "titled", "rm the build", title="RF")
    start(db, "command", turn("tool", result("1", "$ rm -rf build")))
    assert ids(db, "build -rf") == ["clean"]
    assert ids(db, "rm -rf build") == ["command", "clean"]


def test_one_long_thread_does_not_crowd_out_the_rest(db):
    start(db, "long", *["heron"] * 3000)
    for number in range(4):
        start(db, f"short-{number}", "one heron among many other words")
    hits = list(db.search("heron", limit=4))
    assert [len(hit.turns) for hit in hits] == [3, 1, 1, 1]
    assert [len(hit.turns) for hit in db.search("heron", limit=1, turns_per_hit=0)] == [0]


def test_many_threads_and_a_filter_that_few_pass(db):
    requests = []
    for number in range(700):
        fields = v1.ThreadFields(user=f"user-{number % 350}")
        text = "finch" + " pad" * (number // 10)
        requests += [
            v1.CreateRequest(id=str(number), fields=fields),
            v1.AppendRequest(thread_id=str(number), turns=[turn("user", text)]),
        ]
    db.batch(requests, atomic=True)
    assert sorted(map(int, ids(db, "finch"))) == list(range(700))
    assert sorted(map(int, ids(db, "finch", limit=10))) == list(range(10))
    assert ids(db, "finch", user="user-349", limit=5) == ["349", "699"]
    assert ids(db, "finch", contains="699", limit=1) == ["699"]


@pytest.mark.parametrize("query", ["travel insurance", "travel insurance claim form", "travel fee"])
def test_pages_of_equal_matches_give_every_thread_once(db, query):
    requests = []
    for number in range(150):
        texts = ["travel insurance claim form" + " pad" * (number % 2), "a fee"]
        requests += [
            v1.CreateRequest(id=str(number)),
            v1.AppendRequest(thread_id=str(number), turns=[turn("user", text) for text in texts]),
        ]
    db.batch(requests, atomic=True)
    pages = [hit for at in range(0, 160, 20) for hit in db.search(query, limit=20, offset=at)]
    assert [hit.thread.id for hit in pages] == ids(db, query)
    assert [hit.rank for hit in pages] == [*range(1, 151)]


def test_a_contraction_and_a_hash_are_marked(db):
    start(db, "a", "pad " * 100 + "I don't like 9fceb02d0ae598e95dc9")
    [hit] = db.search("dont 9fceb02")
    assert marked(hit.turns[0].snippet).endswith("I [don't] like [9fceb02d0ae598e95dc9]")


def test_bad_requests_name_the_cause(db):
    with pytest.raises(threadd.InvalidInput, match="role is 'human'"):
        ids(db, "x", role="human")
    with pytest.raises(threadd.NotFound, match="nowhere"):
        ids(db, "x", thread_id="nowhere")


@pytest.mark.parametrize("query", ["", " ", "*", '"', "-", "((", "OR", "\0", "zq " * 100_000])
def test_a_query_without_a_match_finds_nothing(db, query):
    start(db, "a", "something")
    assert ids(db, query) == []


def test_namespaces_never_mix(daemon, db):
    start(db, "mine", "narwhal", title="narwhal")
    with daemon.connect(namespace="search-elsewhere") as other:
        start(other, "theirs", "narwhal", "tusk")
        assert ids(other, "narwhal") == ["theirs"]
    assert ids(db, "narwhal") == ["mine"]
    assert ids(db, "narwhal tusk") == []


def test_a_turn_is_found_through_the_last_of_many_forks(db):
    start(db, "0", "gannet")
    requests = []
    for number in range(1, 200):
        requests += [
            v1.CreateForkRequest(source_id=str(number - 1), id=str(number)),
            v1.AppendRequest(thread_id=str(number), turns=[turn("user", f"step{number}")]),
        ]
    db.batch(requests, atomic=True)
    assert seqs(db, "gannet step199") == {"199": [1, 200]}
    db.batch([v1.DeleteRequest(thread_id=str(number)) for number in range(150)], atomic=True)
    assert seqs(db, "gannet") == {"150": [1]}


def test_a_match_at_the_end_of_a_huge_turn(db):
    start(db, "log", turn("tool", result("1", "line of output\n" * 200_000 + "fatal: kestrel")))
    [hit] = db.search('"fatal: kestrel"')
    assert marked(hit.turns[0].snippet).endswith("line of output [fatal: kestrel]")


@pytest.mark.slow
def test_the_airline_conversations(db, shared_data):
    lines = (shared_data / "openai-chat/airline.jsonl").read_text().splitlines()
    for line in lines:
        db.create().append(*json.loads(line)["messages"])
    hits = list(db.search("mia_li_3668"))
    assert len(hits) == 4
    assert all("[mia_li_3668]" in marked(found.snippet) for hit in hits for found in hit.turns)


def test_the_chinese_conversations(db, shared_data):
    for record in json.loads((shared_data / "sharegpt/tool-calls-zh.json").read_text()):
        start(db, None, *(message["value"] for message in record["conversations"]))
    assert (len(ids(db, "发票")), len(ids(db, "密码"))) == (2, 4)
