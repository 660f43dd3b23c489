"""The forward pass of a Llama model with tied embeddings, such as SmolLM2, in numpy.

One core is bound by reading the weights, so many conversations advance in one pass and share their prompt.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

Array = Any


class Memory:
    """The keys and values of one conversation, which continues from a shared `prefix`."""

    def __init__(self, model: "Llama", room: int, prefix: "Memory | None" = None) -> None:
        shape = (model.layers, model.groups, room, model.width)
        self.keys, self.values = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self.prefix = prefix
        self.length = 0

    @property
    def position(self) -> int:
        return self.length + (self.prefix.length if self.prefix else 0)


class Llama:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self.layers, self.groups = config["num_hidden_layers"], config["num_key_value_heads"]
        self.width = config["hidden_size"] // config["num_attention_heads"]
        self._epsilon = config["rms_norm_eps"]
        self._frequencies = float(config["rope_theta"]) ** (-np.arange(0, self.width, 2) / self.width)
        self._weights = _read_bfloat16(folder / "model.safetensors")

    def advance(self, batch: Sequence[tuple[Memory, Sequence[int]]]) -> Array:
        """Appends tokens to each conversation, and gives one row of next-token logits for each."""
        positions = np.concatenate([memory.position + np.arange(len(tokens)) for memory, tokens in batch])
        angles = np.tile(positions[:, None, None] * self._frequencies, 2)
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        ends = np.cumsum([len(tokens) for _, tokens in batch])
        state = self._weights["embed_tokens"][np.concatenate([tokens for _, tokens in batch])]
        for layer in range(self.layers):
            at = f"layers.{layer}."
            seen = self._norm(state, at + "input_layernorm")
            query, key, value = (
                self._apply(seen, f"{at}self_attn.{part}_proj").reshape(len(seen), -1, self.width)
                for part in "qkv"
            )
            query, key = (x * cos + _quarter_turn(x) * sin for x in (query, key))
            rows = zip(batch, *(np.split(x, ends[:-1]) for x in (query, key, value)), strict=True)
            heard = np.concatenate([self._attend(memory, layer, *own) for (memory, _), *own in rows])
            state = state + self._apply(heard, at + "self_attn.o_proj")
            seen = self._norm(state, at + "post_attention_layernorm")
            gate, up = self._apply(seen, at + "mlp.gate_proj"), self._apply(seen, at + "mlp.up_proj")
            state = state + self._apply(gate * (1 + np.tanh(gate / 2)) / 2 * up, at + "mlp.down_proj")
        for memory, tokens in batch:
            memory.length += len(tokens)
        return self._apply(self._norm(state[ends - 1], "norm"), "embed_tokens")

    def _attend(self, memory: Memory, layer: int, query: Array, key: Array, value: Array) -> Array:
        count, end = len(query), memory.length + len(query)
        memory.keys[layer, :, memory.length : end] = key.swapaxes(0, 1)
        memory.values[layer, :, memory.length : end] = value.swapaxes(0, 1)
        spans = [(memory.prefix, memory.prefix.length)] if memory.prefix else []
        spans.append((memory, end))
        query = query.swapaxes(0, 1).reshape(self.groups, -1, self.width) * np.float32(self.width**-0.5)
        scores = np.concatenate([query @ m.keys[layer, :, :n].swapaxes(1, 2) for m, n in spans], axis=2)
        future = np.triu(np.full((count, count), -np.inf, np.float32), 1)
        scores[:, :, -count:] += np.tile(future, (query.shape[1] // count, 1))
        scores = np.exp(scores - scores.max(axis=2, keepdims=True))
        parts = np.split(scores, [n for _, n in spans[:-1]], axis=2)
        heard = sum(part @ m.values[layer, :, :n] for part, (m, n) in zip(parts, spans, strict=True))
        heard /= scores.sum(axis=2, keepdims=True)
        return heard.reshape(-1, count, self.width).swapaxes(0, 1).reshape(count, -1)

    def _apply(self, rows: Array, name: str) -> Array:
        return (self._weights[name] @ rows.T).T

    def _norm(self, rows: Array, name: str) -> Array:
        return rows / np.sqrt((rows * rows).mean(axis=1, keepdims=True) + self._epsilon) * self._weights[name]


def _quarter_turn(heads: Array) -> Array:
    first, second = np.split(heads, 2, axis=2)
    return np.concatenate([-second, first], axis=2)


def _read_bfloat16(path: Path) -> dict[str, Array]:
    """A bfloat16 is the upper half of a float32."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            low, high = entry["data_offsets"]
            halves = np.asarray(data[start + low : start + high]).view(np.uint16)
            values = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
            weights[name.removeprefix("model.").removesuffix(".weight")] = values
    return weights
