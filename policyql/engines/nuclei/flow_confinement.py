"""Vets the JavaScript of a template's `flow`.

    for (const id of iterate(template["ids"])) { set("id", id); http(2) }

A flow may read and compute what it likes, but it may call only known functions, each by its own name. For
that to hold, it must have no way to put another function behind such a name, or to hand one to something
that calls it. So it assigns only to plain variables, and defines no function and no object.
"""

import re

from policyql.diagnostics import quoted

_TOKEN = re.compile(
    r"""(?P<skipped>[ \t\r\n]+|//[^\r\n\u2028\u2029]*|/\*.*?\*/)
      | "(?:[^"\\\r\n]|\\[^\r\n])*" | '(?:[^'\\\r\n]|\\[^\r\n])*' | `[^`\\$]*`
      | [0-9]+\.?[0-9]* | [A-Za-z_$][A-Za-z0-9_$]*
      | [=!]==? | <=(?!=) | >= | && | \|\| | \+\+ | -- | [-+*%]= | =(?!>) | [-+*%!?:;,&|(){}\[\]]
      | <(?![<!]) | >(?!>) | \.(?!\.)""",
    re.VERBOSE | re.DOTALL,
)
_FUNCTIONS = {"http", "tcp", "ssl", "set", "iterate", "log", "Dedupe", "parseInt", "String", "Number"}
# None of these calls an argument, as `map` and `JSON.parse` do.
_METHODS = {
    "Add", "Values", "charAt", "concat", "endsWith", "includes", "indexOf", "join", "pop", "push", "slice",
    "split", "startsWith", "substring", "toLowerCase", "toString", "toUpperCase", "trim",
}  # fmt: skip
_BEFORE_PARENTHESES = {"if", "for", "while", "return", "else"}
_REFUSED_WORDS = {"function", "class", "this", "async", "await", "yield", "import", "try", "with", "delete"}
_ASSIGNMENTS = {"=", "+=", "-=", "*=", "%=", "of", "in"}
_BEFORE_A_BLOCK = {"", ")", "else", "do"}


class FlowError(Exception):
    """The text follows "the flow"."""


def names_set_by(flow: str) -> set[str]:
    """The template's variables that the flow may set. Raises `FlowError`."""
    if flow.strip().endswith(".js"):
        raise FlowError("names a file")
    padded = ["", "", *_tokens(flow), "", "", ""]
    names = set()
    for position in range(2, len(padded) - 3):
        _check_token(*padded[position - 2 : position + 2])
        if padded[position] == "set":
            _, name, comma = padded[position + 1 : position + 4]
            if comma != "," or not re.fullmatch(r"""["'`][\w.-]+["'`]""", name):
                raise FlowError("sets a variable whose name is computed")
            names.add(name[1:-1])
    return names


def _tokens(flow: str) -> list[str]:
    tokens, position = [], 0
    while position < len(flow):
        if not (token := _TOKEN.match(flow, position)):
            raise _unknown(flow[position : position + 12])
        if not token["skipped"]:
            tokens.append(token[0])
        position = token.end()
    return tokens


def _check_token(earlier: str, previous: str, token: str, following: str) -> None:
    is_known_function = token in _FUNCTIONS and previous != "."
    if token in _REFUSED_WORDS or (is_known_function and following != "("):
        raise _unknown(token)
    if token == "new" and following != "Dedupe":
        raise _unknown(f"new {following}")
    if token in _ASSIGNMENTS and (earlier == "." or not _is_word(previous)):
        raise FlowError("assigns to something that is not a plain variable")
    if token == "{" and previous not in _BEFORE_A_BLOCK:
        raise FlowError("makes an object")
    # A backtick after a value calls it too.
    if token[0] in "(`" and _may_be_a_function(previous):
        known = _METHODS if earlier == "." else _FUNCTIONS | _BEFORE_PARENTHESES
        if previous not in known or token != "(":
            raise FlowError(f"calls {quoted(previous)}, which is not known to stay on the target")


def _may_be_a_function(token: str) -> bool:
    return _is_word(token) or token in (")", "]", "}", ".")


def _is_word(token: str) -> bool:
    return re.match("[A-Za-z_$]", token) is not None


def _unknown(text: str) -> FlowError:
    return FlowError(f"uses {quoted(text)}, which is not known to stay on the target")
