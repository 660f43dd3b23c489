"""Serves a SmolLM2 model on loopback as a Chat Completions endpoint: python serve.py MODEL

Decoding is greedy. A Lark grammar in vLLM's `structured_outputs` is enforced by llguidance. The base URL is
printed once the model is loaded. Needs huggingface_hub, llguidance and numpy.
"""

import json
import queue
import sys
import threading
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from llama import Llama, Memory
from llguidance import LLMatcher, LLTokenizer

START, END = 1, 2
FILES = ["config.json", "tokenizer.json", "model.safetensors"]


class Generation:
    def __init__(self, engine: "Engine", request: dict[str, Any]) -> None:
        encode = engine.vocabulary.tokenize_str
        system, *turns = (
            [START, *encode(f"{message['role']}\n{message['content']}"), END, *encode("\n")]
            for message in request["messages"]
        )
        self.system = tuple(system)
        self.pending = [*chain(*turns), START, *encode("assistant\n")]
        self.cap = request["max_completion_tokens"]
        grammar = request.get("structured_outputs", {}).get("grammar")
        self.matcher = LLMatcher(engine.vocabulary, grammar) if grammar else None
        self.written: list[int] = []
        self.done = threading.Event()

    def start(self, model: Llama, prefix: Memory) -> None:
        self.memory = Memory(model, len(self.pending) + self.cap, prefix)
        self.read = prefix.length + len(self.pending)

    def choose(self, logits: Any) -> None:
        if self.matcher:
            logits = np.where(np.frombuffer(self.matcher.compute_logit_bias(), np.uint8), logits, -np.inf)
        self.pending = [int(logits.argmax())]
        self.written += self.pending
        if self.matcher and not self.matcher.consume_token(self.pending[0]):
            raise RuntimeError(self.matcher.get_error())
        if self.pending == [END] or len(self.written) == self.cap:
            self.done.set()


class Engine:
    def __init__(self, name: str) -> None:
        folder = Path(snapshot_download(name, allow_patterns=FILES))
        self.model = Llama(folder)
        self.vocabulary = LLTokenizer((folder / "tokenizer.json").read_text(), eos_token=END)
        self.waiting: queue.Queue[Generation] = queue.Queue()
        self.prefix = lru_cache(4)(self._compute_prefix)

    def _compute_prefix(self, tokens: tuple[int, ...]) -> Memory:
        memory = Memory(self.model, len(tokens))
        for start in range(0, len(tokens), 256):
            self.model.advance([(memory, tokens[start : start + 256])])
        return memory

    def run(self) -> None:
        active: list[Generation] = []
        while True:
            while not active or not self.waiting.empty():
                active.append(self.waiting.get())
                active[-1].start(self.model, self.prefix(active[-1].system))
            rows = self.model.advance([(each.memory, each.pending) for each in active])
            for each, logits in zip(active, rows, strict=True):
                each.choose(logits)
            active = [each for each in active if not each.done.is_set()]

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        generation = Generation(self, request)
        self.waiting.put(generation)
        generation.done.wait()
        text = self.vocabulary.decode_str([token for token in generation.written if token != END])
        message = {"role": "assistant", "content": text}
        reason = "stop" if generation.written[-1] == END else "length"
        usage = {"prompt_tokens": generation.read, "completion_tokens": len(generation.written)}
        return {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}


def serve(engine: Engine) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(engine.complete(request)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    engine.run()


if __name__ == "__main__":
    serve(Engine(sys.argv[1]))
