"""In a browser: a query's words are marked in a conversation, and Find steps through them."""

import pytest
from playwright.sync_api import expect
from support.reading import call, numbered, outwait_address, result, settle, turn
from support.web import say

from threadd import Turn

FILLER = "Nothing to see here. " * 40


@pytest.mark.parametrize(
    ("query", "marked"),
    [
        ({"q": "cat"}, ["Cats", "cat", "Cat"]),
        ({"mark": "cat"}, ["cat", "Cat"]),
        ({"q": "zurich booked -hotel"}, ["ZÜRICH", "booking"]),
        ({"q": '"the cat" 发票 educ*'}, ["education", "the ", "cat", "发票"]),
        ({"q": "amp lt"}, []),
    ],
)
def test_all_of_a_querys_words_are_marked_as_the_index_matches_them(
    page, viewer, viewed, query, marked
):
    text = f"Cats need education & <ZÜRICH>. {FILLER} For the **cat**, `myCat` booking 请开发票"
    thread = say(viewed.create(), "A hotel", text)
    page.goto(viewer.url("thread", id=thread.id, at=2, **query))
    assert page.locator("main mark").all_text_contents() == marked
    expect(turn(page, 2)).to_contain_text("education & <ZÜRICH>")


def bury_quince(thread):
    """Append 302 turns. The last has the word so deep that it is cut off, unless singled out."""
    id = f"after-{thread.info().turn_count}"
    numbered(thread, 300).append(
        Turn.new(role="assistant", parts=[call(id)]),
        Turn.new(role="tool", parts=[result(id, "filler\n" * 5000 + "quince\n" + "more\n" * 99)]),
    )
    return thread


def test_a_hit_deep_in_a_long_result_is_brought_into_view(page, viewer, viewed):
    thread = numbered(bury_quince(viewed.create()), 30)
    page.goto(viewer.url("thread", id=thread.id, at=302, q="quinces"))
    expect(page.locator("mark")).to_be_in_viewport()

    page.goto(viewer.url("thread", id=thread.id))
    page.keyboard.press("f")
    page.keyboard.type("quince\n")
    expect(page.locator("mark")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("meanwhile", "seq"),
    [
        (lambda page: page.evaluate("scrollBy(0, 70)"), 302),
        (lambda page: page.keyboard.press("n"), 604),
        (lambda page: page.keyboard.press("p"), 302),
    ],
    ids=["scroll", "next", "plain"],
)
def test_a_hit_is_reached_whatever_the_reader_does_while_it_loads(
    page, viewer, viewed, meanwhile, seq
):
    thread, held = bury_quince(bury_quince(viewed.create())), []
    page.goto(viewer.url("thread", id=thread.id, q="quince", **{"from": 50}))
    expect(page.locator("#find output")).to_have_text("2 turns")
    settle(page)
    page.route("**/turns?*", lambda route: held.append(route))
    with page.expect_request("**/turns?*at=302*"):
        page.keyboard.press("n")
    meanwhile(page)
    outwait_address(page)
    page.unroute("**/turns?*")
    expect(page.locator(f"[data-seq='{seq}'] mark")).to_be_in_viewport()
    outwait_address(page)
    expect(page.locator("mark")).to_be_in_viewport()
    assert f"at={seq}" in page.url


@pytest.mark.parametrize(
    ("keys", "seq", "tally"),
    [(["Enter", "Enter"], 402, "3 of 3 turns"), (["Escape", "G"], 600, "3 turns")],
    ids=["next", "end"],
)
def test_keys_pressed_during_a_search_take_effect_in_order(page, viewer, viewed, keys, seq, tally):
    thread, held = say(viewed.create(), *["Pears", "Plums", *["Pears"] * 198] * 3), []
    page.goto(viewer.url("thread", id=thread.id, **{"from": 1}))
    page.route("**/matches?*", lambda route: held.append(route))
    page.keyboard.press("f")
    with page.expect_request("**/matches?*"):
        page.keyboard.type("plum\n")
    for key in keys:
        page.keyboard.press(key)
    page.unroute("**/matches?*")
    expect(page.locator("#find output")).to_have_text(tally)
    expect(turn(page, seq)).to_be_in_viewport()
    assert "at=2" not in page.url


def test_find_counts_every_match_and_steps_through_them_in_order(page, viewer, viewed):
    thread = say(viewed.create(), *["Plums", "Pears"] * 293)
    page.goto(viewer.url("thread", id=thread.id, **{"from": 1}))
    tally = page.locator("#find output")

    def expect_at(seq, counted):
        expect(tally).to_have_text(counted)
        expect(turn(page, seq).locator("mark")).to_be_in_viewport()
        expect(page.locator(".target")).to_have_attribute("data-seq", str(seq))

    page.keyboard.press("f")
    page.keyboard.type("plum\n")
    expect_at(1, "1 of 293 turns")
    page.keyboard.press("Enter")
    expect_at(3, "2 of 293 turns")
    for key in ("Shift+Enter", "Escape", "N"):
        page.keyboard.press(key)
    expect_at(585, "293 of 293 turns")
    page.reload()
    expect_at(585, "293 of 293 turns")
    say(thread, "More plums")
    expect_at(585, "293 of 294 turns")
    page.keyboard.press("n")
    expect_at(587, "294 of 294 turns")

    page.get_by_role("searchbox").fill("quince")
    page.keyboard.press("Enter")
    expect(tally).to_have_text("No matches")
    expect(page.locator("mark")).to_have_count(0)


def test_find_says_when_there_are_more_matches_than_search_gives(page, viewer, viewed):
    thread = numbered(viewed.create(), 1001)
    page.goto(viewer.url("thread", id=thread.id, q="line"))
    expect(page.locator("#find output")).to_have_text("the best 1,000 turns")
