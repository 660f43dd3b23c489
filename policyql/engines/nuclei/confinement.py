"""Decides from its text whether a nuclei template stays on the server that it is given.

nuclei goes wherever a template says, so this is an allow-list: a section, key or address that is not known
to stay on the target is refused.

    path: ["{{BaseURL}}/login"]         stays
    path: ["{{BaseURL}}{{page}}"]       stays if the template lists the pages, and each starts with `/`
    path: ["{{BaseURL}}.example/"]      is refused: the text runs on into the host's name
    path: ["{{BaseURL}}/?to=//other"]   stays: a test's server fetches nothing

What is computed while scanning cannot be seen here, such as an `@Host` line inside a decoded value. So run a
confined template behind a `loopback.gate.Gate` too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import yaml

from policyql.diagnostics import quoted
from policyql.engines.nuclei.flow_confinement import FlowError, names_set_by
from policyql.importers.refusal import RefusalError
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping
from policyql.importers.yaml.loading import load_documents

_PROTOCOLS = {"http": "http", "requests": "http", "tcp": "tcp", "network": "tcp", "ssl": "ssl"}
_SECTIONS = {"id", "info", "variables", "constants", "flow", "stop-at-first-match", *_PROTOCOLS}
_COMMON_KEYS = {"id", "matchers", "matchers-condition", "extractors"}
_REPEATING_KEYS = {"attack", "payloads", "threads", "stop-at-first-match", "read-all"}
_BLOCK_KEYS = {
    "http": {
        *_COMMON_KEYS, *_REPEATING_KEYS, "name", "method", "path", "raw", "body", "headers", "unsafe",
        "redirects", "host-redirects", "protocol-redirects", "max-redirects", "max-size", "race",
        "race_count", "cookie-reuse", "disable-cookie", "req-condition", "skip-variables-check",
        "iterate-all", "digest-username", "digest-password", "disable-path-automerge", "skip-secret-file",
    },
    # `port` gives way to the target's own, unless `exclude-ports` lists that.
    "tcp": {*_COMMON_KEYS, *_REPEATING_KEYS, "host", "port", "exclude-ports", "inputs", "read-size"},
    "ssl": {
        *_COMMON_KEYS, "address", "min_version", "max_version", "cipher_suites", "scan_mode",
        "tls_version_enum", "tls_cipher_enum", "tls_cipher_types",
    },
}  # fmt: skip
# These are harmless while they are false.
_SWITCHES = ("self-contained", "pipeline", "global-matchers")
TARGET_NAMES = {"BaseURL", "RootURL", "Hostname", "Host", "Port", "Scheme", "Path"}
_ADDRESS = r"(?:\{\{Hostname\}\}|\{\{Host\}\}:\{\{Port\}\})"
_ORIGIN = r"\{\{(?:BaseURL|RootURL)\}\}|(?:https?|\{\{Scheme\}\})://" + _ADDRESS
# nuclei sends a raw request to the target, and takes only the path from its first line.
_RAW_PATH = r"\Z|[?*]|/(?!/+[\w-]+\.\w+[:/]?\Z)|\{\{|[\w%.~-]+(?:[/?;]|\Z)"
# Of all helpers in the supported versions, these open connections of their own.
_CONNECTING = r"(?i)(?<![\w.])(resolve|jarm|public_?ip|llm_?prompt)\s*\("
# No system hands out a lower port to a server that asks for any.
_LOWEST_FREE_PORT = 1024
_MOST_SPELLINGS = 50_000

RUNS_INTO_THE_PORT = "it has text right after `{{BaseURL}}` that could change the host or the port"


class NotConfinedError(Exception):
    """The template could reach past its target. The text says how, as a clause that starts with "it"."""


class Confined(NamedTuple):
    # What to run: the template, with each word list written out where it names one.
    text: str
    # Of "http", "tcp" and "ssl".
    protocols: frozenset[str]
    # Whether it would follow a redirect to another host.
    follows_redirects: bool
    uses_callbacks: bool
    # Whether it is confined only if the target's URL has a path, since text follows `{{BaseURL}}` directly.
    needs_base_path: bool
    # Whether a tcp block reads between its writes.
    has_dialogue: bool = False


def escape_route(text: str, read_word_list: Callable[[str], bytes] | None = None) -> str | None:
    """How the template could leave a target that has no base path, or None if it cannot."""
    try:
        return RUNS_INTO_THE_PORT if confine(text, read_word_list).needs_base_path else None
    except NotConfinedError as error:
        return str(error)


def follows_redirects(text: str) -> bool:
    """`Confined.follows_redirects`, for a template that is trusted otherwise."""
    return any(_follows_redirects_away(block) for _, block in _blocks(_load(text)))


def confine(
    text: str, read_word_list: Callable[[str], bytes] | None = None, inputs: Mapping[str, bytes] = {}
) -> Confined:
    """`inputs` are what will be given with `-var`. Raises `NotConfinedError`."""
    try:
        if (written_out := _with_lists_written_out(text, _load(text), read_word_list)) != text:
            # What is judged is the very text that will run.
            return confine(written_out, None, inputs)
        return _Template(text, inputs).confined()
    except RefusalError as refusal:
        raise NotConfinedError(f"it cannot be vetted: {refusal.message}") from None


def _load(text: str) -> YamlMapping:
    """Reads the text as nuclei does, and refuses what YAML readers differ on."""
    if "!include" in text:
        raise NotConfinedError("it includes another file")
    # nuclei fills these in before it parses. Keeping the length keeps the positions.
    text = re.sub(r"\{\{randstr(?:_[a-z0-9_]*)?\}\}", lambda found: "r" * len(found[0]), text)
    documents = load_documents(text)
    if len(documents) != 1 or not isinstance(documents[0], YamlMapping) or "id" not in documents[0]:
        raise NotConfinedError("it is not one nuclei template")
    if "<<" in text and _merges_maps(text):
        raise NotConfinedError("it merges maps with `<<`, which YAML readers do in different ways")
    return documents[0]


def _merges_maps(text: str) -> bool:
    try:
        return any(getattr(event, "value", "") == "<<" for event in yaml.parse(text))
    except yaml.YAMLError:
        return True


def _blocks(document: YamlMapping) -> list[tuple[str, YamlMapping]]:
    return [(protocol, block) for key, protocol in _PROTOCOLS.items() for block in document.mappings(key)]


def _with_lists_written_out(text: str, document: YamlMapping, read: Callable[[str], bytes] | None) -> str:
    """nuclei then opens no file. A payload that is one line of text names one."""
    payloads = [
        value for _, block in _blocks(document) for value in block.mapping("payloads").values.values()
    ]
    files = {
        value.span: value.text for value in payloads if isinstance(value, Scalar) and "\n" not in value.text
    }
    for (start, end), name in sorted(files.items(), reverse=True):
        try:
            if read is None:
                raise OSError("no files can be read here")
            lines = [line.removesuffix("\r") for line in read(name).decode().split("\n")]
        except (OSError, UnicodeDecodeError) as error:
            reason = (
                (error.strerror or str(error)).lower() if isinstance(error, OSError) else "it is not UTF-8"
            )
            raise NotConfinedError(
                f"it names the word list {quoted(name)}, which is not read: {reason}"
            ) from None
        listed = yaml.safe_dump(
            list(filter(None, lines)), default_flow_style=True, default_style='"', width=1e9
        )
        text = text[:start] + listed.strip() + text[end:]
    return text


def _scalars(value: Value, key: str = "") -> Iterator[tuple[str, Scalar]]:
    """All the text in a value, each piece with the key that it stands under."""
    if isinstance(value, Scalar):
        yield key, value
    elif isinstance(value, Sequence):
        for item in value.items:
            yield from _scalars(item, key)
    else:
        yield from ((key, name) for name in value.keys.values())
        for name, item in value.values.items():
            yield from _scalars(item, name)


class _Template:
    def __init__(self, text: str, inputs: Mapping[str, bytes]) -> None:
        self.text = text
        self.document = _load(text)
        self.blocks = _blocks(self.document)
        # The values that a name may have, and the names that get one only while scanning.
        self.values: dict[str, list[str]] = defaultdict(list)
        self.computed: set[str] = set()
        for name, value in inputs.items():
            self.values[name].append(value.decode(errors="replace"))
        self.spellings_left = _MOST_SPELLINGS
        self.needs_base_path = False

    def confined(self) -> Confined:
        _allow_only(self.document, _SECTIONS)
        if not self.blocks:
            raise NotConfinedError("it has no `http`, `tcp` or `ssl` section")
        self._gather_names()
        for name, section in self.document.values.items():
            if name != "info":
                for key, scalar in _scalars(section, name):
                    _check_text(key, scalar.text)
        for value in (value for values in self.values.values() for value in values):
            _check_text("", value)
        for protocol, block in self.blocks:
            _allow_only(block, _BLOCK_KEYS[protocol])
            {"http": self._check_http, "tcp": _check_tcp, "ssl": _check_ssl}[protocol](block)
        return Confined(
            self.text,
            frozenset(protocol for protocol, _ in self.blocks),
            any(_follows_redirects_away(block) for _, block in self.blocks),
            re.search("interactsh[-_]", self.text) is not None,
            self.needs_base_path,
            any(each.integer("read") for _, block in self.blocks for each in block.mappings("inputs")),
        )

    def _gather_names(self) -> None:
        sections = [self.document.mapping("variables"), self.document.mapping("constants")]
        for section in sections + [block.mapping("payloads") for _, block in self.blocks]:
            for name in section.keys:
                texts = [each.text for _, each in _scalars(section.values[name])] if name in section else [""]
                is_lines = section not in sections and isinstance(section.values.get(name), Scalar)
                self.values[name] += texts[0].split("\n") if is_lines else texts
        for _, block in self.blocks:
            self.computed |= {
                each.text("name") for key in ("extractors", "inputs") for each in block.mappings(key)
            }
        try:
            self.computed |= names_set_by(self.document.text("flow"))
        except FlowError as error:
            raise NotConfinedError(f"its `flow` {error}") from None
        if redefined := sorted(TARGET_NAMES & {*self.values, *self.computed}):
            raise NotConfinedError(f"it redefines `{{{{{redefined[0]}}}}}`, which is a part of the target")

    def _check_http(self, block: YamlMapping) -> None:
        for path in block.scalars("path"):
            for url in self._spellings(path.text.strip(), f"(?:{_ORIGIN})?"):
                self._check_url(url)
        for raw in block.scalars("raw"):
            first_line = re.sub(r"\A(?:\s*@.*)*\s*", "", raw.text).partition("\n")[0]
            for path_text in self._spellings("".join(first_line.split()[1:2]), ""):
                if not re.match(_RAW_PATH, re.sub(r"\A\{\{(?:Base|Root)URL\}\}\Z", "/", path_text)):
                    raise NotConfinedError(
                        f"it has a raw request for {quoted(path_text)}, which is not a path"
                    )

    def _check_url(self, url: str) -> None:
        if not (origin := re.match(_ORIGIN, url)):
            raise NotConfinedError(f"it has the URL {quoted(url)}, which does not begin with the target")
        rest = url[origin.end() :]
        if rest[:1] in ("", "/", "?", "#"):
            return
        if origin[0] != "{{BaseURL}}" or re.match(r"[@:.](?!\./)", rest):
            raise NotConfinedError(f"it has the URL {quoted(url)}, which could name another host or port")
        self.needs_base_path = True

    def _spellings(self, text: str, prefix: str) -> Iterator[str]:
        """What the text may become, as far as a name that follows the prefix can be filled in."""
        pending = [text]
        while pending:
            text = pending.pop()
            self.spellings_left -= 1
            if self.spellings_left < 0:
                raise NotConfinedError("it has too many URLs to vet, or variables that use each other")
            found = re.match(f"({prefix})" + r"\{\{([\w-]+)\}\}", text)
            name = found[2] if found else ""
            values = ["", "/"] if name == "Path" else self.values.get(name, [])
            if found:
                pending += {found[1] + value + text[found.end() :] for value in values}
            if not values or name in self.computed:
                yield text


def _allow_only(mapping: YamlMapping, known: Collection[str]) -> None:
    for key in mapping.values:
        if key not in known and (key not in _SWITCHES or mapping.flag(key)):
            raise NotConfinedError(f"it uses {quoted(key)}, which is not known to stay on the target")


def _check_text(key: str, text: str) -> None:
    # nuclei looks for this line in the whole request, after it has filled in the values.
    if re.search(r"(?i)@host\s*:", text):
        raise NotConfinedError("it has an `@Host` line")
    # An expression may spell a name with backslashes.
    expressions = (text if key == "dsl" else re.sub(r"\A.*?(?:\{\{|§|\Z)", "", text, flags=re.S)).replace(
        "\\", ""
    )
    if helper := re.search(_CONNECTING, expressions):
        raise NotConfinedError(f"it calls {quoted(helper[1])}, which makes connections of its own")


def _check_tcp(block: YamlMapping) -> None:
    for host in block.scalars("host"):
        if not re.fullmatch(f"(?:tls://)?{_ADDRESS}", host.text):
            raise NotConfinedError(f"it has the `host` {quoted(host.text)}, which is not the target")
    if any(int(port[:6]) >= _LOWEST_FREE_PORT for port in re.findall("[0-9]+", block.text("exclude-ports"))):
        raise NotConfinedError("its `exclude-ports` could send it to its own `port`")


def _check_ssl(block: YamlMapping) -> None:
    if not re.fullmatch(_ADDRESS, block.text("address")):
        raise NotConfinedError(
            f"it has the `address` {quoted(block.text('address'))}, which is not the target"
        )


def _follows_redirects_away(block: YamlMapping) -> bool:
    if block.flag("redirects") or block.flag("protocol-redirects"):
        return True
    # To nuclei the same host is the one in the Host header, and an unsafe request follows any redirect.
    hosts = [value.text for name, value in block.mapping("headers").entries() if name.text.lower() == "host"]
    hosts += [host for raw in block.scalars("raw") for host in re.findall(r"(?im)^\s*host:(.*)", raw.text)]
    names_another = any(not re.fullmatch(_ADDRESS, host.strip()) for host in hosts)
    return block.flag("host-redirects") and (block.flag("unsafe") or names_another)
