"""Builds the syntax tree while parsing. Each method is a rule or an alias of grammar/policyql.lark."""

import re
from typing import Any, Literal, TypeVar

from policyql import limits
from policyql.diagnostics import Edit, Report, quoted
from policyql.node import Node
from policyql.source import Source, Span, make_span
from policyql.syntax import literals, nodes
from policyql.syntax.lalr import Token, TooDeepError, UnexpectedTokenError, parser_for

Children = list[Any]
N = TypeVar("N", bound=Node)

_FOREIGN_OPERATORS = {
    "&&": "and", "&": "and", "AND": "and", "||": "or", "|": "or", "OR": "or", "!": "not", "NOT": "not",
    "=": "==", "===": "==", "!==": "!=", "<>": "!=", "=>": ">=", "=<": "<=",
    "=~": "matches", "!~": "not matches",
}  # fmt: skip


class Transformer:
    def __init__(self, source: Source, report: Report) -> None:
        self.source = source
        self.report = report
        # Kept as they are finished, so that they survive an error further down.
        self.rules: list[nodes.Rule] = []
        # Lines on which a string ended too early: what follows there is not worth a second error.
        self.broken_lines: set[int] = set()
        self._depths: dict[int, int] = {}

    def start(self, children: Children) -> Children:
        return children

    def insertion(self, children: Children) -> Any:
        return children[0]

    def rule(self, children: Children) -> nodes.Rule:
        self._depths.clear()
        self.rules.append(nodes.Rule(children[1], children[2].items, _span(children)))
        return self.rules[-1]

    def rule_id(self, children: Children) -> nodes.Name:
        span = _span(children)
        return nodes.Name(self.source[span], span)

    def block(self, children: Children) -> "_Block":
        items: list[Any] = []
        reported: dict[int, list[nodes.Name]] = {}
        for child in children:
            if isinstance(child, nodes.Name):
                reported.setdefault(len(items) - 1, []).append(child)
            elif not isinstance(child, Token):
                items.append(child)
        for at, names in reported.items():
            items[at] = nodes.Reported((*items[at].names, *names), items[at].span.to(names[-1].span))
        return _Block(tuple(items), _span(children))

    def field(self, children: Children) -> nodes.Field:
        return nodes.Field(self.name(children), children[2], _span(children))

    def let(self, children: Children) -> nodes.Let:
        return nodes.Let(children[1], children[3], _span(children))

    def input(self, children: Children) -> nodes.Input:
        return nodes.Input(children[1], children[3] if len(children) > 2 else None, _span(children))

    def report_item(self, children: Children) -> nodes.Reported:
        return nodes.Reported((children[1],), _span(children))

    def step(self, children: Children) -> nodes.Step:
        loop = children[2] if len(children) == 4 else None
        return nodes.Step(children[0].text, children[1], loop, children[-1].items, _span(children))

    def loop(self, children: Children) -> nodes.Loop:
        return nodes.Loop(tuple(children[1:-1:2]), children[-1], _span(children))

    def request(self, children: Children) -> nodes.Request:
        return nodes.Request(self.name(children), children[1], _span(children))

    def header(self, children: Children) -> nodes.Header:
        return nodes.Header(children[1], children[3], _span(children))

    def match(self, children: Children) -> nodes.Match:
        return nodes.Match(children[1], _span(children))

    def capture(self, children: Children) -> nodes.Capture:
        return nodes.Capture(children[1], children[-1], len(children) == 5, _span(children))

    def test(self, children: Children) -> nodes.Test:
        verdict = children[2].text if len(children) == 4 else ""
        if verdict not in ("fires", "silent"):
            help = (
                "after its name write `fires` if the rule must report this server, or `silent` if it must not"
            )
            self.report.error("bad-test", children[-2].span, "a test is either `fires` or `silent`", help)
        return nodes.Test(children[1], verdict != "silent", children[-1].items, _span(children))

    def reply(self, children: Children) -> nodes.Reply:
        otherwise = children[0].kind == "OTHERWISE"
        request = children[1] if isinstance(children[1], nodes.Request) else None
        when = children[-2] if len(children) == (3 if otherwise else 4) else None
        kind: Literal["http", "tcp", "otherwise"] = "otherwise" if otherwise else "http" if request else "tcp"
        return nodes.Reply(kind, request, when, children[-1].items, _span(children))

    def when(self, children: Children) -> Any:
        return children[1]

    def expect(self, children: Children) -> nodes.Expect:
        return nodes.Expect(children[1], _span(children))

    def logic(self, children: Children) -> nodes.Logic:
        operators = [self._operator(token) for token in children[1::2]]
        operands = children[::2]
        logic = nodes.Logic("and" if operators[0] == "and" else "or", tuple(operands), _span(children))
        return self._nest(logic, operands)

    def negation(self, children: Children) -> nodes.Not:
        # `!a == b` groups differently in the languages that it comes from.
        self._operator(
            children[0], safe=not isinstance(children[1], nodes.Compare) or self._grouped(children[1])
        )
        return self._nest(nodes.Not(children[1], _span(children)), children)

    def compare(self, children: Children) -> nodes.Expression:
        left, token, right = children
        if token.text == "=" and self._follows_header(left):
            message, fix = "a header's name is followed by `:`", Edit(Span(left.span.end, token.end), ":")
            self.report.error("foreign-syntax", token.span, message, "write `:` in place of `=`", fix)
            return nodes.Name("", _span(children))
        operator = self._operator(token)
        if operator.endswith("matches"):
            search = nodes.Search("matches", left, right, None, operator != "matches", _span(children))
            return self._nest(search, children)
        return self._nest(nodes.Compare(operator, left, right, _span(children)), children)

    def membership(self, children: Children) -> nodes.Membership:
        membership = nodes.Membership(children[0], children[-1], self._negated(children), _span(children))
        return self._nest(membership, children)

    def search(self, children: Children) -> nodes.Search:
        negated = self._negated(children)
        operator, *quantifier = (token.text for token in children[1 + negated : -1])
        search = nodes.Search(
            operator,
            children[0],
            children[-1],
            quantifier[0] if quantifier else None,
            negated,
            _span(children),
        )
        return self._nest(search, children)

    def arithmetic(self, children: Children) -> nodes.Arithmetic:
        operators = tuple(token.text for token in children[1::2])
        return self._nest(nodes.Arithmetic(operators, tuple(children[::2]), _span(children)), children)

    def negate(self, children: Children) -> nodes.Negate:
        return self._nest(nodes.Negate(children[1], _span(children)), children)

    def call(self, children: Children) -> nodes.Call:
        return self._nest(nodes.Call(children[0], tuple(children[2:-1:2]), _span(children)), children)

    def group(self, children: Children) -> Any:
        return self._nest(children[1].replace(span=_span(children)), children)

    def list_of(self, children: Children) -> nodes.ListOf:
        return self._nest(nodes.ListOf(tuple(children[1:-1:2]), _span(children)), children)

    def mapping(self, children: Children) -> nodes.Mapping:
        return nodes.Mapping(tuple(child for child in children if type(child) is tuple), _span(children))

    def entry(self, children: Children) -> tuple[nodes.Expression, nodes.Expression]:
        return self.name(children) if isinstance(children[0], Token) else children[0], children[2]

    def name(self, children: Children) -> nodes.Name:
        return nodes.Name(children[0].text, children[0].span)

    reported = name

    def boolean(self, children: Children) -> nodes.Boolean:
        return nodes.Boolean(children[0].text == "true", children[0].span)

    def number(self, children: Children) -> nodes.Expression:
        return literals.number(children[0], self.report)

    def text(self, children: Children) -> nodes.Text:
        return literals.text(children[0], self.report, self._inserted)

    def _inserted(self, start: int, limit: int) -> tuple[nodes.Expression | None, int]:
        parser, text = parser_for("policyql"), self.source.text
        depth, end = 1, limit
        for mark in re.compile(r"""[()"`\\'“”„‘’#]""").finditer(text, start, limit):
            depth += (mark[0] == "(") - (mark[0] == ")")
            if depth == 0 or mark[0] not in "()":
                end = mark.start()
                break
        if depth == 0:
            tokens, ignored = parser.tokenise(text, start, end)
            try:
                if not ignored:
                    return parser.parse(tokens, self, "insertion"), end + 1
            except UnexpectedTokenError:
                pass
        if text[end : end + 1] in ('"', "`") and depth > 1:
            message = "an insertion cannot hold a string literal"
            help = "give the value a name with `let` or `capture`, and insert that name"
        else:
            message = "`\\(` starts an insertion, but no expression and `)` follow"
            help = "write `\\(name)` to insert a value; for a regex use backticks, which keep backslashes"
        self.report.error("bad-insertion", Span(start - 2, min(end + 1, limit)), message, help)
        self.broken_lines.add(self.source.position(start)[0])
        return None, limit

    def _follows_header(self, name: nodes.Expression) -> bool:
        start = name.span.start
        return isinstance(name, nodes.Text) and self.source.text.endswith("header ", 0, start)

    def _negated(self, children: Children) -> bool:
        return children[1].kind == "NOT" and self._operator(children[1]) == "not"

    def _grouped(self, expression: nodes.Compare) -> bool:
        return expression.span.start < expression.left.span.start

    def _operator(self, token: Token, safe: bool = True) -> str:
        """The operator that was meant, after reporting a spelling from another language."""
        meant = _FOREIGN_OPERATORS.get(token.text)
        if meant is None:
            return token.text
        spelling, text = meant, self.source.text
        if meant[0].isalpha():
            spelling = (
                " " * (text[token.start - 1] not in " \t\n(") + meant + " " * (not text[token.end].isspace())
            )
        message = f"{quoted(token.text)} is not an operator"
        fix = Edit(token.span, spelling, safe)
        self.report.error("foreign-operator", token.span, message, f"write `{meant}`", fix)
        return meant

    def _nest(self, made: N, children: Children) -> N:
        """Bounds the depth here, so that every later stage may recurse."""
        depths = self._depths
        depth = 1 + max([depths.pop(id(child), 0) for child in children])
        if depth > limits.NESTING:
            raise TooDeepError(_span(children))
        depths[id(made)] = depth
        return made


class _Block:
    __slots__ = ("items", "span")

    def __init__(self, items: tuple[nodes.Item, ...], span: Span) -> None:
        self.items = items
        self.span = span


def _span(children: Children) -> Span:
    return make_span((children[0].span[0], children[-1].span[1]))
