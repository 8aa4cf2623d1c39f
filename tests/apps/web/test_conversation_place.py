"""In a browser: the page stays where the reader put it."""

import re

import pytest
from playwright.sync_api import expect
from support.reading import (
    LONG_SESSION,
    call,
    load_all,
    numbered,
    outwait_address,
    picture,
    result,
    settle,
    shown,
    turn,
)
from support.web import say

from threadd import Turn, v1


def top(element):
    return pytest.approx(element.bounding_box()["y"], abs=1)


def album(db, pictures=12):
    thread = say(db.create(), "First", "Second")
    thread.append(*[Turn.new(role="user", parts=[v1.Part(image=picture())])] * pictures)
    return thread


@pytest.mark.parametrize("link", [{"at": 2}, {"from": 1}], ids=["turn", "start"])
@pytest.mark.parametrize("pictures", [0, 3])
def test_a_link_stays_at_its_turn_as_pictures_and_turns_come(page, viewer, viewed, link, pictures):
    thread = album(viewed, pictures)
    page.goto(viewer.url("thread", id=thread.id, **link))
    settle(page)
    numbered(thread, 30)
    expect(turn(page, 2 + pictures + 30)).to_be_attached()
    settle(page)
    expect(turn(page, 2)).to_be_in_viewport()
    assert page.url == viewer.url("thread", id=thread.id, **link)


def test_a_link_to_the_last_turn_stays_still_as_turns_come(page, viewer, viewed):
    thread = numbered(viewed.create(), 30)
    page.goto(viewer.url("thread", id=thread.id, at=30))
    settle(page)
    before = top(turn(page, 30))
    numbered(thread, 10)
    expect(turn(page, 40)).to_be_attached()
    settle(page)
    assert turn(page, 30).bounding_box()["y"] == before


def test_pictures_that_load_above_the_reader_move_nothing(page, viewer, viewed):
    thread, held = numbered(album(viewed), 30), []
    page.route("**/media?*", lambda route: held.append(route))
    page.goto(viewer.url("thread", id=thread.id, at=16), wait_until="domcontentloaded")
    expect(turn(page, 16)).to_be_in_viewport()
    page.evaluate("scrollBy(0, 70)")
    expect(page).to_have_url(re.compile("at=16|from=1[67]"))
    before = top(turn(page, 17))
    page.unroute("**/media?*")
    expect(turn(page, 14).locator("img")).to_have_js_property("naturalWidth", 300)
    settle(page)
    assert turn(page, 17).bounding_box()["y"] == before


@pytest.mark.parametrize("link", [{"from": 40}, {}], ids=["middle", "end"])
def test_the_controls_that_stay_on_the_screen_take_the_focus_without_scrolling(
    page, viewer, viewed, link
):
    thread = numbered(viewed.create(), 80)
    for n in range(30):
        thread.put_artifact(b"%d" % n, name=f"{n}.txt")
    page.goto(viewer.url("thread", id=thread.id, **link))
    settle(page)
    before = page.evaluate("scrollY")
    page.keyboard.press("f")
    page.keyboard.type("quince")
    controls = page.locator(":is(.top, #side) :is(a, button):visible, #to-end:visible").all()
    for control in controls:
        control.focus()
        assert page.evaluate("scrollY") == before, control.inner_text()
    assert len(controls) > 30


def test_a_link_to_a_missing_turn_says_so_until_it_comes(page, viewer, viewed):
    thread = say(viewed.create(), "One", "Two")
    page.goto(viewer.url("thread", id=thread.id, at=3))
    missing = page.get_by_text("There is no turn 3. The thread has 2.")
    expect(missing).to_be_in_viewport()
    say(thread, "Three")
    expect(page.locator(".target")).to_contain_text("Three")
    expect(missing).to_be_hidden()


def test_a_tool_result_has_a_link_that_opens_it(page, viewer, viewed):
    thread = numbered(viewed.create(), 30)
    thread.append(
        Turn.new(role="assistant", parts=[call("a")]),
        Turn.new(role="tool", parts=[result("a", "High tide")]),
    )
    page.goto(viewer.url("thread", id=numbered(thread, 30).id))
    page.locator(".call summary").click()
    page.get_by_role("link", name="Result, turn 32").click()
    expect(page).to_have_url(viewer.url("thread", id=thread.id, at=32))
    page.reload()
    expect(page.get_by_text("High tide")).to_be_in_viewport()


@pytest.mark.usefixtures("real_files")
def test_scrolling_up_reaches_the_start_of_a_real_session(page, viewer):
    page.goto(viewer.url("thread", id=LONG_SESSION))
    page.wait_for_function("() => (scrollTo(0, 0), document.querySelector('.earlier').hidden)")
    assert shown(page)[0] < 10


def test_scrolling_passes_any_number_of_hidden_events(page, viewer, viewed):
    thread = say(viewed.create(), "First")
    thread.append(*[Turn.new(b"{}", format="log", role="event")] * 4500)
    page.goto(viewer.url("thread", id=say(thread, "Last").id))
    expect(page.locator(".turn")).to_contain_text(["First", "Last"])


@pytest.mark.usefixtures("real_files")
def test_reloading_or_changing_the_view_keeps_the_place(page, viewer):
    page.goto(viewer.url("thread", id=LONG_SESSION, **{"from": 1200}))
    settle(page)
    page.evaluate("scrollBy(0, -333)")
    expect(page).not_to_have_url(re.compile("from=1200"))
    address, first = page.url, turn(page, page.url.rpartition("=")[2])
    before = top(first)
    for _ in range(3):
        page.reload()
        settle(page)
        assert (first.bounding_box()["y"], page.url) == (before, address)
    hidden = len(shown(page))
    page.keyboard.press("e")
    page.wait_for_function("() => document.querySelector('.turn.quiet + .quiet + .quiet')")
    settle(page)
    assert (first.bounding_box()["y"], len(shown(page)) != hidden) == (before, True)


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_the_plain_view_keeps_the_place_within_a_long_message(page, viewer, viewed, role):
    thread, lines = numbered(viewed.create(), 20), "Another paragraph.\n\n" * 120
    thread.append(Turn.new(role=role, text=f"{lines}Quince\n\n{lines}"))
    page.goto(viewer.url("thread", id=numbered(thread, 20).id, at=21, q="quince"))
    for _ in ("plain", "formatted"):
        with page.expect_request_finished(lambda request: "/turns?" in request.url):
            page.keyboard.press("p")
        outwait_address(page)
        expect(page.locator("mark")).to_be_in_viewport()
        page.reload()
        expect(page.locator("mark")).to_be_in_viewport()


def test_unfold_all_holds_for_what_comes_later(page, viewer, viewed):
    thread = viewed.create()
    thread.append(*(Turn.new(role="assistant", parts=[call(str(n))]) for n in range(250)))
    page.goto(viewer.url("thread", id=thread.id))
    page.keyboard.press("o")
    expect(turn(page, 250)).to_be_in_viewport()
    thread.append(Turn.new(role="assistant", parts=[call("late")]))
    expect(turn(page, 251)).to_be_in_viewport()
    load_all(page, "earlier")
    expect(page.locator("main details[open]")).to_have_count(251)
    page.keyboard.press("o")
    expect(page.locator("main details[open]")).to_have_count(0)
