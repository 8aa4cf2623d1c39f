import random

import pytest

from threadd.common.sorting import in_order


@pytest.mark.parametrize("count", [0, 1, 8192, 50_000])
def test_it_sorts_and_pauses_more_often_for_more(count):
    texts, pauses = [str(random.randrange(1000)) for _ in range(count)], []
    assert list(in_order(texts, lambda: pauses.append(None))) == sorted(texts)
    assert len(pauses) >= 2 * (count // 8192)
