"""A loopback server that speaks the OpenAI APIs from a script, and the replies to put in one."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from policyql.llm.examples import ONE_REQUEST as GOOD

MISTYPED = GOOD.replace("status == 200", 'status == "200"')
UNTESTED = GOOD[: GOOD.index("\n  test")] + "}\n"
SLOPPY = """rule admin-page {
  name: "Admin page is open"
  severity: high

  http page {
    GET "/admin"
    match status == 200
  }

  test "open" fires { on GET "/admin" { body: "Administration" } }
  test "closed" silent { otherwise { status: 403 } }
}
"""


class Raw(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


def failure(status, message, code=None, headers=()):
    return Raw(status, {"error": {"message": message, "type": "error", "param": None, "code": code}}, headers)


def response(*output, **fields):
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120, **details}
    envelope = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
    }
    return {**envelope, "output": list(output), "usage": usage, **fields}


def custom_call(text, call_id="call_1"):
    reasoning = {"type": "reasoning", "id": f"rs_{call_id}", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "custom_tool_call", "id": f"ctc_{call_id}", "call_id": call_id, "name": "submit_rule"}
    return response(reasoning, {**call, "input": text})


def completion(content=None, finish_reason="stop", **fields):
    choice = {"index": 0, "finish_reason": finish_reason}
    choice["message"] = {"role": "assistant", "content": content, **fields}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def function_call(arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": "submit_rule", "arguments": arguments}}
    return completion(finish_reason="tool_calls", tool_calls=[call])


def submitting(protocol, text):
    """A well-formed reply that hands over `text`."""
    if protocol == "responses":
        return custom_call(text)
    if protocol == "chat":
        call = {"id": "call_1", "type": "custom", "custom": {"name": "submit_rule", "input": text}}
        return completion(finish_reason="tool_calls", tool_calls=[call])
    if protocol == "function":
        return function_call(json.dumps({"rule": text}))
    return completion(f"<submit_rule>\n{text}</submit_rule>" if protocol == "xml" else text)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert self.path == ("/v1/responses" if "input" in request else "/v1/chat/completions")
        with self.server.lock:
            self.server.requests.append(request)
            script = self.server.script
            reply = (
                (script[0] if callable(script[0]) else script.pop(0))
                if script
                else failure(400, "script ended")
            )
        reply = reply(request) if callable(reply) else reply
        status, body, headers = reply if isinstance(reply, Raw) else Raw(200, reply)
        kind = "application/json"
        if request.get("stream") and status == 200:
            choice = {"index": 0, "delta": body["choices"][0]["message"], "finish_reason": "stop"}
            chunk = {**body, "object": "chat.completion.chunk", "choices": [choice]}
            kind, body = "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in [("Content-Type", kind), ("Content-Length", str(len(data))), *headers]:
            self.send_header(name, value)
        # The client may have given up.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *details):
        pass


@contextmanager
def scripted(*script):
    """Each reply is used once. A function of the request answers all that remain."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.lock = list(script), [], threading.Lock()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
