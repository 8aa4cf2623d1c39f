"""ADK's rules for artifacts: scopes, references and what a rewind leaves."""

from typing import Any

from google.adk.artifacts import BaseArtifactService, artifact_util
from google.adk.artifacts.base_artifact_service import ArtifactVersion, ensure_part
from google.adk.errors.input_validation_error import InputValidationError
from google.genai import types

from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.adk.files import File, Folder

_USER_PREFIX = "user:"


class ThreaddArtifactService(BaseArtifactService):
    """Keeps files as artifacts of their user, each content once."""

    def __init__(self, *, client: AnyClient | None = None) -> None:
        self._clients = Clients(client)

    async def save_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        artifact: types.Part | dict[str, Any],
        session_id: str | None = None,
        custom_metadata: dict[str, Any] | None = None,
    ) -> int:
        file = await self._file(app_name, user_id, session_id, filename)
        part = ensure_part(artifact)
        if part.inline_data is not None:
            mime_type = part.inline_data.mime_type
        elif part.text is not None:
            mime_type = "text/plain"
        elif part.file_data is None:
            raise InputValidationError("an artifact needs inline_data, text or file_data")
        else:
            is_reference = _target(part, app_name, user_id, session_id, hops_left=1)
            mime_type = None if is_reference else part.file_data.mime_type
        return await file.add(part, mime_type, custom_metadata or {})

    async def load_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        session_id: str | None = None,
        version: int | None = None,
    ) -> types.Part | None:
        hops_left = artifact_util._MAX_ARTIFACT_REFERENCE_DEPTH
        while True:
            part = await (await self._file(app_name, user_id, session_id, filename)).load(version)
            if part is None or artifact_util._is_rewind_tombstone(part):
                return None
            if not (target := _target(part, app_name, user_id, session_id, hops_left)):
                return part
            session_id, filename, version = target.session_id, target.filename, target.version
            hops_left -= 1

    async def list_artifact_keys(
        self, *, app_name: str, user_id: str, session_id: str | None = None
    ) -> list[str]:
        folders = [await self._folder(app_name, user_id, owner) for owner in {None, session_id}]
        return sorted([name for folder in folders for name in await folder.filenames()])

    async def delete_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> None:
        await (await self._file(app_name, user_id, session_id, filename)).delete()

    async def list_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[int]:
        file = await self._file(app_name, user_id, session_id, filename)
        return [about.version for about in await file.versions()]

    async def list_artifact_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[ArtifactVersion]:
        return await (await self._file(app_name, user_id, session_id, filename)).versions()

    async def get_artifact_version(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        session_id: str | None = None,
        version: int | None = None,
    ) -> ArtifactVersion | None:
        return await (await self._file(app_name, user_id, session_id, filename)).about(version)

    async def _file(
        self, app_name: str, user_id: str, session_id: str | None, filename: str
    ) -> File:
        if session_id is None or filename.startswith(_USER_PREFIX):
            session_id, filename = None, _USER_PREFIX + filename.removeprefix(_USER_PREFIX)
        return File(await self._folder(app_name, user_id, session_id), filename)

    async def _folder(self, app_name: str, user_id: str, session_id: str | None) -> Folder:
        # These names become parts of an artifact's URI.
        artifact_util.validate_path_segment(app_name, "app_name")
        artifact_util.validate_path_segment(user_id, "user_id")
        if session_id is not None:
            artifact_util.validate_path_segment(session_id, "session_id")
        return Folder(await self._clients.aio(), app_name, user_id, session_id)


def _target(
    part: types.Part, app_name: str, user_id: str, session_id: str | None, hops_left: int
) -> artifact_util.ParsedArtifactUri | None:
    """The artifact that a reference points to, if the part is one. ADK checks its scope."""
    if not (part.file_data and artifact_util.is_artifact_ref(part)):
        return None
    return artifact_util.resolve_artifact_reference(
        file_uri=part.file_data.file_uri or "",
        app_name=app_name,
        user_id=user_id,
        session_id=session_id,
        remaining_depth=hops_left,
    )
