"""Finds the rule in what a model really sends: prose, fences, unclosed tags and broken JSON."""

import html
import json
import re
from contextlib import suppress

TOOL_NAME = "submit_rule"
PROBE_TOOL_NAME = "send_request"

_START = re.compile(r"(?:\b|(?<=\\n))rule[ \t]+[^\s{}\"`]{1,200}\s{0,20}\{")
_OPENS_DEFINITION = r'(?:use +\\*"|let +\w+ *=|define +\w+\()'
_DEFINITION = re.compile(rf"(?:\b|(?<=\\n)){_OPENS_DEFINITION}")
# Lines of definitions. Prose starts at the margin, and the later lines of a definition do not.
_DEFINITIONS = re.compile(
    rf"^[ \t]*+{_OPENS_DEFINITION}.*+(?:\n(?![ \t]*+```)(?:(?:[ \t}}\]#]|{_OPENS_DEFINITION}).*+|$))*+",
    re.MULTILINE,
)
_WRAPPER_END = re.compile(rf"</(?:{TOOL_NAME}|rule|parameter)>|\]\]>")
# What can hide a brace, then the braces, then what shows that an unfinished rule has ended.
_PIECE = re.compile(
    r'"""(?:\\.|[^\\])*?"""|"(?:\\.|[^"\\\n])*"|(?P<stop>^[ \t]*```|</\w+>|\]\]>)|`[^`]*`|#[^\n]*|[{}]',
    re.MULTILINE | re.DOTALL,
)
_JSON_ESCAPED = re.compile(r'[ \t]*\\+[nr]|[^"]*\\"')
_JSON_ESCAPES = re.compile(r"""(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))+|\\'""")
_FENCE = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_TAG = re.compile(rf"<{TOOL_NAME}(?:\s[^<>]*)?>(.*?)(?:</{TOOL_NAME}>|\Z)", re.DOTALL)
_PROBE_TAG = re.compile(rf"<{PROBE_TOOL_NAME}(?:\s[^<>]*)?>(.*?)(?:</{PROBE_TOOL_NAME}>|\Z)", re.DOTALL)
_PROBE_START = re.compile(r"\b(?:http|tcp|tls)[ \t]+probe\s{0,20}\{")
_MOST_SEARCHED = 256 * 1024


def find_rule(text: str) -> str | None:
    """The rule that a reply submits. Failing that, whatever it put in the tag or a fence."""
    text = without_thinking(text[:_MOST_SEARCHED])
    tags = [tag for tag in _TAG.finditer(text) if _START.search(tag[1])]
    rules = _rules(text[tags[-1].start(1) :] if tags else text)
    if rules:
        # Outside the tag, models show their drafts first.
        return rules[0 if tags else -1].rstrip() + "\n"
    wrapped = _TAG.search(text)
    return fenced(text) or (wrapped and wrapped[1].strip()) or None


def holds_rule(text: str) -> bool:
    return bool(_START.search(text))


def find_probes(text: str) -> list[str]:
    """The requests that a message asks for: those in the tag, or in a message with no rule, the steps."""
    text = without_thinking(text[:_MOST_SEARCHED])
    probes = [tag[1].strip() for tag in _PROBE_TAG.finditer(text) if tag[1].strip()]
    if probes or holds_rule(text):
        return probes
    position = 0
    while start := _PROBE_START.search(text, position):
        position = _end_of_step(text, start.end())
        probes.append(text[start.start() : position])
    return probes


def probe_in_arguments(arguments: object) -> str:
    """The request in a function call's arguments, under whatever name."""
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments, strict=False)
    if isinstance(arguments, dict):
        texts = (value for value in (arguments.get("request"), *arguments.values()) if isinstance(value, str))
        return next(texts, "")
    return arguments if isinstance(arguments, str) else ""


def _end_of_step(text: str, position: int) -> int:
    depth = 1
    for piece in _PIECE.finditer(text, position):
        if piece["stop"]:
            return piece.start()
        depth += {"{": 1, "}": -1}.get(piece[0], 0)
        if depth == 0:
            return piece.end()
    return len(text)


