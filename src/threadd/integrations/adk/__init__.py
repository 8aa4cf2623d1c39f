"""The session, artifact and memory services of Google's Agent Development Kit."""

# ruff: noqa: E402
from threadd.integrations._shared import require

require("google.adk", "adk")

from threadd.integrations.adk.artifacts import ThreaddArtifactService
from threadd.integrations.adk.drafts import ThreaddDraftsPlugin
from threadd.integrations.adk.memory import ThreaddMemoryService
from threadd.integrations.adk.sessions import ThreaddSessionService

__all__ = [
    "ThreaddArtifactService",
    "ThreaddDraftsPlugin",
    "ThreaddMemoryService",
    "ThreaddSessionService",
]
