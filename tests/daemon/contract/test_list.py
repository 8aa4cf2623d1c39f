from datetime import UTC, datetime

import pytest
from support.clients import refused, said

from threadd import v1


def day(number):
    return datetime(2025, 1, number, tzinfo=UTC)


@pytest.fixture
def three(db):
    rows = [
        ("ant", 1, 9, ["Où est la gare?"], {"cwd": "/work/a", "provider": "openai", "app": "x"}),
        ("bee", 2, 7, ["b"] * 3, {"cwd": "/home/b", "tags": ["t", "u"], "summary": "About WORK"}),
        ("cat", 3, 8, ["c"] * 2, {"tags": ["t"], "metadata": {"runner_id": "r"}, "user": "mia"}),
    ]
    for id, created, updated, messages, fields in rows:
        chat = db.create(id, created_at=day(created), archived=id == "bee", **fields)
        chat.append(*map(said, messages), updated_at=day(updated))
    return db


def ids(listing):
    return " ".join(info.id for info in listing)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, "ant cat bee"),
        ({"ascending": True}, "bee cat ant"),
        ({"sort": "created"}, "cat bee ant"),
        ({"sort": "created", "ascending": True}, "ant bee cat"),
        ({"sort": "message_count"}, "bee cat ant"),
        ({"sort": "message_count", "ascending": True, "tags": ["t"]}, "cat bee"),
        ({"limit": 1, "offset": 1}, "cat"),
        ({"offset": 3}, ""),
        ({"created_after": day(2)}, "cat bee"),
        ({"created_before": day(2), "sort": "created"}, "ant"),
        ({"updated_after": day(8), "updated_before": day(9)}, "cat"),
        ({"provider": "openai"}, "ant"),
        ({"provider": ""}, "cat bee"),
        ({"cwd": "/work"}, ""),
        ({"cwd": "/work/a", "app": "x"}, "ant"),
        ({"user": "mia"}, "cat"),
        ({"tags": ["t", "u"]}, "bee"),
        ({"metadata": {"runner_id": "r"}}, "cat"),
        ({"metadata": {"runner_id": ""}}, ""),
        ({"archived": False}, "ant cat"),
        ({"contains": "OÙ"}, "ant"),
        ({"contains": "ca"}, "cat"),
        ({"contains": "work"}, "ant bee"),
        ({"contains": "gare", "cwd_contains": "home"}, "ant bee"),
        ({"contains": "gare", "cwd_contains": "home", "contains_both": True}, ""),
        ({"contains": "work", "cwd_contains": "HOME", "contains_both": True}, "bee"),
        ({"contains": "work", "contains_both": True}, "ant bee"),
        ({"contains": "%"}, ""),
    ],
)
def test_filters_and_orders(three, asked, expected):
    assert ids(three.list(**asked)) == expected


def test_the_total_ignores_the_limit_and_the_directories_ignore_the_filter(three):
    page = three.list(tags=["t"], limit=1, with_total=True, with_cwds=True)
    assert (ids(page), page.total, page.cwds) == ("cat", 2, ["/home/b", "/work/a"])


def facets(db, **asked):
    found = db.stream(v1.ListRequest(with_facets=True, **asked)).all()[0].facets
    return {facet.field: (list(facet.values), facet.incomplete) for facet in found}


def test_facets_ignore_the_filter_and_follow_updates(three):
    assert facets(three, filter={"user": "mia"}) == {
        "provider": (["openai"], False),
        "app": (["x"], False),
        "user": (["mia"], False),
        "tags": (["t", "u"], False),
    }
    three.thread("bee").delete()
    assert facets(three)["tags"] == (["t"], False)


def test_a_facet_is_cut_at_200_values(db):
    for group in "ab":
        db.create(tags=[f"{group}{n}" for n in range(100)])
    values, incomplete = facets(db)["tags"]
    assert (len(values), incomplete) == (200, False)
    db.create(tags=["one more"])
    values, incomplete = facets(db)["tags"]
    assert (len(values), incomplete) == (200, True)


def test_filters_follow_updates(three):
    three.thread("bee").update(cwd="/work/a", remove_tags=["t"])
    assert (ids(three.list(cwd="/work/a")), ids(three.list(tags=["t"]))) == ("bee ant", "cat")
    assert three.list(with_cwds=True).cwds == ["/work/a"]


def test_a_token_resumes_its_own_query_only(three):
    page = three.list(limit=2)
    page.all()
    assert ids(three.list(resume_token=page.resume_token)) == "bee"
    with refused("INVALID_INPUT", "resume_token"):
        three.list(resume_token=page.resume_token, sort="created")
    with refused("INVALID_INPUT", "resume_token"):
        three.list(resume_token="nonsense")


def test_a_long_list_with_equal_times_gives_each_thread_once(db):
    fields = v1.ThreadFields(tags=["all"])
    made = [v1.CreateRequest(id=str(n), created_at=day(1), fields=fields) for n in range(600)]
    db.batch(made, atomic=True)
    newest_first = [request.id for request in reversed(made)]
    for asked in ({}, {"tags": ["all"]}, {"tags": ["all"], "sort": "created"}):
        assert [info.id for info in db.list(**asked)] == newest_first
    assert ids(db.list(offset=598)) == "1 0"


def test_a_filter_larger_than_any_thread_is_refused(db):
    with refused("LIMIT_EXCEEDED", "max_fields_bytes"):
        db.list(contains="é" * 2**20)