def fenced(text: str) -> str | None:
    """The content of the first Markdown fence, which need not be closed."""
    fence = _FENCE.search(text)
    return fence[1] if fence and fence[1].strip() else None


def without_thinking(text: str) -> str:
    """Drops the reasoning that some servers leave in the content, unless nothing follows it."""
    thought, _, answer = text.partition("</think>")
    # The opening tag may have been part of the prompt.
    thinking = thought.lstrip().startswith("<think>") or thought.endswith("\n") or answer.startswith("\n")
    return answer if thinking and answer.strip() else text


def rule_in_arguments(arguments: object) -> str | None:
    """The rule in a function call's arguments, under whatever name and however they are encoded."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments, strict=False)
        except (ValueError, RecursionError):
            return find_rule(str(arguments))
    if isinstance(arguments, dict) and isinstance(named := arguments.get("rule"), str) and named.strip():
        return rule_in_input(named)
    return find_rule(arguments if isinstance(arguments, str) else json.dumps(arguments))


def rule_in_input(text: str) -> str:
    """A tool's input is meant to be the rule alone, so it is changed only when it is clearly wrapped."""
    start = _START.search(text)
    is_json_escaped = start and _JSON_ESCAPED.match(text, start.end())
    first = text.lstrip()
    is_bare = (first.startswith(("rule ", "#")) or _DEFINITION.match(first)) and not is_json_escaped
    return text if is_bare else find_rule(text) or text


def _rules(text: str) -> list[str]:
    """The finished rules, or failing that the unfinished ones, each with the definitions around it."""
    if "&quot;" in text and '"' not in text:
        text = html.unescape(text)
    # Arguments may be JSON inside a JSON string.
    for _ in range(2):
        start = _START.search(text)
        if start and _JSON_ESCAPED.match(text, start.end()):
            first = _DEFINITION.search(text, 0, start.start()) or start
            text = _JSON_ESCAPES.sub(_unescaped, text[first.start() :])
    finished: list[str] = []
    unfinished: list[str] = []
    position = 0
    while start := _START.search(text, position):
        before = _last_definitions(text[position : start.start()])
        position, closed = _end_of_rule(text, start.end())
        following = _START.search(text, position)
        after = _first_definitions(text[position : following.start() if following else len(text)])
        (finished if closed else unfinished).append(before + text[start.start() : position] + after)
    return finished or unfinished


def _last_definitions(gap: str) -> str:
    """The definitions with which the text between two rules ends."""
    runs = list(_DEFINITIONS.finditer(gap))
    return gap[runs[-1].start() :] if runs and not gap[runs[-1].end() :].strip() else ""


def _first_definitions(gap: str) -> str:
    """The definitions with which it starts."""
    run = _DEFINITIONS.search(_WRAPPER_END.split(gap, maxsplit=1)[0])
    return gap[: run.end()] if run and not gap[: run.start()].strip() else ""


def _unescaped(escapes: re.Match[str]) -> str:
    return "'" if escapes[0] == "\\'" else str(json.loads(f'"{escapes[0]}"'))


def _end_of_rule(text: str, position: int) -> tuple[int, bool]:
    """Where the rule whose `{` ends at `position` ends, and whether its closing brace was found."""
    depth = 1
    closed_at = None
    for piece in _PIECE.finditer(text, position):
        if piece["stop"]:
            return closed_at or piece.start(), closed_at is not None
        if piece[0] == "{":
            depth += 1
            # A rule's heading is shorter than 300 characters.
            if closed_at and _START.search(text, max(closed_at, piece.end() - 300), piece.end()):
                break
        elif piece[0] == "}":
            depth -= 1
            if depth > 0:
                continue
            # After one brace too many, the rest up to the unindented brace still belongs to the rule.
            if text[piece.start() - 1] == "\n":
                return piece.end(), True
            closed_at = closed_at or piece.end()
    return closed_at or len(text), closed_at is not None
