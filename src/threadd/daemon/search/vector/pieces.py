"""Cuts a document into the pieces that are embedded."""

from collections.abc import Iterator

from threadd.common.search.highlight import edge
from threadd.daemon.search.text import content
from threadd.daemon.search.text.index import Document

# This is about 200 tokens, in any script. Small models were trained on no more.
_PIECE_BYTES = 800
_AUTHOR_CHARACTERS = 40
# Embedding is slow, so a pasted log gets a few pieces, and a tool's output only its first.
_PIECES_OF_PROSE = 16


def of(document: Document) -> Iterator[tuple[int, str]]:
    """Each piece's offset in the document's text, and what is embedded for it."""
    text, start = document.text, 0
    speaker = f"{document.author[:_AUTHOR_CHARACTERS]}: " if document.author else ""
    for _ in range(_PIECES_OF_PROSE if content.is_prose(document.weight) else 1):
        fitting = text[start : start + _PIECE_BYTES].encode()[:_PIECE_BYTES].decode(errors="ignore")
        end = edge(text, start + len(fitting))
        if piece := text[start:end].strip():
            yield start, speaker + piece
        if end == len(text):
            return
        start = end
