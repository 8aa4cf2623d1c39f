"""An OpenAI-compatible embeddings endpoint on loopback, whose "model" knows a few subjects."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai.types import CreateEmbeddingResponse

SUBJECTS = [("refund", "money back"), ("pet", "beagle"), ("vacation", "holiday")]


class Endpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--semantic", "--semantic-url", self.url, "--semantic-model", "subjects"]
        self.subjects = SUBJECTS
        self.status = 200
        # Requests wait while this is clear.
        self.answering = threading.Event()
        self.answering.set()
        self.texts, self.keys = [], set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A daemon that stops hangs up on its requests."""

    def vector(self, text):
        about = [float(any(word in text for word in subject)) for subject in self.subjects]
        return [*about, float(not any(about))]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.answering.wait()
        status = 400 if any("unspeakable" in text for text in request["input"]) else server.status
        if status != 200 or self.path != "/v1/embeddings":
            return self.send_error(404 if status == 200 else status)
        server.texts += request["input"]
        server.keys.add(self.headers["authorization"])
        data = [
            {"object": "embedding", "index": index, "embedding": server.vector(text)}
            for index, text in enumerate(request["input"])
        ]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        reply = CreateEmbeddingResponse(data=data[::-1], model="m", object="list", usage=usage)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply.model_dump_json().encode())

    def log_message(self, *_):
        pass


def semantic_when(db, condition):
    """The daemon's state, once it meets the condition."""
    deadline = time.monotonic() + 120
    while not condition(semantic := db.stats().semantic):
        assert time.monotonic() < deadline, semantic
        time.sleep(0.02)
    return semantic


def embedded(db):
    semantic_when(db, lambda semantic: not (semantic.backlog or semantic.problem))
    return db
