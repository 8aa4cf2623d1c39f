"""Tool outputs that were too large for a transcript, and are in `ID/tool-results/` instead."""

import re
from copy import deepcopy

from threadd import v1
from threadd.common import text
from threadd.common.limits import MIB
from threadd.formats.files import logs
from threadd.formats.files.model import Origin

# Only the file's name is taken from the path, since the folder may have moved.
_SAVED = re.compile(r"\s*<persisted-output>\n[^\n]*saved to: [^\n]*[/\\](\w[\w.-]*)\n")
# A larger output stays a preview, so that its turn is within the daemon's limits.
_MAX_BYTES = 8 * MIB


def restore(turn: v1.Turn, origin: Origin, folder: str) -> list[v1.Turn]:
    """Put the whole outputs in the turn, and replace it with one that has what the model got."""
    preview, room = None, _MAX_BYTES
    for part in turn.parts:
        saved = _SAVED.match(part.tool_result.text)
        if saved and (data := origin.nearby(f"{folder}/{saved[1]}")) and len(data) <= room:
            preview = preview or v1.Turn(role=turn.role, parts=deepcopy(turn.parts))
            part.tool_result.text = text.decode(data, "replace")
            room -= len(data)
    if preview is None:
        return [turn]
    preview.injected = True
    preview.replaces.first_id = preview.replaces.last_id = turn.id
    return [turn, logs.implied(preview, turn, "preview")]
