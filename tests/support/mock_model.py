"""A model on loopback that speaks enough of the vendors' APIs for a coding tool to get a reply."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

REPLY = "The mock has spoken."
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


def _anthropic(request):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": REPLY}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai_responses(request):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    item = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    item["content"] = [{"type": "output_text", "text": REPLY}]
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def _openai_chat(request):
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    choice = {"index": 0, "delta": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}
    chunk = {"id": uuid.uuid4().hex, "model": request["model"], "created": 1_700_000_000}
    return [chunk | {"choices": [choice], "usage": usage}]


def _gemini(request):
    content = {"role": "model", "parts": [{"text": REPLY}]}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}]


_ENDPOINTS = {
    "/chat/completions": _openai_chat,
    "/messages": _anthropic,
    "/responses": _openai_responses,
    ":streamGenerateContent": _gemini,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        path = urlsplit(self.path).path
        answer = next((each for end, each in _ENDPOINTS.items() if path.endswith(end)), None)
        if answer is None:
            return self.send_error(404)
        self.server.requests.append(request := json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in answer(request):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    def history(self, prompt):
        """The messages of the longest request that has this text. Tools also ask for titles."""
        lists = [r.get("messages") or r.get("input") or r["contents"] for r in self.requests]
        return max((each for each in lists if prompt in json.dumps(each)), key=len)


@contextmanager
def serving():
    with MockModel() as model:
        thread = threading.Thread(target=model.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield model
        finally:
            model.shutdown()
            thread.join()
