"""Anthropic's citations, which name their source by its place among those of the request."""

from collections.abc import Iterable, Iterator
from typing import Any

from threadd.formats.messages.fields import Json
from threadd.formats.messages.request.model import Fix, Repairs

# For each kind of source, the keys under which a citation has its index and its title.
_KEYS = {
    "document": ("document_index", "document_title"),
    "search_result": ("search_result_index", "title"),
}


def drop_stale(blocks: Iterable[tuple[int, Json]], repairs: Repairs) -> None:
    """Remove each citation whose index leads to no source, or plainly to another one."""
    sources: dict[str, list[Json]] = {kind: [] for kind in _KEYS}
    for seq, block in blocks:
        if block["type"] != "text":
            for source in _sources_in(block):
                sources[source["type"]].append(source)
        elif isinstance(cited := block.get("citations"), list):
            kept = [citation for citation in cited if _is_sound(citation, sources)]
            if len(kept) < len(cited):
                block["citations"] = kept or None
                detail = "a citation was left out, since its source is not where it was"
                repairs.add(seq, Fix.STALE_CITATION, detail)


def _sources_in(value: Any) -> Iterator[Json]:
    """A tool's result may hold sources too, such as a page that the server fetched."""
    if isinstance(value, list):
        for item in value:
            yield from _sources_in(item)
    elif isinstance(value, dict):
        if value.get("type") in tuple(_KEYS):
            yield value
        else:
            yield from _sources_in(value.get("content"))


def _is_sound(citation: Json, sources: dict[str, list[Json]]) -> bool:
    for kind, (index_key, title_key) in _KEYS.items():
        if isinstance(index := citation.get(index_key), int):
            if not 0 <= index < len(sources[kind]):
                return False
            source = sources[kind][index]
            has_title = citation.get(title_key) in (None, source.get("title"))
            return has_title and _may_hold(source.get("source"), citation)
    return True


def _may_hold(source: Any, citation: Json) -> bool:
    if isinstance(source, dict) and source.get("type") == "text":
        return str(citation.get("cited_text")).strip() in str(source.get("data"))
    return True
