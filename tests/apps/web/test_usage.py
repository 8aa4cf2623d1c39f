"""The usage page: its periods, bars, tables and costs."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.cli import Cli
from support.web import viewing

from threadd import Turn


@pytest.mark.slow
def test_estimates_are_marked_and_subagents_count_for_their_parent(daemon, db):
    def spend(thread, model, **cost):
        usage = {"output_tokens": 100_000, **cost}
        thread.append(Turn.new(role="assistant", model=model, usage=usage))

    def costs(viewer):
        page = viewer.get("usage", measure="cost").text
        rows = re.findall(r"<bdi>([^<]*)</bdi>.*<td>([^<]*)</td></tr>", page)
        return dict(rows), page

    parent = db.create("parent", title="Parent")
    spend(parent, "homemade")
    with viewing(daemon, db.namespace) as viewer:
        assert costs(viewer)[0] == {"homemade": "unknown", "Parent": "unknown"}
        spend(parent, "paid", output_cost=4)
        spend(db.create(title="Child", metadata={"parent_thread": "parent"}), "gpt-4o")
        rows, page = costs(viewer)
    assert rows == {"paid": "4.00", "gpt-4o": "~1.00", "homemade": "unknown", "Parent": "~5.00+?"}
    assert "~ marks an estimate" in page


def test_an_empty_store_then_its_usage_over_time(page, daemon, db):
    with viewing(daemon, db.namespace) as viewer:
        page.goto(viewer.link)
        page.keyboard.press("u")
        expect(page.locator("main")).to_contain_text("Nothing is recorded")

        thread = db.create(title="Spender")
        for day, model, tokens in [(1, "large", 300), (1, "small", 100), (9, "large", 200)]:
            usage = {"output_tokens": tokens, "input_tokens": 7, "output_cost": tokens / 100}
            when = datetime(2020, 5, day, 12)
            thread.append(Turn.new(role="assistant", model=model, usage=usage, created_at=when))
        thread.fork()
        page.reload()
        page.get_by_role("link", name="Output 600").click()
        days = ["1 May: 400", *(f"{day} May: 0" for day in range(2, 9)), "9 May: 200"]
        expect(page.locator(".column title")).to_have_text(days)
        heights = [bar.bounding_box()["height"] for bar in page.locator("rect[class^=col]").all()]
        assert [round(100 * height / heights[1]) for height in heights] == [300, 100, 200]
        large = page.locator("#models tbody tr").first.locator("> *")
        expect(large).to_have_text(["large", "514", "14", "500", "0", "0", "5.00"])

        lately = datetime.now() - timedelta(3)
        thread.append(Turn.new(role="assistant", usage={"output_tokens": 5}, created_at=lately))
        page.get_by_role("link", name="7 days").click()
        spender = ["Spender", "5", "0", "5", "0", "0", "unknown"]
        expect(page.locator("#busiest tbody tr > *")).to_have_text(spender)


def spend(thread, tokens, when):
    thread.append(Turn.new(role="assistant", usage={"output_tokens": tokens}, created_at=when))


def total(page):
    return page.locator("#models tfoot td").first


def test_each_period_is_counted_as_on_the_command_line(page, daemon, db):
    thread, minutes = db.create(), timedelta(minutes=10)
    for n, days in enumerate([7, 30, 365]):
        spend(thread, 10**n, datetime.now() - timedelta(days) + 12 * minutes)
        spend(thread, 10**n * 2, datetime.now() - timedelta(days) - 12 * minutes)
    with viewing(daemon, db.namespace) as viewer:
        page.goto(viewer.url("usage"))
        for label, since, tokens in [
            ("7 days", "7d", 1),
            ("30 days", "30d", 13),
            ("Year", "365d", 133),
        ]:
            days = Cli(daemon.home, db.namespace)("usage", "--json", "--since", since).objects
            assert sum(day["output_tokens"] for day in days) == tokens
            page.get_by_role("link", name=label).click()
            expect(total(page)).to_have_text(str(tokens))


def test_any_range_can_be_chosen_and_a_bar_leads_to_its_own_sum(page, daemon, db):
    thread = db.create()
    for tokens, when in [
        (1, datetime(2020, 5, 4, 12)),
        (20, datetime(2020, 5, 6, 0, 0)),
        (40, datetime(2020, 5, 6, 23, 59)),
        (300, datetime(2020, 5, 10, 23, 59)),
        (500, datetime(2020, 11, 1, 23, 59)),
    ]:
        spend(thread, tokens, when)
    with viewing(daemon, db.namespace) as viewer:
        page.goto(viewer.url("usage", days="7", measure="output_tokens"))
        page.get_by_label("From").fill("2020-05-05")
        page.get_by_label("Until").fill("2020-11-01")
        page.get_by_role("button", name="Show").click()
        expect(total(page)).to_have_text("860")
        # The first week began before the range did, so its bar lacks 4 May.
        for unit, bar in [
            ("week", "4 May 2020: 360"),
            ("day", "6 May: 60"),
            ("hour", "6 May, 23:00: 40"),
        ]:
            expect(page.locator("figcaption")).to_have_text(f"Output by {unit}")
            page.get_by_role("link", name=bar).click()
            expect(total(page)).to_have_text(bar.split()[-1])


def test_the_table_of_threads_is_whole(page, daemon, db):
    for n in range(1, 53):
        spend(db.create(title=f"Thread {n}"), n, None)
    with viewing(daemon, db.namespace) as viewer:
        page.goto(viewer.url("usage"))
        expect(page.locator("#busiest caption")).to_contain_text("52 threads")
        names = page.locator("#busiest tbody th")
        expect(names).to_have_text([f"Thread {n}" for n in range(52, 2, -1)])
        page.locator("[rel=next]").click()
        expect(names).to_have_text(["Thread 2", "Thread 1"])
        expect(total(page)).to_have_text(f"{sum(range(53)):,}")
