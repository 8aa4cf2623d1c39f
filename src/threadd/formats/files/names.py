"""Ids as file names."""

import hashlib
import re
from urllib.parse import quote

_LONGEST_STEM = 200


def file_stem(id: str, *, distinct: bool = False) -> str:
    """A name that stays in its folder. With `distinct`, it differs in any letter case too."""
    # Neither hidden, nor like an option.
    stem = re.sub(r"^[.-]", lambda found: f"%{ord(found[0]):02X}", quote(id, safe=""))
    if distinct or len(stem) > _LONGEST_STEM:
        # `quote` leaves no plus sign.
        return f"{stem[:_LONGEST_STEM]}+{hashlib.sha256(id.encode()).hexdigest()[:16]}"
    return stem
