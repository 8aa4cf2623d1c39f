"""Images and files are brought within each provider's limits, and weighed by what they hold."""

import base64
import io
import random
from functools import cache

import pytest
from google.genai import types as google
from PIL import Image
from support import replies
from support.images import claiming, picture
from support.requests import as_messages, context, kinds, outline
from support.turns import file, image, turn
from support.vendors import FORMATS

from threadd import v1
from threadd.daemon.core import write
from threadd.formats.messages import to_turn
from threadd.formats.messages.media import media_in

every_format = pytest.mark.parametrize("format", FORMATS)


def saved(drawn, kind, **options):
    data = io.BytesIO()
    drawn.save(data, kind, **options)
    return data.getvalue()


def noise(size, seed=0):
    return Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def pdf(pages, drawn=None):
    page = drawn or Image.new("1", (8, 8))
    return saved(page, "pdf", save_all=True, append_images=[page] * (pages - 1))


def sent(format, request):
    turns = (to_turn(format, message) for message in as_messages(format, request))
    return [media.inline for each in turns for media in media_in(each)]


def opened(format, request):
    return [Image.open(io.BytesIO(data)) for data in sent(format, request)]


def with_image(format, data, media_type):
    """A user's message in the format itself, with a field that only that format has."""
    text = base64.b64encode(data).decode()
    url = f"data:{media_type};base64,{text}"
    if format == "gemini":
        return google.Content(
            role="user", parts=[google.Part.from_bytes(data=data, mime_type=media_type)]
        )
    source = {"type": "base64", "media_type": media_type, "data": text}
    block = {
        "openai-chat": {"type": "image_url", "image_url": {"url": url, "detail": "low"}},
        "openai-responses": {"type": "input_image", "image_url": url, "detail": "low"},
        "anthropic": {"type": "image", "source": source, "cache_control": {"type": "ephemeral"}},
    }[format]
    return {"role": "user", "content": [block]}


@pytest.mark.parametrize(
    "source", ["result", *(pytest.param(s, marks=pytest.mark.slow) for s in (*FORMATS, "artifact"))]
)
def test_a_tall_screenshot_is_scaled_for_anthropic_alone(db, source):
    data = tall()
    chat = db.create()
    if source == "artifact":
        chat.append(turn("user", image(artifact_id=chat.put_artifact(data).id)))
    elif source == "result":
        blocks = with_image("anthropic", data, "image/png")["content"]
        chat.append(turn("user", "go"), replies.anthropic_message(replies.tool_use("a")))
        chat.append(replies.tool_result("a", blocks), format="anthropic")
    else:
        chat.append(with_image(source, data, "image/png"), format=source)
    request = context(chat, "anthropic")
    [copy] = opened("anthropic", request)
    assert (copy.format, copy.size) == ("PNG", (437, 3072))
    assert kinds(request) == [(chat.info().turn_count, "converted_image")]
    assert ("ephemeral" in request.proto.request) == (source in ("anthropic", "result"))
    assert context(chat, "anthropic") == request
    assert sent("openai-chat", context(chat)) == [data]


@pytest.mark.parametrize("in_result", [False, True])
def test_an_image_inside_a_document_is_scaled_and_weighed_by_its_pixels(db, in_result):
    blocks = [replies.document("Chart", replies.png_block(tall()))]
    message = replies.tool_result("a", blocks) if in_result else {"role": "user", "content": blocks}
    chat = db.create()
    chat.append(turn("user", "go"), replies.anthropic_message(replies.tool_use("a")))
    chat.append(message, format="anthropic")
    request = context(chat, "anthropic")
    assert (3, "converted_image") in kinds(request)
    assert '"title":"Chart"' in request.proto.request
    assert request.estimated_tokens < 1500


@every_format
def test_a_bitmap_is_converted_and_an_unknown_kind_of_image_is_noted(db, format):
    chat = db.create()
    for kind in ("bmp", "tiff"):
        chat.append(with_image(format, picture(kind), f"image/{kind}"), format=format)
    request = context(chat, format)
    assert [copy.format for copy in opened(format, request)] == ["PNG"]
    assert kinds(request) == [(1, "converted_image"), (2, "unsupported_media")]


