"""The usage page's costs."""

import re

import pytest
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
        assert costs(viewer)[0] == {"homemade": "unknown"}
        spend(parent, "paid", output_cost=4)
        spend(db.create(title="Child", metadata={"parent_thread": "parent"}), "gpt-4o")
        rows, page = costs(viewer)
    assert rows == {"paid": "4.00", "gpt-4o": "~1.00", "homemade": "unknown", "Parent": "~5.00+?"}
    assert "~ marks an estimate" in page
