"""Replies and results as each vendor's SDK makes them."""

import base64

import anthropic.types as claude
from anthropic.types import beta
from google.genai import types as google
from openai.types import chat, responses


def anthropic_message(*blocks, **usage):
    return claude.Message(
        id="msg_1",
        type="message",
        role="assistant",
        model="claude",
        content=list(blocks),
        usage=claude.Usage(**{"input_tokens": 9, "output_tokens": 3} | usage),
    )


def text(words):
    return claude.TextBlock(type="text", text=words)


def document(title, *blocks):
    source = {"type": "content", "content": list(blocks)}
    source = source if blocks else {"type": "text", "media_type": "text/plain", "data": "Ebb."}
    return claude.DocumentBlockParam(type="document", title=title, source=source)


def cited(words, index, title):
    citation = claude.CitationCharLocation(
        type="char_location",
        cited_text="Ebb.",
        document_index=index,
        document_title=title,
        start_char_index=0,
        end_char_index=4,
    )
    return claude.TextBlock(type="text", text=words, citations=[citation])


def png_block(data):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return claude.ImageBlockParam(type="image", source=source)


def reminder(words):
    return beta.BetaSystemMessageParam(role="system", content=words, clear_at="next_user_message")


def tool_removal():
    tool = {"type": "tool_reference", "name": "tide"}
    block = beta.BetaRequestToolRemovalBlockParam(type="tool_removal", tool=tool)
    return beta.BetaSystemMessageParam(role="system", content=[block])


def thinking(signature):
    return claude.ThinkingBlock(type="thinking", thinking="Ponder.", signature=signature)


def tool_use(id, **fields):
    return claude.ToolUseBlock(type="tool_use", id=id, name="tide", input={"port": 1}, **fields)


def server_call(id):
    return claude.ServerToolUseBlock(type="server_tool_use", id=id, name="web_search", input={})


def server_result(id):
    return claude.WebSearchToolResultBlock(
        type="web_search_tool_result", tool_use_id=id, content=[]
    )


def tool_result(id, words, **fields):
    block = claude.ToolResultBlockParam(type="tool_result", tool_use_id=id, content=words, **fields)
    return claude.UserMessageParam(role="user", content=[block])


def chat_message(words, *call_ids):
    function = {"name": "tide", "arguments": "{}", "parsed_arguments": {}}
    calls = [
        chat.ParsedFunctionToolCall(id=id, type="function", function=function) for id in call_ids
    ]
    return chat.ParsedChatCompletionMessage(
        role="assistant", content=words, tool_calls=calls or None, parsed=None
    )


def reasoning_item(id):
    return responses.ResponseReasoningItem(
        id=id, type="reasoning", summary=[], encrypted_content="c2VhbGVk"
    )


def message_item(id, words):
    block = responses.ResponseOutputText(type="output_text", text=words, annotations=[])
    return responses.ResponseOutputMessage(
        id=id, type="message", role="assistant", status="completed", content=[block]
    )


def call_item(id, call_id, **fields):
    return responses.ParsedResponseFunctionToolCall(
        id=id,
        type="function_call",
        call_id=call_id,
        name="tide",
        arguments="{}",
        parsed_arguments={},
        **fields,
    )


def search_item(id):
    return responses.ResponseFunctionWebSearch(
        id=id, type="web_search_call", status="completed", action={"type": "search", "query": "q"}
    )


def approval_request(id):
    return responses.response_output_item.McpApprovalRequest(
        id=id, type="mcp_approval_request", name="tide", arguments="{}", server_label="sea"
    )


def approval(request_id):
    return responses.response_input_item.McpApprovalResponse(
        type="mcp_approval_response", approval_request_id=request_id, approve=True
    )


def mcp_call(id, request_id):
    return responses.response_output_item.McpCall(
        id=id,
        type="mcp_call",
        name="tide",
        arguments="{}",
        server_label="sea",
        approval_request_id=request_id,
    )


def gemini_content(words, *call_ids, searches=()):
    """As Gemini 3 writes it, with a signature on the first call."""
    parts = [google.Part(text=words)] if words else []
    for id in searches:
        parts.append(google.Part(tool_call=google.ToolCall(id=id, args={})))
        parts.append(google.Part(tool_response=google.ToolResponse(id=id, response={})))
    for at, id in enumerate(call_ids):
        call = google.FunctionCall(id=id, name="tide", args={})
        parts.append(google.Part(function_call=call, thought_signature=None if at else b"\xfb\xff"))
    return google.Content(role="model", parts=parts)


def gemini_result(id, words):
    answer = google.FunctionResponse(id=id, name="tide", response={"output": words})
    return google.Content(role="user", parts=[google.Part(function_response=answer)])
