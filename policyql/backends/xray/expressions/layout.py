"""Breaks long CEL over lines, before `&&` and `||`. Only white space changes.

response.status == 200
&& (
  response.body.bcontains(b"…")
  || response.body.bcontains(b"…")
)
"""

import re

from policyql.backends.xray.expressions import cel

WIDTH = 100
_INDENT = "  "
# Operands this short, such as calls of rules, share their lines.
_SHORT = 24
_TOKEN = r'"(?:[^"\\]++|\\.)*+"|[()\[\]]| \|\| | && | \? | : '


def laid_out(source: str) -> str:
    """The source is in the canonical form that `cel` writes."""
    if len(source) <= WIDTH or not (" && " in source or " || " in source):
        return source
    broken = "\n".join(_lines(source, depth=0))
    return broken if len(broken) <= cel.MAX_LENGTH else source


def _lines(source: str, depth: int) -> list[str]:
    # Past this depth, indentation would take up most of each line.
    if len(source) <= WIDTH or depth * len(_INDENT) > WIDTH // 4:
        return [source]
    operators, operands = _split(source)
    if operators:
        return _chain(operators, operands, depth)
    if opening := re.match(r"!?\(", source):
        inner = source[opening.end() : -1]
        if _is_balanced(inner) and _split(inner)[0]:
            return [opening[0], *[_INDENT + line for line in _lines(inner, depth + 1)], ")"]
    return [source]


def _chain(operators: list[str], operands: list[str], depth: int) -> list[str]:
    lines: list[str] = []
    is_list = max(map(len, operands)) <= _SHORT
    for operator, operand in zip(["", *operators], operands, strict=True):
        first, *others = _lines(operand, depth + 1) if len(operand) > WIDTH else [operand]
        first = f"{operator} {first}".lstrip()
        if is_list and lines and len(lines[-1]) + len(first) < WIDTH:
            lines[-1] += f" {first}"
        else:
            # A chain that binds more tightly is indented. Parentheses have indented what is inside them.
            is_inner_chain = bool(others) and bool(_split(operand)[0])
            lines += [first, *[_INDENT * is_inner_chain + line for line in others]]
    return lines


def _split(source: str) -> tuple[list[str], list[str]]:
    """The outermost operators that bind least, and their operands. A choice counts as one chain."""
    found: dict[str, list[re.Match[str]]] = {"?": [], "||": [], "&&": []}
    depth = 0
    for token in re.finditer(_TOKEN, source):
        symbol = token[0].strip()
        if symbol in ("(", "["):
            depth += 1
        elif symbol in (")", "]"):
            depth -= 1
        elif depth == 0 and not symbol.startswith('"'):
            found["?" if symbol == ":" else symbol].append(token)
    tokens = next(filter(None, found.values()), [])
    starts, ends = (
        [0, *[token.end() for token in tokens]],
        [*[token.start() for token in tokens], len(source)],
    )
    return [token[0].strip() for token in tokens], [source[a:b] for a, b in zip(starts, ends, strict=True)]


def _is_balanced(source: str) -> bool:
    depth = 0
    for token in re.findall(_TOKEN, source):
        if token in ("(", ")"):
            depth += 1 if token == "(" else -1
        if depth < 0:
            return False
    return depth == 0