@every_format
def test_a_file_that_only_another_provider_can_reach_is_noted(db, format):
    address = "https://generativelanguage.googleapis.com/v1beta/files/a"
    uploads = {
        "openai-chat": {"type": "file", "file": {"file_id": "file-1"}},
        "openai-responses": {"type": "input_image", "file_id": "file-1", "detail": "auto"},
        "anthropic": {"type": "document", "source": {"type": "file", "file_id": "file_1"}},
    }
    chat = db.create()
    for source, block in uploads.items():
        chat.append({"role": "user", "content": [block]}, format=source)
    chat.append(google.UserContent(google.Part.from_uri(file_uri=address, mime_type="image/png")))
    request = context(chat, format)
    others = [seq for seq, source in enumerate(FORMATS, 1) if source != format]
    assert kinds(request) == [(seq, "unsupported_media") for seq in others]
    assert request.proto.request.count("Attachment not shown") == 3


@cache
def tall():
    return saved(Image.new("L", (1280, 9000), 200), "png")


@pytest.mark.slow
@pytest.mark.parametrize("format", ["anthropic", "gemini"])
def test_a_png_of_12_mb(db, format):
    data = saved(noise((2000, 2000)), "png")
    assert len(data) > 12_000_000
    chat = db.create()
    chat.append(with_image(format, data, "image/png"), format=format)
    request = context(chat, format)
    assert (len(sent(format, request)), kinds(request)) == (1, [(1, "converted_image")])


@pytest.mark.slow
def test_the_21st_large_image_scales_them_all(db):
    data = picture("png", (2560, 40))
    chat = db.create()
    chat.append(*[with_image("anthropic", data, "image/png")] * 20, format="anthropic")
    assert sent("anthropic", context(chat, "anthropic")) == [data] * 20
    chat.append(turn("user", image(inline=data)))
    assert [copy.width for copy in opened("anthropic", context(chat, "anthropic"))] == [2000] * 21


@pytest.mark.parametrize(
    ("format", "frames", "kind"),
    [
        ("gemini", 1, "PNG"),
        ("anthropic", 2, "GIF"),
        ("openai-chat", 1, "GIF"),
        ("openai-chat", 2, "PNG"),
        ("openai-responses", 2, "PNG"),
    ],
)
def test_a_gif_is_converted_where_it_is_refused(db, format, frames, kind):
    chat = db.create()
    chat.append(with_image(format, picture("gif", frames=frames), "image/gif"), format=format)
    request = context(chat, format)
    assert [copy.format for copy in opened(format, request)] == [kind]
    assert ('"detail":"low"' in request.proto.request) == format.startswith("openai")


@pytest.mark.parametrize(
    ("message", "media_type"),
    [
        (turn("user", image(url="https://example.com/chart")), "image/jpeg"),
        (turn("user", file(url="https://example.com/paper")), "application/pdf"),
        (google.Part(file_data={"file_uri": "gs://charts/1"}), "image/jpeg"),
        (google.Part(file_data={"file_uri": "https://www.youtube.com/watch?v=1"}), None),
    ],
)
def test_an_address_gets_a_type_for_gemini(db, message, media_type):
    chat = db.create()
    chat.append(message if isinstance(message, v1.Turn) else google.UserContent([message]))
    request = context(chat, "gemini")
    [source] = request["contents"][0]["parts"][0].values()
    assert source.get("mime_type") == media_type
    assert kinds(request) == [(1, "media_type")] * bool(media_type)


@pytest.fixture(scope="module")
def photos(daemon):
    """A thread of eight photos of 8 MB, as artifacts and inline by turns."""
    data = saved(noise((3200, 2400)), "jpeg", quality=94)
    assert 8_000_000 < len(data) < 9_000_000
    with daemon.connect(namespace="context-photos") as db:
        chat = db.create()
        for number in range(4):
            stored = chat.put_artifact(data + bytes([number]))
            chat.append(turn("user", image(artifact_id=stored.id)))
            chat.append(with_image("anthropic", data, "image/jpeg"), format="anthropic")
        yield chat


@pytest.mark.slow
@every_format
def test_eight_photos_of_8_mb_all_fit(photos, format):
    request = context(photos, format, max_tokens=100_000)
    assert (len(sent(format, request)), request.omitted, request.over_budget) == (8, [], False)


