"""What finds what, asked of a real index."""

import itertools
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from threadd import v1
from threadd.common.search import words
from threadd.common.search.query import parse
from threadd.daemon.search.text import content, matching
from threadd.daemon.search.text.index import Document, Index, Owner
from threadd.daemon.search.text.translation import Tier, TierQuery, tiers


@pytest.fixture(scope="module")
def finds():
    index = Index(None, "store")
    namespaces = map(str, itertools.count())

    @cache
    def namespace_with(text):
        namespace = next(namespaces)
        index.add([Document(Owner(bytes(16), namespace, 0), 1, "user", text, 1.0)])
        index.commit(b"")
        return namespace

    def finds(query, text):
        namespace, parsed = namespace_with(text), parse(query)
        questions = (TierQuery(namespace, "", parsed, t) for t in tiers(parsed))
        return any(
            matching.best_owners(index, question, 1, [], None)
            for question in questions
            if question.tier is not Tier.SPREAD
        )

    return finds


@pytest.mark.parametrize(
    ("text", "found_by", "not_found_by"),
    [
        ("She booked two flights", ["BOOKING", "flight", "fli*", "boo* fl*"], ['"flight"', "fly"]),
        ("running late", ["runni*", '"running late"', '"running l*"'], ['"late running"']),
        ("ZÜRICH Straße Tromsø Łódź", ["zurich", "strasse", "tromso", "lodz", "zür*"], ["zur"]),
        ("cafe\u0301 ﬁle ＡＢＣ ΟΔΌΣ Ёлка", ["café", "file", "abc", "οδος", "елка"], ["caf"]),
        ("MAX_RAMP_RATE = 3", ["MAX_RAMP_RATE", "ramp", "ramp_rate", "maxRampRate"], ["max_rate"]),
        ("getRampTable()", ["getramptable", "table", "rampTable", "ramp_table", "getr*"], ["amp"]),
        ("see src/ramp_table.py", ["src/ramp_table.py", "ramp_table", "table.py"], ["src/table"]),
        ("parseHTTPReply of URLs", ["http", "reply", "urls"], ["ls"]),
        ("use GitHub Actions", ['"github actions"', "Github"], ['"actions git"']),
        ("use github", ["GitHub"], ["hub"]),
        ("in C++ and F#", ["c++", "f#", "c++*", "c*"], ["c#", "c"]),
        (
            "请开发票给我用API接口",
            ["发票", "票", "api", "用API接口", "给我 发票"],
            ["票发", "发给"],
        ),
        ("明天开会。议题未定", ["开会", "开会。议题"], ["会议"]),
        ("パスワードを忘れた", ["パスワード", "ﾊﾟｽﾜｰﾄﾞ", "忘れ"], ["バスワード"]),
        ("비밀번호를 잊었어요", ["비밀번호", "\u1107\u1175\u1106\u1175\u11af"], ["비미"]),
        ("ลืมรหัสผ่านแล้ว", ["รหัสผ่าน"], ["รหัสลืม"]),
        ("मेरी किताब", ["किताब"], ["कताब"]),
        ("I don’t know", ["dont", "don't", '"dont know"', "DONT"], ["cant", "done"]),
        ("i dont know", ["don't", '"don\'t know"'], ["don"]),
        ("we'll see, I'd say", ["we'll"], ["well", "id"]),
        (
            "in 9fceb02d0ae598e95dc970b74767f19372d61af8, 1234567ab and 76543210",
            ["9fceb02", "9FCEB02D0A", "1234567"],
            ["9fceb0", '"9fceb02"', "9fceb03", "7654321"],
        ),
        ("ship it 🚀", ["🚀"], ["🐛"]),
        (
            "tea with milk",
            ["tea OR coffee", "tea -sugar"],
            ["tea coffee", "tea -milk", "-milk", ""],
        ),
        ("run rm -rf build", ["rm -rf build", "-rf"], ["build -rf", "rm -rf dist"]),
        ("sha " + "ab12" * 40, ["ab12" * 40, "ab12ab*"], ["ab12" * 39]),
    ],
)
def test_words(finds, text, found_by, not_found_by):
    assert [query for query in found_by + not_found_by if finds(query, text)] == found_by


def test_a_prefix_with_very_many_completions(finds):
    text = " ".join(f"k{number}" for number in range(17_000))
    assert finds("k1699*", text)
    assert finds("k*", text)
    assert finds('"k7 k*"', text)


FRAGMENTS = [
    "OR",
    " ",
    " ",
    " -",
    "--",
    '"',
    "*",
    "rampTable",
    "c++",
    "é",
    "发",
    "。",
    "\n",
    "_",
    "x",
]


@pytest.mark.slow
@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=20).map("".join)
)
@example("File \"/app/main.py\", line 3, in <module>\nKeyError: 'a:b' [Errno -2] (x^2)~")
@example("cc: error: unrecognized option -Wfoo; did you mean -Wformat?")
@example("error[E0308]: expected `*const u8`, found `&str` --> src/main.rs:4:5")
@example('expected -"x" here')
def test_pasted_text_finds_itself(finds, pasted):
    assert finds(f"oops {pasted}", f"Before that, oops {pasted} and after")


def test_what_is_searched_of_a_turn():
    turn = v1.Turn(
        role="assistant",
        parts=[
            v1.Part(reasoning=v1.Reasoning(text="private")),
            v1.Part(text=r"C:\new"),
            v1.Part(tool_call=v1.ToolCall(name="write", arguments=r'{"a":"x\ny \u53d1\ud800"}')),
            v1.Part(tool_result=v1.ToolResult(text="\x1b[31m[log]\x1b[0m C:\\temp")),
            v1.Part(tool_result=v1.ToolResult(structured='{"ok":1}')),
        ],
    )
    text, _ = content.searchable(turn)
    assert text == 'C:\\new\nwrite {"a":"x\ny 发\ufffd"}\n[log] C:\\temp\n{"ok":1}'


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"aAcC0_#+ \n", "x" * 32]), max_size=12).map("".join))
def test_ascii_is_indexed_as_other_text_is(text):
    # The dash is no word, but takes the text off the path for ASCII.
    assert sorted(words.indexed(text).split()) == sorted(words.indexed(text + " —").split())


@pytest.mark.parametrize(("count", "given"), [(2, 2), (3, 5), (4, 5), (5, 5), (7, 7)])
def test_the_best_owners_do_not_end_amid_a_tie(monkeypatch, count, given):
    monkeypatch.setattr("threadd.daemon.search.text.index._TIE_BREAK", 0)
    index, weights = Index(None, "store"), [3.0, 2.5, 2.5, 2.5, 2.0, 1.5, 1.5]
    owners = [Owner(bytes([number] * 16), "ns", number) for number in range(len(weights))]
    index.add(
        Document(owner, 1, "user", "ferry", weight)
        for owner, weight in zip(owners, weights, strict=True)
    )
    index.commit(b"")
    query = TierQuery("ns", "", parse("ferry"), Tier.TOGETHER)
    best = matching.best_owners(index, query, count, [], None)
    assert sorted(match.owner for match in best) == [owner.id for owner in owners[:given]]
