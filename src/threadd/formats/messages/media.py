"""Images and files as messages carry them: base64, and `data:` URLs."""

import base64
from collections.abc import Iterator

from threadd import v1

_URL_SAFE = str.maketrans("-_", "+/", "\r\n")


def media_in(turn: v1.Turn) -> Iterator[v1.Media]:
    for part in turn.parts:
        kind = part.WhichOneof("kind")
        if kind in ("image", "file"):
            yield getattr(part, kind)
        elif kind == "tool_result":
            yield from part.tool_result.media


def from_base64(text: str, media_type: str, name: str = "") -> v1.Media | None:
    """Decode either base64 alphabet (Google's SDK writes the URL-safe one). None if invalid."""
    text = text.translate(_URL_SAFE).rstrip("=")
    try:
        inline = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return None
    return v1.Media(inline=inline, media_type=media_type, name=name) if inline else None


def from_url(url: str, media_type: str = "", name: str = "") -> v1.Media | None:
    """None if the URL is empty, or a `data:` URL that is not base64."""
    if not url.startswith("data:"):
        return v1.Media(url=url, media_type=media_type, name=name) if url else None
    header, _, text = url.removeprefix("data:").partition(",")
    if not header.endswith(";base64"):
        return None
    return from_base64(text, header.partition(";")[0], name)


def from_file_data(text: str, name: str) -> v1.Media | None:
    """OpenAI's `file_data`, which is a `data:` URL or bare base64."""
    return from_url(text, name=name) if text.startswith("data:") else from_base64(text, "", name)
