"""A server on loopback that speaks as OpenAI, Anthropic and Google do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    path: str
    headers: dict
    body: dict


def openai_reply(text, ending):
    message = {"role": "assistant", "content": text}
    if ending == "refused":
        message = {"role": "assistant", "content": None, "refusal": text}
    reason = "length" if ending == "truncated" else "stop"
    return {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18},
    }


def anthropic_reply(text, ending):
    return {
        "id": "m1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [{"type": "text", "text": text}],
        "stop_reason": {"whole": "end_turn", "truncated": "max_tokens", "refused": "refusal"}[ending],
        "usage": {"input_tokens": 11, "output_tokens": 7},
    }


def google_reply(text, ending):
    reason = {"whole": "STOP", "truncated": "MAX_TOKENS", "refused": "SAFETY"}[ending]
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": reason}],
        "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 7, "totalTokenCount": 18},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(Received(self.path, headers, body))
        self.server.steps.pop(0)(self)

    def send(self, status, body, *, phrase=None, headers=()):
        self.send_response(status, phrase)
        for name, value in {"content-type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def says(text, ending="whole"):
    def step(handler):
        path = handler.path
        reply = openai_reply if "/chat/" in path else anthropic_reply if "/messages" in path else google_reply
        handler.send(200, json.dumps(reply(text, ending)))

    return step


def fails(status, message="no"):
    body = json.dumps({"type": "error", "error": {"type": "error", "code": status, "message": message}})
    headers = {"retry-after": "0", "x-request-id": message, "request-id": message}
    return lambda handler: handler.send(status, body, phrase=message, headers=headers)


def sends(body):
    return lambda handler: handler.send(200, body)


def writes(raw):
    return lambda handler: handler.wfile.write(raw.encode())


def hangs(handler):
    handler.server.closing.wait(60)


class ProviderServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.steps = []
        self.received = []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
