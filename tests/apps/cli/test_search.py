"""`search`."""

import pytest


@pytest.fixture
def threads(db):
    db.create("air", tags=["x"]).append(
        {"role": "user", "content": "Move my flight"},
        {"role": "assistant", "content": "filler " * 60 + "the flight to Oslo " + "filler " * 60},
    )
    db.create("both").append({"role": "user", "content": "A flight and a hotel"})
    db.create("named", title="Flight notes", summary="About --force")


@pytest.mark.parametrize(
    ("args", "ids"),
    [
        (["flight"], "air both named"),
        (["flight", "-hotel"], "air named"),
        (["-hotel", "flight"], "air named"),
        (["flight -hotel"], "air named"),
        (['"my flight"'], "air"),
        (["flight", "--role", "assistant"], "air"),
        (["flight", "--tag", "x"], "air"),
        (["flight", "--thread", "both"], "both"),
        (["--", "about", "--force"], "named"),
        (["zeppelin"], ""),
    ],
)
def test_queries(cli, threads, args, ids):
    hits = cli("search", "--json", *args).objects
    assert sorted(hit["thread"]["id"] for hit in hits) == ids.split()


def test_a_mistyped_option_is_not_searched_for(cli):
    assert "--limit" in cli("search", "flight", "--limt", "5", status=2).err


def test_a_pipe_gets_a_line_for_each_match(cli, threads):
    rows = cli("search", "flight").rows
    assert sorted(row[1:4] for row in rows) == [
        ["air", "1", "user"],
        ["air", "2", "assistant"],
        ["both", "1", "user"],
        ["named", "0", "title"],
    ]
    assert all("flight" in row[4].lower() for row in rows)
    assert "--limit 0" in cli("search", "flight", "--limit", 1).err


def test_a_terminal_keeps_the_match_in_view_and_marks_it(cli, threads):
    shown = cli.terminal("search", "oslo", columns=60)
    assert "\x1b[1;33mOslo\x1b[0m" in shown.out
    assert max(map(len, shown.plain.splitlines())) <= 60
