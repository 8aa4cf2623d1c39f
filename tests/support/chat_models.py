"""A LangChain chat model that needs no provider."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

USAGE = {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13}


class Parrot(BaseChatModel):
    """Says `reply`, or the last message in capitals, and keeps the texts of each request."""

    reply: str = ""
    requests: list = []  # noqa: RUF012  Pydantic copies it.

    @property
    def _llm_type(self):
        return "parrot"

    def _answer(self, messages):
        self.requests.append([message.text for message in messages])
        return self.reply or messages[-1].text.upper()

    def _generate(self, messages, stop=None, run_manager=None, **_):
        message = AIMessage(self._answer(messages), usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **_):
        for letter in self._answer(messages):
            yield ChatGenerationChunk(message=AIMessageChunk(letter))
        yield ChatGenerationChunk(message=AIMessageChunk("", usage_metadata=USAGE))
