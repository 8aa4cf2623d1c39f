"""A plugin that shows a streamed reply to its thread's watchers."""

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.plugins import BasePlugin

from threadd import v1
from threadd.common.jsontext import well_formed
from threadd.integrations._drafts import Drafts
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.adk.sessions import thread_id_of


class ThreaddDraftsPlugin(BasePlugin):
    """Publishes the text of partial events, which ADK never stores, as drafts."""

    def __init__(self, *, client: AnyClient | None = None) -> None:
        super().__init__("threadd_drafts")
        self._clients = Clients(client)
        self._runs: dict[str, Drafts] = {}

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        run, session = invocation_context.invocation_id, invocation_context.session
        if event.partial:
            if run not in self._runs:
                thread_id = thread_id_of(session.app_name, session.user_id, session.id)
                self._runs[run] = Drafts(await self._clients.aio(), thread_id)
            await self._runs[run].publish(event.author, _deltas(event))
        elif drafts := self._runs.get(run):
            drafts.end_reply(event.author)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if drafts := self._runs.pop(invocation_context.invocation_id, None):
            await drafts.close()

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        await self.after_run_callback(invocation_context=invocation_context)


def _deltas(event: Event) -> list[v1.Delta]:
    parts = (event.content and event.content.parts) or ()
    texts = ((part.thought, well_formed(part.text)) for part in parts if part.text)
    return [v1.Delta(reasoning=text) if thought else v1.Delta(text=text) for thought, text in texts]
