"""The checker for ERASED. Most content is compressed or indexed, so grep alone passes falsely.

A secret is one word of lower-case letters and digits.
"""

import json
import re
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import tantivy
import zstandard


def new_secret():
    """It ends in a digit, so that stemming leaves it whole."""
    return f"s{uuid.uuid4().hex}0"


def padded(secret):
    """Over 4 KiB even when compressed, so that it takes pages of its own."""
    return " ".join([*(uuid.uuid4().hex for _ in range(400)), secret, "end"])


def check_erased(secrets, *places):
    """`places` are files, or directories such as a daemon's home."""
    found = traces(secrets, *places)
    assert not found, f"ERASED: {sorted(found)}"


def traces(secrets, *places):
    """Each secret that is still there, with how and where it was found."""
    found = set()
    for place in map(Path, places):
        for path in (place, *place.rglob("*")):
            where = str(path.relative_to(place.parent))
            found |= {(secret, "name", where) for secret in secrets if secret in where}
            with suppress(FileNotFoundError):
                if path.is_file():
                    found |= {(secret, how, where) for secret, how in _in_file(path, secrets)}
    return found


def _in_file(path, secrets):
    raw = path.read_bytes()
    unpacked = b"\0".join(_decompressed(raw))
    for secret in secrets:
        if secret.encode() in raw:
            yield secret, "raw"
        if secret.encode() in unpacked:
            yield secret, "compressed"
    if path.suffix == ".term":
        yield from ((secret, "indexed") for secret in _among_terms(path, secrets))


def _decompressed(raw):
    """Every zstd frame, whether or not a row still points to it, and the frames inside those."""
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), raw):
        decompressor, content = zstandard.ZstdDecompressor().decompressobj(), b""
        with suppress(zstandard.ZstdError):  # what was partly overwritten still gives its start
            for start in range(frame.start(), len(raw), 512):
                content += decompressor.decompress(raw[start : start + 512])
                if decompressor.eof:
                    break
        yield content
        yield from _decompressed(content)


def _among_terms(path, secrets):
    """Open the file's segment alone, so that it is read even if the index has dropped it."""
    meta = json.loads(path.with_name("meta.json").read_bytes())
    meta["segments"] = [{"segment_id": str(uuid.UUID(path.stem)), "max_doc": 1, "deletes": None}]
    with tempfile.TemporaryDirectory() as directory:
        for sibling in path.parent.glob(f"{path.stem}.*"):
            shutil.copy(sibling, directory)
        Path(directory, "meta.json").write_text(json.dumps(meta))
        try:
            searcher = tantivy.Index.open(directory).searcher()
        except ValueError:
            if path.exists() and not path.stat().st_size:  # the index is writing it just now
                return []
            raise
        fields = {"words", "stems", "about"} & {field["name"] for field in meta["schema"]}
        return [word for word in secrets if any(searcher.doc_freq(field, word) for field in fields)]
