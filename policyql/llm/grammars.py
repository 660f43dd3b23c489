"""The model's grammars from grammar/, in the notation that each kind of server reads."""

import json
import re
from functools import cache

from policyql.llm.fragments import ALL_FRAGMENTS, assemble
from policyql.resources import read_resource

_FILES = {"lark": "grammar/model.lark", "regex": "grammar/model-regex.lark"}
# The files keep to names, "literals", /patterns/, parentheses, `|`, `?`, `*` and `+`.
LARK_TOKEN = re.compile(r'\w+|"(?:\\.|[^"\\])*"|/(?:\\.|[^/\\])+/|\S')
PATTERN_TOKEN = re.compile(r"\[(?:\\.|[^\]\\])+\]|\{[0-9,]+\}|\\.|.")
OPERATORS = "()|?*+"
# Among the fragments, this name lets the text be a probe in place of a rule.
PROBE = "probe"
# One step, on one line or several. Its items are left to the checker, which keeps this within the budget.
PROBE_PATTERN = r"(http|tcp|tls) probe \{[^\n]*(\n [^\n]+)*\n?\}\n?"


@cache
def definition(syntax: str, fragments: frozenset[str] = ALL_FRAGMENTS) -> str:
    """What goes into a custom tool's format. It is billed as input, so it has no comments."""
    if syntax == "regex":
        return _expanded("start", _rules(syntax, fragments))
    return "".join(f"{name}: {body}\n" for name, body in _rules(syntax, fragments).items())


@cache
def gbnf(syntax: str = "lark", fragments: frozenset[str] = ALL_FRAGMENTS) -> str:
    """The same language for llama.cpp, which has no lexer: each pattern is spelt out as a rule."""
    return "".join(
        f"{_gbnf_name(name)} ::= {' '.join(map(_gbnf_token, LARK_TOKEN.findall(body)))}\n"
        for name, body in _rules(syntax, fragments | {"gbnf"}).items()
    )


def terminal(name: str) -> str:
    """The pattern of one of the Lark grammar's terminals."""
    return _expanded(name, _written_rules("lark", ALL_FRAGMENTS))


def _rules(syntax: str, fragments: frozenset[str]) -> dict[str, str]:
    rules = _written_rules(syntax, fragments)
    if PROBE in fragments:
        rules |= {"start": f"{rules['start']} | PROBE", "PROBE": f"/{PROBE_PATTERN}/"}
    return _with_flat_terminals(rules) if syntax == "lark" else rules


def _written_rules(syntax: str, fragments: frozenset[str]) -> dict[str, str]:
    """The body of each rule and terminal, on one line."""
    text = re.sub(r"(?m)^//.*\n", "", read_resource(_FILES[syntax]))
    unwrapped = re.sub(r"\s*\n +\|", " |", assemble(text, fragments))
    return dict(re.findall(r"(?m)^(\w+): (.+)$", unwrapped))


def _with_flat_terminals(rules: dict[str, str]) -> dict[str, str]:
    """Keeps the rules that `start` reaches, and makes one pattern of each terminal that they use."""
    reached = ["start"]
    for name in reached:
        if name.islower():
            used = dict.fromkeys(LARK_TOKEN.findall(rules[name]))
            reached += [token for token in used if token in rules and token not in reached]
    kept = [name for name in rules if name in reached]
    flat = {name: rules[name] for name in kept if name.islower()}
    return flat | {name: f"/{_expanded(name, rules)}/" for name in kept if name.isupper()}


def _expanded(name: str, rules: dict[str, str]) -> str:
    """One regex for a rule that is not recursive: `"a." (B | /c/)?` with `B: /b+/` gives `a\\.(b+|c)?`."""
    tokens = LARK_TOKEN.findall(rules[name])
    pattern = ""
    for previous, token, following in zip(["", *tokens[:-1]], tokens, [*tokens[1:], ""], strict=True):
        if token in OPERATORS:
            pattern += token
            continue
        if token[0] == '"':
            part = re.sub(r"[][(){}.*+?|^$\\]", r"\\\g<0>", json.loads(token)).replace("\n", r"\n")
        else:
            part = token[1:-1] if token[0] == "/" else _expanded(token, rules)
        is_whole_alternative = previous in ("", "(", "|") and following in ("", ")", "|")
        needs_group = following in ("?", "*", "+") or (not is_whole_alternative and _has_alternatives(part))
        pattern += f"({part})" if needs_group else part
    return pattern


def _has_alternatives(pattern: str) -> bool:
    depth = 0
    for token in PATTERN_TOKEN.findall(pattern):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        elif token == "|" and depth == 0:
            return True
    return False


def _gbnf_name(name: str) -> str:
    # GBNF names have no underscores, and the prefix keeps a terminal apart from a rule of the same name.
    prefix = "t-" if name.isupper() else ""
    return "root" if name == "start" else prefix + name.lower().replace("_", "-")


def _gbnf_token(token: str) -> str:
    if token[0] == "/":
        return f"({_gbnf_pattern(token[1:-1])})"
    return token if token in OPERATORS or token[0] == '"' else _gbnf_name(token)


def _gbnf_pattern(pattern: str) -> str:
    """Quotes the runs of plain characters: `abc?[0-9]` gives `"ab" "c" ? [0-9]`."""
    tokens = PATTERN_TOKEN.findall(pattern)
    parts = []
    literal = ""
    for token, following in zip(tokens, [*tokens[1:], "|"], strict=True):
        if token in OPERATORS or token[0] in "[{":
            parts += [json.dumps(literal), token] if literal else [token]
            literal = ""
            continue
        # A repeat applies to one character, so that one stands alone.
        if literal and following[0] in "?*+{":
            parts.append(json.dumps(literal))
            literal = ""
        literal += {r"\n": "\n", r"\r": "\r"}.get(token, token[-1])
    return " ".join([*parts, json.dumps(literal)] if literal else parts)
