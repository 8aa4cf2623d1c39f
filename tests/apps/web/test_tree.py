"""In a browser: the tree of forks, and two of them side by side."""

import pytest
from playwright.sync_api import expect
from support.web import say

from threadd import v1


@pytest.mark.usefixtures("real_files")
def test_the_tree_draws_an_imported_family_and_compares_two_branches(page, viewer, viewed):
    fork = next(info for info in viewed.list(provider="openai") if info.lineage)
    family = viewed.thread(fork.id).tree().all()
    page.goto(viewer.url("thread", id=fork.id))
    page.keyboard.press("b")
    expect(page.locator(".tree li")).to_have_count(3)
    expect(page.locator(".drawing .branch")).to_have_count(3)
    expect(page.locator(".tree [aria-current]")).to_contain_text(fork.id)
    expect(page.locator(".joint + text")).to_have_text([str(r.lineage.at) for r in family[1:]])

    page.get_by_role("button", name="Compare A and B").click()
    expect(page.locator(".shared .tally")).to_contain_text(f"{fork.lineage.at} shared turn")
    sides = page.locator(".side")
    for n, id in enumerate([fork.id, fork.lineage.source_id]):
        own = viewed.thread(id).turns(start=fork.lineage.at + 1)
        seqs = [str(turn.seq) for turn in own if turn.role != "event"]
        expect(sides.nth(n).locator(".seq")).to_have_text(seqs)
    left, right = (sides.nth(n).bounding_box() for n in (0, 1))
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]


def test_a_deleted_thread_stays_in_the_tree(page, viewer, viewed):
    root = say(viewed.create(), "Plan a trip", "Where to?")
    fork = say(root.fork(), "To Oslo")
    root.delete()
    page.goto(viewer.url("tree", id=fork.id))
    expect(page.locator(".tree .title")).to_have_text(["Deleted", "To Oslo"])


@pytest.mark.parametrize("truncated", ["fork", "source"])
def test_a_truncation_moves_the_parting_point(page, viewer, viewed, truncated):
    source = say(viewed.create(), *"abcdef")
    fork = say(source.fork(at=5), "own")
    shortened = fork if truncated == "fork" else source
    shortened.truncate(keep=2)
    say(shortened, *"vwxyz")
    page.goto(viewer.url("tree", id=fork.id))
    expect(page.locator(".joint + text")).to_have_text(["2"])
    expect(page.locator(".tree [aria-current]")).to_contain_text("forked at 5, shares 2")
    expect(page.locator(".tree .title").last).to_have_text("v" if truncated == "fork" else "c")
    page.get_by_role("button", name="Compare A and B").click()
    expect(page.locator(".shared .tally")).to_contain_text("2 shared turns")


def test_threads_on_different_pages_can_be_compared(page, viewer, viewed):
    say(viewed.create("fan"), "Begin")
    viewed.batch(v1.CreateForkRequest(source_id="fan", id=f"fan-{n}") for n in range(104))
    page.goto(viewer.url("tree", id="fan-103"))
    expect(page.locator(".pager")).to_contain_text("Page 2 of 2")
    expect(page.get_by_label("B: fan", exact=True)).to_be_checked()
    page.get_by_label("A: fan-101").check()
    page.get_by_role("link", name="Previous").click()
    expect(page.locator(".elsewhere")).to_contain_text("fan-101")
    page.get_by_label("B: fan-7", exact=True).check()
    page.get_by_role("button", name="Compare A and B").click()
    expect(page).to_have_url(viewer.url("compare", left="fan-101", right="fan-7"))
