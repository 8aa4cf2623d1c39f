"""A Hypothesis strategy for histories that are broken in the ways real ones are."""

from hypothesis import strategies as st
from support.conversations import PNG, TIDES
from support.importing import sample
from support.turns import call, file, image, native, reasoning, result, turn
from support.vendors import FORMATS

from threadd import v1
from threadd.formats.messages import FRAMEWORKS

_NATIVE = (*FORMATS, *FRAMEWORKS)
_one_of = st.sampled_from
_ids = _one_of(["a", "b", "a_1", "", "a:0", "x" * 70])
_names = _one_of(["tide", "wind", "a.b", ""])
_texts = _one_of(["words", "ends in a space ", "", " \n"])
_arguments = _one_of(["{}", "", '{"n": 1.10}', '{"cut', "[1]", '{"s": "\\ud83d"}'])
_media = _one_of([[], [v1.Media(inline=PNG)], [v1.Media(inline=b"\0", name="a.zip")]])

_calls = st.builds(call, _ids, _names, _arguments)
_results = st.builds(result, _ids, _texts, name=_names, is_error=st.booleans(), media=_media)
_others = _one_of(
    [
        image(inline=PNG),
        file(inline=b"%PDF-"),
        file(url="https://example.com/a.pdf"),
        v1.Part(data=v1.Data(kind="vote", value="1")),
        reasoning("Hm."),
        *(reasoning(text, "c2ln", format) for format in FORMATS for text in ("", "Hm.")),
    ]
)


def _turns(roles, parts):
    return st.builds(
        lambda role, parts: turn(role, *parts), _one_of(roles), st.lists(parts, max_size=3)
    )


def _fragments(format):
    """Each sample message, and each of its blocks as a message of its own."""
    for message in TIDES.get(format) or sample(format):
        yield message
        for key in ("content", "parts", "tool_calls"):
            if isinstance(message.get(key), list):
                yield from (message | {key: [block]} for block in message[key])


def _natives(format):
    return _one_of(list(_fragments(format))).map(lambda message: native(format, message))


_parts_only = st.one_of(
    _turns(["assistant"], _calls | _texts | _others),
    _turns(["tool", "user"], _results),
    _turns(["system", "user", "assistant", "tool", "event"], _texts | _calls | _results | _others),
)
histories = st.one_of(
    st.lists(st.one_of(_parts_only, *map(_natives, _NATIVE)), max_size=12),
    *(st.lists(_natives(format), min_size=2, max_size=12) for format in _NATIVE),
    st.lists(_parts_only, min_size=2, max_size=12),
)
