"""The request blocks of a template, and what can be told of them before they are translated."""

import re
from functools import cached_property
from typing import Literal, TypeAlias

from policyql.importers.refusal import malformed, unsupported_request
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping

Protocol: TypeAlias = Literal["http", "tcp", "ssl"]

_SHARED_KEYS = (
    "id", "attack", "payloads", "threads", "stop-at-first-match", "read-all",
    "matchers", "matchers-condition", "extractors",
)  # fmt: skip
# What a rule has no form for. A key that is false or empty is harmless.
_UNSUPPORTED = {
    "fuzzing": "fuzzing rules",
    "analyzer": "response analyzers",
    "pre-condition": "fuzzing rules",
    "race": "racing requests",
    "pipeline": "pipelined requests",
    "signature": "signed requests",
    "digest-username": "digest authentication",
    "self-contained": "requests that do not address the target",
    "global-matchers": "matchers on other templates' responses",
    "protocol-redirects": "redirects limited to one scheme",
    "exclude-ports": "excluded ports",
}
_TLS_UNSUPPORTED = {
    "cipher_suites": "a choice of cipher suites",
    "scan_mode": "a choice of TLS library",
    "tls_version_enum": "a list of all TLS versions",
    "tls_cipher_enum": "a list of all cipher suites",
    "tls_cipher_types": "a list of all cipher suites",
}
_KEYS: dict[Protocol, frozenset[str]] = {
    "http": frozenset(
        (
            *_SHARED_KEYS,
            *_UNSUPPORTED,
            *("name", "path", "raw", "method", "body", "headers", "unsafe", "max-size", "iterate-all"),
            *("redirects", "host-redirects", "max-redirects", "disable-path-automerge"),
            *("skip-variables-check", "cookie-reuse", "disable-cookie", "req-condition", "skip-secret-file"),
            *("race_count", "digest-password", "pre-condition-operator"),
            *("pipeline-concurrent-connections", "pipeline-requests-per-connection"),
        )
    ),
    "tcp": frozenset((*_SHARED_KEYS, "host", "inputs", "port", "exclude-ports", "read-size")),
    "ssl": frozenset(
        (
            "id",
            "address",
            "min_version",
            "max_version",
            "matchers",
            "matchers-condition",
            "extractors",
            *_TLS_UNSUPPORTED,
        )
    ),
}
# The keys that can list a block's requests. A tcp block sends the same to each of its hosts.
_LISTING_KEYS: dict[Protocol, tuple[str, ...]] = {
    "http": ("path", "raw"),
    "tcp": ("host",),
    "ssl": ("address",),
}
# The keys whose text is sent.
REQUEST_KEYS = ("path", "raw", "body", "headers", "inputs", "host")
_PROTOCOLS: dict[str, Protocol] = {
    "http": "http",
    "requests": "http",
    "tcp": "tcp",
    "network": "tcp",
    "ssl": "ssl",
}


