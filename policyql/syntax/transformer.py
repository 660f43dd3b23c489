"""Builds the syntax tree while parsing. Each public method is a rule or an alias of grammar/policyql.lark.

A method's arguments are the parts of its rule, tokens included, with None for an absent part in brackets.
So `input: "input" name ["=" expression]` is `input(keyword, name, equals, default)`.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeVar

from policyql import limits
from policyql.diagnostics import Edit, Report, quoted
from policyql.source import Source, Span, make_span
from policyql.syntax import literals, nodes
from policyql.syntax.lalr import Token, TooDeepError, UnexpectedTokenError, inline_arguments, parser_for
from policyql.syntax.nodes import Expression

E = TypeVar("E", bound=Expression)
P = TypeVar("P")
Parameters = tuple[nodes.DeclaredParameter, ...]

_FOREIGN_OPERATORS = {
    "&&": "and", "&": "and", "AND": "and", "||": "or", "|": "or", "OR": "or", "!": "not", "NOT": "not",
    "=": "==", "===": "==", "!==": "!=", "<>": "!=", "=>": ">=", "=<": "<=",
    "=~": "matches", "!~": "not matches",
}  # fmt: skip


class Located(Protocol):
    @property
    def span(self) -> Span: ...


class Braces(NamedTuple):
    """The items between `{` and `}`."""

    items: tuple[nodes.Item, ...]
    span: Span


class MapEntry(NamedTuple):
    key: Expression
    value: Expression


@inline_arguments
class Transformer:
    def __init__(self, source: Source, report: Report) -> None:
        self.source = source
        self.report = report
        # Kept as they are finished, so that they survive an error further down.
        self.rules: list[nodes.Rule] = []
        self.definitions: list[nodes.Definition] = []
        self.tests_blocks: list[nodes.Tests] = []
        # Lines on which a string ended too early: what follows there is not worth a second error.
        self.broken_lines: set[int] = set()
        # The nesting of each expression that is not yet part of another, by its identity.
        self._depths: dict[int, int] = {}

    def start(self, *items: Located) -> tuple[Located, ...]:
        return items

    def insertion(self, expression: Expression) -> Expression:
        return expression

    def use(self, keyword: Token, path: nodes.Text, _as: Token, alias: nodes.Name) -> nodes.Definition:
        return self._keep(nodes.Use(path, alias, _span(keyword, alias)))

    def constant(self, let: nodes.Let) -> nodes.Definition:
        return self._keep(let)

    def define_function(
        self, keyword: Token, name: nodes.Name, parameters: Parameters, _equals: Token, value: Expression
    ) -> nodes.Definition:
        return self._keep(nodes.DefineFunction(name, parameters, value, _span(keyword, value)))

    def define_block(
        self, keyword: Token, name: nodes.Name, parameters: Parameters, block: Braces
    ) -> nodes.Definition:
        return self._keep(nodes.DefineBlock(name, parameters, block.items, _span(keyword, block)))

    def parameters(self, *parenthesised: nodes.DeclaredParameter | Token) -> Parameters:
        return _without_tokens(parenthesised)

    def parameter(
        self, name: nodes.Name, _colon: Token | None, kind: nodes.Name | None
    ) -> nodes.DeclaredParameter:
        return nodes.DeclaredParameter(name, kind, _span(name, kind or name))

    def rule(self, keyword: Token, rule_id: nodes.Name, block: Braces) -> nodes.Rule:
        self._depths.clear()
        self.rules.append(nodes.Rule(rule_id, block.items, _span(keyword, block)))
        return self.rules[-1]

    def tests(self, keyword: Token, path: nodes.Text, block: Braces) -> nodes.Tests:
        self._depths.clear()
        self.tests_blocks.append(nodes.Tests(path, block.items, _span(keyword, block)))
        return self.tests_blocks[-1]

    def rule_id(self, *pieces: nodes.Name | Token) -> nodes.Name:
        span = _span(pieces[0], pieces[-1])
        return nodes.Name(self.source[span], span)

    def block(self, *parts: Token | nodes.Item | nodes.Name | nodes.Call) -> Braces:
        """A bare name continues the `report` before it: the grammar cannot tell its commas from others."""
        items: list[nodes.Item] = []
        further_names: dict[int, list[nodes.Name | nodes.Call]] = {}
        for part in parts:
            if isinstance(part, (nodes.Name, nodes.Call)):
                further_names.setdefault(len(items) - 1, []).append(part)
            elif not isinstance(part, Token):
                items.append(part)
        for position, names in further_names.items():
            first = items[position]
            assert isinstance(first, nodes.Reported)
            items[position] = nodes.Reported((*first.names, *names), _span(first, names[-1]))
        return Braces(tuple(items), _span(parts[0], parts[-1]))

    def field(self, word: Token, _colon: Token, value: Expression) -> nodes.Field:
        return nodes.Field(self.name(word), value, _span(word, value))

    def let(self, keyword: Token, name: nodes.Name, _equals: Token, value: Expression) -> nodes.Let:
        return nodes.Let(name, value, _span(keyword, value))

    def input(
        self, keyword: Token, name: nodes.Name, _equals: Token | None, default: Expression | None
    ) -> nodes.Input:
        return nodes.Input(name, default, _span(keyword, default or name))

    def report_item(self, keyword: Token, name: nodes.Name | nodes.Call) -> nodes.Reported:
        return nodes.Reported((name,), _span(keyword, name))

    def report_form(self, form: Token, *parts: Expression | Token) -> nodes.Call:
        return nodes.Call(self.name(form), tuple(_without_tokens(parts)), _span(form, parts[-1]))

    def step(self, kind: Token, name: nodes.Name, loop: nodes.Loop | None, block: Braces) -> nodes.Step:
        return nodes.Step(kind.text, name, loop, block.items, _span(kind, block))

    tls_step = step

    def steps(self, keyword: Token, name: nodes.Name, loop: nodes.Loop | None, block: Braces) -> nodes.Steps:
        return nodes.Steps(name, loop, block.items, _span(keyword, block))

    def loop(self, keyword: Token, each: Token | None, *ranges: nodes.Loop | Token) -> nodes.Loop:
        first, *further = _without_tokens(ranges)
        span = _span(keyword, ranges[-1])
        return nodes.Loop(first.names, first.values, span, each is not None, tuple(further))

    def range(self, names: tuple[nodes.Name, ...], _in: Token, values: Expression) -> nodes.Loop:
        return nodes.Loop(names, values, _span(names[0], values))

    def names(self, *names_and_commas: nodes.Name | Token) -> tuple[nodes.Name, ...]:
        return _without_tokens(names_and_commas)

    def request(self, method: Token, path: Expression) -> nodes.Request:
        return nodes.Request(self.name(method), path, _span(method, path))

    def header(self, keyword: Token, name: Expression, _colon: Token, value: Expression) -> nodes.Header:
        return nodes.Header(name, value, _span(keyword, value))

    def match(self, keyword: Token, condition: Expression) -> nodes.Match:
        return nodes.Match(condition, _span(keyword, condition))

    def capture(
        self, keyword: Token, name: nodes.Name, question_mark: Token | None, _equals: Token, value: Expression
    ) -> nodes.Capture:
        return nodes.Capture(name, value, question_mark is not None, _span(keyword, value))

    def finding(self, keyword: Token, name: nodes.Name | nodes.Text, block: Braces) -> nodes.Finding:
        return nodes.Finding(name, block.items, _span(keyword, block))

    def read(self, keyword: Token, name: nodes.Name) -> nodes.Read:
        return nodes.Read(name, _span(keyword, name))

    def run(self, keyword: Token, call: nodes.Call) -> nodes.RunBlock:
        return nodes.RunBlock(call, _span(keyword, call))

    def test(self, keyword: Token, name: nodes.Text, verdict: nodes.Name | None, block: Braces) -> nodes.Test:
        if verdict is None or verdict.text not in ("fires", "silent"):
            help = (
                "after its name write `fires` if the rule must report this server, or `silent` if it must not"
            )
            self.report.error(
                "bad-test", (verdict or name).span, "a test is either `fires` or `silent`", help
            )
        fires = verdict is None or verdict.text != "silent"
        return nodes.Test(name, fires, block.items, _span(keyword, block))

    def reply(
        self, keyword: Token, fitted: nodes.Request | Token, when: Expression | None, block: Braces
    ) -> nodes.Reply:
        if isinstance(fitted, Token):
            return nodes.Reply(fitted.text, None, when, block.items, _span(keyword, block))
        return nodes.Reply("http", fitted, when, block.items, _span(keyword, block))

    def fallback_reply(self, keyword: Token, when: Expression | None, block: Braces) -> nodes.Reply:
        return nodes.Reply("otherwise", None, when, block.items, _span(keyword, block))

    def when(self, _keyword: Token, condition: Expression) -> Expression:
        return condition

    def expect(self, keyword: Token, condition: Expression) -> nodes.Expect:
        return nodes.Expect(condition, _span(keyword, condition))

    def logic(self, *chain: Expression | Token) -> nodes.Logic:
        operators = [self._operator(part) for part in chain if isinstance(part, Token)]
        operator: Literal["and", "or"] = "and" if operators[0] == "and" else "or"
        operands = _without_tokens(chain)
        return self._nest(nodes.Logic(operator, operands, _span(chain[0], chain[-1])), *operands)

    def negation(self, keyword: Token, operand: Expression) -> nodes.Not:
        # `!a == b` groups differently in the languages that it comes from.
        is_ambiguous = isinstance(operand, nodes.Compare) and not _is_parenthesised(operand)
        self._operator(keyword, safe=not is_ambiguous)
        return self._nest(nodes.Not(operand, _span(keyword, operand)), operand)

    def compare(self, left: Expression, token: Token, right: Expression) -> Expression:
        span = _span(left, right)
        if token.text == "=" and self._follows_header(left):
            message, fix = "a header's name is followed by `:`", Edit(Span(left.span.end, token.end), ":")
            self.report.error("foreign-syntax", token.span, message, "write `:` in place of `=`", fix)
            return nodes.Name("", span)
        operator = self._operator(token)
        if operator.endswith("matches"):
            negated = operator != "matches"
            return self._nest(nodes.Search("matches", left, right, None, negated, span), left, right)
        return self._nest(nodes.Compare(operator, left, right, span), left, right)

    def membership(
        self, subject: Expression, negation: Token | None, _in: Token, options: Expression
    ) -> nodes.Membership:
        membership = nodes.Membership(subject, options, self._negates(negation), _span(subject, options))
        return self._nest(membership, subject, options)

    def search(
        self, subject: Expression, negation: Token | None, operator: Token, needle: Expression
    ) -> nodes.Search:
        negated = self._negates(negation)
        search = nodes.Search(operator.text, subject, needle, None, negated, _span(subject, needle))
        return self._nest(search, subject, needle)

    def quantified_search(
        self, subject: Expression, negation: Token | None, operator: Token, word: Token, needles: Expression
    ) -> nodes.Search:
        quantifier: Literal["any", "all"] = "any" if word.text == "any" else "all"
        negated, span = self._negates(negation), _span(subject, needles)
        search = nodes.Search(operator.text, subject, needles, quantifier, negated, span)
        return self._nest(search, subject, needles)

    def arithmetic(self, *chain: Expression | Token) -> nodes.Arithmetic:
        operators = tuple([part.text for part in chain if isinstance(part, Token)])
        operands = _without_tokens(chain)
        return self._nest(nodes.Arithmetic(operators, operands, _span(chain[0], chain[-1])), *operands)

    def negate(self, minus: Token, operand: Expression) -> nodes.Negate:
        return self._nest(nodes.Negate(operand, _span(minus, operand)), operand)

    def call(self, function: nodes.Name, *parenthesised: Expression | Token) -> nodes.Call:
        arguments = _without_tokens(parenthesised)
        return self._nest(nodes.Call(function, arguments, _span(function, parenthesised[-1])), *arguments)

    def group(self, opening: Token, inner: Expression, closing: Token) -> Expression:
        return self._nest(inner.replace(span=_span(opening, closing)), inner)

    def list_of(self, *bracketed: Expression | Token) -> nodes.ListOf:
        items = _without_tokens(bracketed)
        return self._nest(nodes.ListOf(items, _span(bracketed[0], bracketed[-1])), *items)

    def mapping(self, opening: Token, *rest: MapEntry | Token) -> nodes.Mapping:
        closing = rest[-1]
        assert isinstance(closing, Token)
        entries = tuple([(entry.key, entry.value) for entry in _without_tokens(rest)])
        return self._nest(nodes.Mapping(entries, _span(opening, closing)), *(value for _, value in entries))

    def entry(self, key: nodes.Text | Token, _colon: Token, value: Expression) -> MapEntry:
        return MapEntry(self.name(key) if isinstance(key, Token) else key, value)

    def name(self, word: Token) -> nodes.Name:
        return nodes.Name(word.text, word.span)

    def qualified(self, alias: nodes.Name, _dot: Token, name: nodes.Name) -> nodes.Name:
        return nodes.Name(f"{alias.text}.{name.text}", _span(alias, name))

    def reported(self, name: Token | nodes.Call) -> nodes.Name | nodes.Call:
        return self.name(name) if isinstance(name, Token) else name

    def boolean(self, word: Token) -> nodes.Boolean:
        return nodes.Boolean(word.text == "true", word.span)

    def number(self, token: Token) -> Expression:
        return literals.number(token, self.report)

    def text(self, token: Token) -> nodes.Text:
        return literals.text(token, self.report, self._inserted)

    def _keep(self, definition: nodes.Definition) -> nodes.Definition:
        self._depths.clear()
        self.definitions.append(definition)
        return definition

    def _inserted(self, start: int, limit: int) -> tuple[Expression | None, int]:
        """Parses what follows a `\\(`. Gives the expression, or None after an error, and where to go on."""
        parser, text = parser_for("policyql"), self.source.text
        depth, end = 1, limit
        for mark in re.compile(r"""[()"`\\'“”„‘’#]""").finditer(text, start, limit):
            depth += {"(": 1, ")": -1}.get(mark[0], 0)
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

    def _follows_header(self, name: Expression) -> bool:
        start = name.span.start
        return isinstance(name, nodes.Text) and self.source.text.endswith("header ", 0, start)

    def _negates(self, negation: Token | None) -> bool:
        return negation is not None and self._operator(negation) == "not"

    def _operator(self, token: Token, safe: bool = True) -> str:
        """The operator that was meant, after reporting a spelling from another language."""
        meant = _FOREIGN_OPERATORS.get(token.text)
        if meant is None:
            return token.text
        spelling, text = meant, self.source.text
        if meant[0].isalpha():
            # A word needs the spaces that a symbol could do without.
            before = "" if text[token.start - 1] in " \t\n(" else " "
            after = "" if text[token.end].isspace() else " "
            spelling = before + meant + after
        message = f"{quoted(token.text)} is not an operator"
        fix = Edit(token.span, spelling, safe)
        self.report.error("foreign-operator", token.span, message, f"write `{meant}`", fix)
        return meant

    def _nest(self, made: E, *operands: Expression) -> E:
        """Bounds the depth here, so that every later stage may recurse."""
        depths = self._depths
        depth = 1
        for operand in operands:
            if (below := depths.pop(id(operand), 0)) >= depth:
                depth = below + 1
        if depth > limits.NESTING:
            raise TooDeepError(made.span)
        depths[id(made)] = depth
        return made


def _is_parenthesised(comparison: nodes.Compare) -> bool:
    return comparison.span.start < comparison.left.span.start


def _without_tokens(parts: Sequence[P | Token]) -> tuple[P, ...]:
    return tuple([part for part in parts if not isinstance(part, Token)])


def _span(first: Located, last: Located) -> Span:
    # A token would have to make its span first.
    start = first.start if type(first) is Token else first.span.start
    return make_span((start, last.end if type(last) is Token else last.span.end))
