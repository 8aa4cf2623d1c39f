"""Runs of ADK beside leases, watchers and Context."""

import pytest
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.genai import types
from support.adk import APP
from support.drafts import first_draft
from support.graphs import shown, transcript

from threadd.integrations.adk import ThreaddDraftsPlugin, ThreaddSessionService

THREAD = f"adk/{APP}/mia/s"
SESSION = {"user_id": "mia", "session_id": "s"}


class Parrot(BaseLlm):
    model: str = "parrot"
    reply: str = ""

    async def generate_content_async(self, llm_request, stream=False):
        text = self.reply or llm_request.contents[-1].parts[0].text.upper()
        for letter in text if stream else ():
            yield LlmResponse(content=types.ModelContent(letter), partial=True)
        yield LlmResponse(content=types.Content(role="model", parts=[{"text": text}]))


def runner_on(client, ttl=None, **options):
    app = App(name=APP, root_agent=LlmAgent(name="desk", model=Parrot()), **options)
    service = ThreaddSessionService(client=client, ttl=ttl)
    return Runner(app=app, session_service=service, auto_create_session=True)


async def say(runner, text, **options):
    events = runner.run_async(**SESSION, new_message=types.UserContent(text), **options)
    return [event async for event in events]


def test_a_blocking_run_writes_under_its_callers_lease(db):
    runner = runner_on(db, ttl=60)
    list(runner.run(**SESSION, new_message=types.UserContent("a")))
    with db.thread(THREAD).lock():
        list(runner.run(**SESSION, new_message=types.UserContent("b")))
    assert transcript(db, THREAD) == list("aAbB")
    assert db.thread(THREAD).info().proto.ttl.seconds == 60


async def test_partial_events_are_a_draft(db, adb):
    runner = runner_on(adb, plugins=[ThreaddDraftsPlugin(client=adb)])
    await say(runner, "a")
    with db.thread(THREAD).watch(timeout=30) as events:
        async with (await adb.thread(THREAD)).lock():
            await say(runner, "hey", run_config=RunConfig(streaming_mode=StreamingMode.SSE))
            deltas, cause = first_draft(events)
            await runner.session_service.delete_session(app_name=APP, **SESSION)
    assert ("".join(delta.text for delta in deltas), cause) == ("HEY", "appended")
    assert db.list().all() == []


async def test_a_rewind_hides_turns_from_context(db, adb):
    runner = runner_on(adb)
    await say(runner, "a")
    (reply,) = await say(runner, "b")
    await runner.rewind_async(**SESSION, rewind_before_invocation_id=reply.invocation_id)
    await say(runner, "c")
    assert (shown(db, THREAD), transcript(db, THREAD)) == (list("aAcC"), list("aAbBcC"))


@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
async def test_compactions_replace_their_windows_in_context(db, adb):
    summarizer = LlmEventSummarizer(llm=Parrot(reply="so far"))
    config = EventsCompactionConfig(compaction_interval=2, overlap_size=1, summarizer=summarizer)
    runner = runner_on(adb, events_compaction_config=config)
    for text in "abcde":
        await say(runner, text)
    assert shown(db, THREAD) == ["so far", "so far", "e", "E"]
    assert [text for text in transcript(db, THREAD) if text != "so far"] == list("aAbBcCdDeE")