class RequestBlock:
    """An item of `http:`, `tcp:` or `ssl:`. `position` counts from 1, like `http(2)` in a flow."""

    def __init__(self, protocol: Protocol, position: int, written: YamlMapping, is_alone: bool) -> None:
        written.allow_only(_KEYS[protocol])
        for key, value in written.values.items():
            is_off = isinstance(value, Scalar) and value.text.lower() in ("false", "")
            if (what := _UNSUPPORTED.get(key) or _TLS_UNSUPPORTED.get(key)) and not is_off:
                raise unsupported_request(written.span_of(key), f"{what} cannot be imported")
        self.protocol = protocol
        self.position = position
        self.written = written
        # What a flow may call it, and the prefix of the names for its response.
        self.id = written.text("id") or (protocol if is_alone else f"{protocol}_{position}")
        # The names that stand for a callback host: nuclei's own, and the variables that hold it.
        self.callback_names = ["interactsh-url"]
        self._texts: dict[tuple[str, ...], str] = {}
        self.matchers = written.mappings("matchers")
        self.extractors = written.mappings("extractors")
        self.is_raw = "raw" in written
        if self.is_raw and "path" in written:
            raise unsupported_request(
                written.span_of("raw"), "a block with both `path` and `raw` cannot be imported"
            )
        self.requests = [entry for key in _LISTING_KEYS[protocol] for entry in written.scalars(key)]
        if not self.requests:
            wanted = " or ".join(f"`{key}`" for key in _LISTING_KEYS[protocol])
            raise unsupported_request(written.span_of(""), f"a block with no {wanted} cannot be imported")

    @cached_property
    def internal_names(self) -> list[str]:
        """One name for each internal extractor: the empty text if it has none."""
        return [extractor.text("name") for extractor in self.extractors if extractor.flag("internal")]

    @cached_property
    def needs_all_matchers(self) -> bool:
        return self.written.choice("matchers-condition", ("or", "and")) == "and"

    @cached_property
    def sends_what_it_extracts(self) -> bool:
        return any(self.mentions(name, *REQUEST_KEYS) for name in self.internal_names if name)

    @cached_property
    def read_names(self) -> list[str]:
        """The names that a tcp block gives to what it reads between its inputs."""
        return [entry.text("name") for entry in self.written.mappings("inputs") if "name" in entry]

    @cached_property
    def reports(self) -> bool:
        """Whether the block can print a finding."""
        return not all(operator.flag("internal") for operator in (self.matchers or self.extractors))

    @cached_property
    def compares_responses(self) -> bool:
        """Whether a matcher or extractor names a response by number, as in `body_2`."""
        operators = (*self.matchers, *self.extractors)
        texts = [
            item.text for operator in operators for key in ("dsl", "part") for item in operator.scalars(key)
        ]
        return any(piece[:1].isdigit() for text in texts for piece in text.split("_")[1:])

    @cached_property
    def is_one_safe_request(self) -> bool:
        """Whether the block sends just one GET or HEAD, which does no harm if it is repeated."""
        if self.protocol != "http" or len(self.requests) > 1 or "payloads" in self.written:
            return False
        if self.is_raw:
            return bool(re.match(r"\s*(?:@.*\n\s*)*(?:GET|HEAD) ", self.requests[0].text))
        return self.written.text("method").strip().upper() in ("", "GET", "HEAD")

    @cached_property
    def reports_on_callback(self) -> bool:
        """When a callback comes, nuclei runs the matchers again, and then overlooks `internal`."""
        return bool(self.matchers) and any(self.mentions(name, *REQUEST_KEYS) for name in self.callback_names)

    def tests(self, name: str) -> bool:
        """Whether a matcher's expression or part has this name as a whole word."""
        texts = [item.text for each in self.matchers for key in ("dsl", "part") for item in each.scalars(key)]
        return any(name in re.findall(r"[\w-]+", text) for text in texts)

    def mentions(self, name: str, *keys: str) -> bool:
        """Whether the name occurs anywhere in the text under those keys."""
        if keys not in self._texts:
            values = [self.written.values[key] for key in keys if key in self.written]
            self._texts[keys] = "\0".join(map(_all_text, values))
        return name in self._texts[keys]


def read_blocks(document: YamlMapping) -> list[RequestBlock]:
    blocks: list[RequestBlock] = []
    for key in document.values:
        if protocol := _PROTOCOLS.get(key):
            if any(block.protocol == protocol for block in blocks):
                raise malformed(
                    document.span_of(key), f"`{key}` is another name for a key that is already here"
                )
            written = document.mappings(key)
            blocks += [
                RequestBlock(protocol, position, block, len(written) == 1)
                for position, block in enumerate(written, 1)
            ]
    if not blocks:
        raise malformed(
            document.span_of("id"), "the template has no requests", "add an `http` or `tcp` block"
        )
    variables = document.mapping("variables").values
    holders = [name for name, value in variables.items() if "{{interactsh-url}}" in _all_text(value)]
    for block in blocks:
        block.callback_names += holders
    return blocks


def _all_text(value: Value) -> str:
    if isinstance(value, Scalar):
        return value.text
    return "\0".join(map(_all_text, value.items if isinstance(value, Sequence) else value.values.values()))
