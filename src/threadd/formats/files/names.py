"""Ids as file names."""

import hashlib
import re
from urllib.parse import quote

_LONGEST_STEM = 200


def file_stem(id: str, *, distinct: bool = False) -> str:
    """A safe file name for an id. `distinct` adds a hash, for ids that differ only in case."""
    # Escape a leading dot or dash, so that the file is neither hidden nor taken for an option.
    stem = re.sub(r"^[.-]", lambda found: f"%{ord(found[0]):02X}", quote(id, safe=""))
    if distinct or len(stem) > _LONGEST_STEM:
        # `quote` escapes plus signs, so this name cannot collide with one that has no hash.
        return f"{stem[:_LONGEST_STEM]}+{hashlib.sha256(id.encode()).hexdigest()[:16]}"
    return stem
