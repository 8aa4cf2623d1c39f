"""Render: filling an instruction template with state and text artifacts."""

import re
from asyncio import to_thread
from functools import partial

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.common.text import unless_binary
from threadd.daemon.core import artifacts, owners, state
from threadd.daemon.core.store import Store
from threadd.daemon.storage.engine import Reader

_ARTIFACT = "artifact."
# A longer template is filled off the event loop.
_INLINE_CHARACTERS = 32_000
# A key starts like an identifier, so `{}`, `{0}`, `{"a": 1}` and `{a, b}` are no placeholders.
_PLACEHOLDER = re.compile(
    r"\{(?P<name>artifact\.[^{}?\n]{1,1024}|(?:(?:user|app|temp):)?[^\W\d][\w.-]{0,1023})"
    r"(?P<optional>\??)\}"
)


async def render(store: Store, namespace: str, request: v1.RenderRequest) -> v1.RenderResponse:
    limits = store.limits
    limits.check("max_state_value_bytes", len(request.template.encode()), "template")

    def look_up(txn: Reader) -> dict[str, str | v1.Artifact | None]:
        owner = owners.resolve(txn, namespace, request.scope)
        found: dict[str, str | v1.Artifact | None] = {}
        size = 0
        for placeholder in _PLACEHOLDER.finditer(request.template):
            txn.pace()
            if (name := placeholder["name"]) not in found:
                found[name] = _value(txn, owner, name)
            if (value := found[name]) is not None:
                size += len(value) if isinstance(value, str) else value.size
                limits.check("max_request_bytes", size, "the filled template")
            elif not placeholder["optional"]:
                raise _missing(name)
        return found

    texts = {
        name: await _read_text(store, value) if isinstance(value, v1.Artifact) else value or ""
        for name, value in (await store.read(look_up)).items()
    }
    fill = partial(_PLACEHOLDER.sub, lambda found: texts[found["name"]], request.template)
    is_short = len(request.template) <= _INLINE_CHARACTERS
    return v1.RenderResponse(text=fill() if is_short else await to_thread(fill))


def _value(txn: Reader, owner: owners.Owner, name: str) -> str | v1.Artifact | None:
    if name.startswith(_ARTIFACT):
        return artifacts.find_by_name(txn, owner, name.removeprefix(_ARTIFACT))
    text = state.get(txn, owner, name)
    if text is not None and text.lstrip().startswith('"'):
        return jsontext.well_formed(jsontext.loads(text, name))
    return text


async def _read_text(store: Store, artifact: v1.Artifact) -> str:
    pieces = store.engine.blobs.read(bytes.fromhex(artifact.sha256))
    if (content := unless_binary(b"".join([piece async for piece in pieces]))) is None:
        raise InvalidInput(f"the artifact {quoted(artifact.name)} is not UTF-8 or UTF-16 text")
    return content


def _missing(name: str) -> Exception:
    remedy = f"set it, or write {{{name[:80]}?}} to allow that"
    if name.startswith(_ARTIFACT):
        problem = f"no artifact is named {quoted(name.removeprefix(_ARTIFACT))}"
        return failure(Reason.ARTIFACT_NOT_FOUND, f"{problem}; {remedy}")
    problem = f"the template names the state key {quoted(name)}, which is not set"
    return failure(Reason.STATE_KEY_NOT_FOUND, f"{problem}; {remedy}", key=name)
