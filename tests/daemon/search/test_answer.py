"""A second searcher finishes an answer, though it ranks a little differently."""

import pytest

from threadd import v1
from threadd.daemon.search.fleet.answer import Answer


async def hits(*pages, first_rank=1):
    rank = first_rank - 1
    for ids in pages:
        page = v1.SearchResponse()
        for id in ids:
            page.hits.add(thread=v1.Thread(id=id), rank=(rank := rank + 1), score=100 - rank)
        yield page


async def passages(**tokens):
    page = v1.RecallResponse()
    for id, estimate in tokens.items():
        page.passages.add(thread=v1.Thread(id=id), estimated_tokens=estimate)
    yield page


@pytest.mark.parametrize(
    ("second", "whole"),
    [
        (["ab", "cde"], "abcde"),
        (["cab", "ed"], "abced"),
        (["cdeab"], "abcde"),
        (["acdef"], "abcde"),
    ],
)
async def test_no_hit_is_repeated_or_left_out(second, whole):
    answer, sent = Answer(), []
    for pages in (["ab"], second):
        async for page in answer.rest_from(hits(*pages, first_rank=11)):
            sent += page.hits
    assert "".join(hit.thread.id for hit in sent) == whole
    assert [hit.rank for hit in sent] == [11, 12, 13, 14, 15]
    assert [hit.score for hit in sent] == sorted((hit.score for hit in sent), reverse=True)


async def test_max_tokens_holds_over_both():
    answer, sent = Answer(max_tokens=100), []
    for pages in (passages(a=60), passages(b=30, c=30, d=30)):
        async for page in answer.rest_from(pages):
            sent += page.passages
    assert [passage.thread.id for passage in sent] == ["a", "b"]
