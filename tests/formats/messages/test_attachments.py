import pytest
from support.conversations import PNG, PNG_URL
from support.requests import as_messages, outline, write
from support.turns import call, file, image, result, turn
from support.vendors import FORMATS

from threadd import v1
from threadd.formats.messages import to_turn

pytestmark = pytest.mark.parametrize("format", FORMATS)
PDF = b"%PDF-1.7"


def sent_media(format, request):
    parts = [part for item in as_messages(format, request) for part in to_turn(format, item).parts]
    found = [media for part in parts for media in (part.image, part.file, *part.tool_result.media)]
    return [(media.inline or media.url, media.media_type) for media in found if media.ByteSize()]


@pytest.mark.parametrize(
    ("part", "sent"),
    [
        (image(artifact_id="chart"), (PNG, "image/png")),
        (image(inline=PNG, media_type="image/jpeg"), (PNG, "image/png")),
        (image(url=PNG_URL), (PNG, "image/png")),
        (file(inline=PNG), (PNG, "image/png")),
        (file(inline=PDF), (PDF, "application/pdf")),
    ],
)
def test_media_are_inlined_with_the_type_of_their_bytes(format, part, sent):
    request, repairs = write(format, turn("user", part), artifacts={"chart": v1.Media(inline=PNG)})
    assert sent_media(format, request) == [sent]
    assert repairs == []


def test_an_address_is_passed_on(format):
    request, repairs = write(format, turn("user", image(url="https://example.com/chart")))
    is_typed = format == "gemini"
    assert sent_media(format, request) == [("https://example.com/chart", "image/jpeg" * is_typed)]
    assert repairs == [(1, "media_type")] * is_typed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_is_sent_as_text(format, encoding):
    request, _ = write(format, turn("user", file(inline="på,1".encode(encoding), name="a.csv")))
    assert outline(format, request) == [("user", "[File: a.csv]\npå,1")]


@pytest.mark.parametrize(
    ("part", "kind"),
    [
        (image(artifact_id="gone", name="x"), "missing_artifact"),
        (file(inline=b"PK\0\xff", media_type="application/zip", name="x"), "unsupported_media"),
        (image(url="file-service://abc", name="x"), "unsupported_media"),
        (image(name="x"), "unsupported_media"),
    ],
)
def test_what_cannot_be_sent_is_named(format, part, kind):
    request, repairs = write(format, turn("user", part))
    assert outline(format, request) == [("user", "[Attachment not shown: x]")]
    assert repairs == [(1, kind)]


def test_a_results_image_reaches_the_model(format):
    request, repairs = write(
        format,
        turn("user", "go"),
        turn("assistant", call("a"), call("b")),
        turn("tool", result("a", media=[v1.Media(inline=PNG)])),
        turn("tool", result("b")),
        turn("user", "and?"),
    )
    assert sent_media(format, request) == [(PNG, "image/png")]
    assert repairs == ([(3, "moved_media")] if format in ("openai-chat", "gemini") else [])


def test_only_gemini_takes_an_image_from_the_assistant(format):
    request, _ = write(format, turn("user", "draw"), turn("assistant", image(inline=PNG)))
    assert bool(sent_media(format, request)) == (format == "gemini")
