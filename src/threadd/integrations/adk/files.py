"""ADK's versioned files. Each version is a record, and its bytes are an artifact of the user."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

from google.adk.artifacts import artifact_util
from google.adk.artifacts.base_artifact_service import ArtifactVersion
from google.genai import types

from threadd import v1
from threadd.aio import Change, Client, Conflict, InvalidInput, NotFound
from threadd.common import jsontext
from threadd.formats.messages.fields import Json
from threadd.integrations._history import json_bytes
from threadd.integrations.adk.events import to_json

_VERSIONS_PER_DELETE = 1000
# An artifact's name is limited to 1 KiB, and a character may take four bytes.
_NAME_CHARACTERS = 240


class Folder:
    """The files of a session, or of the user if `session_id` is None. No thread is needed."""

    def __init__(self, db: Client, app_name: str, user_id: str, session_id: str | None) -> None:
        self.db = db
        self.app_name, self.user_id, self.session_id = app_name, user_id, session_id
        self.owner = db.user(user_id, app=app_name)
        self.prefix = f"adk/artifacts/{_digest(session_id)}/"

    async def filenames(self) -> list[str]:
        entries = self.owner.records.scan(f"{self.prefix}names/")
        return [jsontext.loads_plain(entry.value)["filename"] async for entry in entries]


class File:
    """A file whose entry record holds its name and version count, and guards every write."""

    def __init__(self, folder: Folder, filename: str) -> None:
        self._folder = folder
        self._filename = filename
        self._records = folder.owner.records
        self._entry = f"{folder.prefix}names/{_digest(filename)}"
        self._versions = f"{folder.prefix}versions/{_digest(filename)}/"

    async def add(self, part: types.Part, mime_type: str | None, metadata: Json) -> int:
        about = ArtifactVersion(
            version=0,
            canonical_uri="",
            custom_metadata=metadata,
            create_time=time.time(),
            mime_type=mime_type,
        )
        stored: Json = {"about": to_json(about)}
        content, rest = _split(part)
        stored["part"] = to_json(rest)
        if content is not None:
            stored["artifact"] = await self._put(content, mime_type)
        while True:
            count, expected = await self._count()
            stored["about"]["version"] = count
            version = Change.put(self._key(count), json_bytes(stored))
            with suppress(Conflict):
                await self._records.write(version, self._set_count(count + 1), expected=expected)
                return count

    async def load(self, version: int | None) -> types.Part | None:
        if (stored := await self._stored(version)) is None:
            return None
        part = types.Part.model_validate(stored["part"])
        if "artifact" in stored:
            try:
                content = await self._folder.owner.get_artifact(stored["artifact"]["id"])
            except NotFound:  # the file was deleted meanwhile
                return None
            if part.inline_data and part.inline_data.data is not None:
                part.inline_data.data = content
            else:
                part.text = content.decode(errors="surrogatepass")
        return part

    async def about(self, version: int | None) -> ArtifactVersion | None:
        stored = await self._stored(version)
        return None if stored is None else self._about(stored)

    async def versions(self) -> list[ArtifactVersion]:
        records = self._records.scan(self._versions)
        return [self._about(jsontext.loads_plain(record.value)) async for record in records]

    async def delete(self) -> None:
        """Delete the newest versions first, releasing their bytes in the same commit."""
        folder = self._folder
        scope = v1.Scope(user=v1.AppUser(app=folder.app_name, user=folder.user_id))
        while True:
            count, expected = await self._count()
            if not count:
                return
            left = max(0, count - _VERSIONS_PER_DELETE)
            records = self._records.scan(self._versions, start=self._key(left))
            releases = [
                v1.ReleaseArtifactRequest(scope=scope, **stored["artifact"])
                async for record in records
                if "artifact" in (stored := jsontext.loads_plain(record.value))
            ]
            versions = Change.delete_range(self._versions, start=self._key(left))
            write = self._records.request(versions, self._set_count(left), expected=expected)
            with suppress(Conflict):
                await folder.db.batch([write, *releases], atomic=True)

    async def _put(self, content: bytes, mime_type: str | None) -> dict[str, str]:
        # Each version has a name of its own, so that a delete never releases a racing save's bytes.
        path = "/".join(filter(None, [self._folder.session_id, self._filename]))
        name = f"adk/{secrets.token_hex(6)}/{jsontext.well_formed(path)[-_NAME_CHARACTERS:]}"
        owner = self._folder.owner
        try:
            artifact = await owner.put_artifact(content, name=name, media_type=mime_type)
        except InvalidInput:  # ADK allows content that does not match its media type
            artifact = await owner.put_artifact(content, name=name, opaque=True)
        return {"id": artifact.id, "name": name}

    async def _count(self) -> tuple[int, Mapping[str, int]]:
        """The number of versions, and the record version that a write must expect."""
        if (entry := await self._records.get(self._entry)) is None:
            return 0, {self._entry: 0}
        return jsontext.loads_plain(entry.value)["count"], {self._entry: entry.version}

    def _set_count(self, count: int) -> v1.RecordChange:
        if not count:
            return Change.delete(self._entry)
        return Change.put(self._entry, json_bytes({"filename": self._filename, "count": count}))

    async def _stored(self, version: int | None) -> Json | None:
        if version is None:
            newest = await self._records.scan(self._versions, descending=True, limit=1).all()
            record = newest[0] if newest else None
        else:
            record = await self._records.get(self._key(version))
        return None if record is None else jsontext.loads_plain(record.value)

    def _about(self, stored: Json) -> ArtifactVersion:
        about, folder = ArtifactVersion.model_validate(stored["about"]), self._folder
        about.canonical_uri = artifact_util.get_artifact_uri(
            folder.app_name, folder.user_id, self._filename, about.version, folder.session_id
        )
        return about

    def _key(self, version: int) -> str:
        return f"{self._versions}{version:016x}"


def _split(part: types.Part) -> tuple[bytes | None, types.Part]:
    """A part's content, and the part with that left empty."""
    if (blob := part.inline_data) and blob.data is not None:
        emptied = blob.model_copy(update={"data": b""})
        return blob.data, part.model_copy(update={"inline_data": emptied})
    if part.text is not None:
        return part.text.encode(errors="surrogatepass"), part.model_copy(update={"text": ""})
    return None, part


def _digest(name: str | None) -> str:
    return hashlib.sha256(json_bytes(name)).hexdigest()[:32]
