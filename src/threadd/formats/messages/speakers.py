"""What one role says inside another's turn, as a framework's messages may have it.

A user who speaks in mid-reply has ordinary parts, between two data parts that mark them, so that
the words are searched and the images are scaled. A system prompt beside a user's words is one data
part, so that it is not taken for the thread's first message.

Each of these data parts holds a JSON string. A block of an unknown kind holds an object, so no
message can pose as one.
"""

from collections.abc import Iterable, Iterator

from threadd import v1
from threadd.common import jsontext

_SPEAKER, _PROMPT = "speaker", "system_prompt"
_ROLES = {'"user"': "user", '"assistant"': "assistant"}


def interjection(said: Iterable[v1.Part]) -> list[v1.Part]:
    """The parts for what a user says in an assistant's turn."""
    return [_mark(_SPEAKER, "user"), *said, _mark(_SPEAKER, "assistant")]


def system_prompt(text: str) -> v1.Part:
    """The part for a system prompt in a user's turn."""
    return _mark(_PROMPT, text)


def is_speaker(part: v1.Part) -> bool:
    return part.data.kind == _SPEAKER and part.data.value in _ROLES


def is_system_prompt(part: v1.Part) -> bool:
    return part.data.kind == _PROMPT and part.data.value.startswith('"')


def attributed(role: str, parts: Iterable[v1.Part]) -> Iterator[tuple[str, v1.Part]]:
    """The parts of a turn with this role, each with the role that says it."""
    speaker = role
    for part in parts:
        if not part.HasField("data"):
            yield speaker, part
        elif role == "assistant" and is_speaker(part):
            speaker = _ROLES[part.data.value]
        elif is_system_prompt(part):
            text = jsontext.loads(part.data.value, "the system prompt")
            yield "system", v1.Part(text=jsontext.well_formed(text))
        else:
            yield speaker, part


def _mark(kind: str, text: str) -> v1.Part:
    return v1.Part(data=v1.Data(kind=kind, value=jsontext.dumps(text)))