def test_past_the_number_of_images_the_oldest_go_in_steps(db):
    chat = db.create()
    chat.append(*(turn("user", image(url=f"https://example.com/{n}.png")) for n in range(101)))
    first = context(chat, "anthropic")
    assert kinds(first) == [(seq, "dropped_media") for seq in range(1, 27)]
    assert outline("anthropic", first)[0][1] == "[Attachment not shown: https://example.com/0.png]"
    assert first.estimated_tokens < 76 * 1604
    chat.append(turn("user", image(url="https://example.com/more.png")))
    assert context(chat, "anthropic")["messages"][:-1] == first["messages"]


@pytest.mark.slow
def test_what_can_be_neither_sent_nor_scaled_leaves_a_note(db):
    chat = db.create()
    chat.append(turn("user", image(inline=claiming("png", 60_000), name="huge.png")))
    chat.append(turn("user", file(inline=pdf(601), name="long.pdf"), file(inline=pdf(1))))
    request = context(chat, "anthropic")
    notes = [f"[Attachment not shown: {name}]" for name in ("huge.png", "long.pdf")]
    assert [text for _, text in outline("anthropic", request)] == notes
    assert kinds(request) == [(1, "dropped_media"), (2, "dropped_media")]
    assert len(sent("anthropic", request)) == 1


def test_a_scaled_photo_stands_upright_and_a_deep_one_keeps_its_shades(db):
    turned = Image.Exif()
    turned[0x0112] = 6
    chat = db.create()
    chat.append(turn("user", image(inline=picture("jpeg", (9000, 30), exif=turned))))
    chat.append(turn("user", image(inline=saved(Image.new("I;16", (9000, 3), 0x8000), "png"))))
    photo, deep = opened("anthropic", context(chat, "anthropic"))
    assert (photo.height, deep.getpixel((0, 0))) == (3072, (128, 128, 128))


def test_an_image_under_a_wrong_type_gets_the_type_of_its_bytes(db):
    chat = db.create()
    chat.append(with_image("anthropic", picture("png"), "image/jpeg"), format="anthropic")
    assert '"image/png"' in context(chat, "anthropic").proto.request


@pytest.mark.parametrize("as_artifact", [False, True])
def test_a_pdf_is_weighed_by_its_pages(db, as_artifact):
    def tokens(data):
        chat = db.create()
        source = {"artifact_id": chat.put_artifact(data).id} if as_artifact else {"inline": data}
        chat.append(turn("user", file(**source)))
        return context(chat, "anthropic").estimated_tokens

    scan = pdf(1, noise((1200, 1200)))
    assert len(scan) > 850_000
    assert (tokens(scan), tokens(pdf(10))) == (2304, 23_004)


@pytest.mark.parametrize(
    ("format", "small", "large"),
    [("anthropic", 64, 1296), ("openai-chat", 255, 1024), ("gemini", 258, 1032)],
)
def test_an_image_is_weighed_by_its_pixels(db, format, small, large):
    chat = db.create()
    chat.append(*(turn("user", image(inline=picture("png", (n, n)))) for n in (1000, 200)))
    assert context(chat, format, max_turns=1).estimated_tokens == 4 + small
    assert context(chat, format).estimated_tokens == 8 + small + large


def test_a_file_that_is_not_sent_does_not_evict_the_rest(db):
    chat = db.create()
    archive = chat.put_artifact(b"PK\0" * 100_000, name="a.zip")
    chat.append(turn("user", "first"), turn("user", file(artifact_id=archive.id)))
    assert context(chat, max_tokens=100).omitted == []


@pytest.mark.parametrize(
    "removal", [v1.DeleteRequest(thread_id="t"), v1.TruncateRequest(thread_id="t", keep=0)]
)
async def test_a_repeat_needs_no_worker_and_the_cache_goes_with_the_turns(store, builder, removal):
    turns = [turn("user", image(inline=picture("gif")))]
    await write.write(store, "default", v1.CreateRequest(id="t"))
    await write.write(store, "default", v1.AppendRequest(thread_id="t", turns=turns))
    asked = v1.ContextRequest(thread_id="t", format="gemini")
    first = await builder("default", asked)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder.helper, "call", None)
        assert await builder("default", asked) == first
    assert builder.cache.bytes > 0
    await write.write(store, "default", removal)
    assert builder.cache.bytes == 0
