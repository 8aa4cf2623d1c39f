"""What the tests of ADK's services share."""

from google.adk.events import Event
from google.genai import types

APP = "airline"
MIA = {"app_name": APP, "user_id": "mia"}


def event(text, **fields):
    return Event(
        author="user", content=types.Content(role="user", parts=[{"text": text}]), **fields
    )


async def outcome(call):
    """The call's result, or the class of its error if ADK defines that."""
    try:
        return await call
    except Exception as error:
        if not type(error).__module__.startswith("google.adk"):
            raise
        return type(error)
