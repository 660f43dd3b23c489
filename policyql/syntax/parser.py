"""Parses a file, and carries on after a syntax error so that later ones are reported too."""

import re
from bisect import bisect_left

from policyql import effort, limits
from policyql.diagnostics import Edit, Report, quoted
from policyql.source import NOWHERE, Source, Span
from policyql.syntax import nodes
from policyql.syntax.lalr import END, Token, TooDeepError, UnexpectedTokenError, parser_for
from policyql.syntax.transformer import Transformer
from policyql.syntax.vocabulary import ITEM_KEYWORDS

_ITEM_STARTS = frozenset(
    ("METHOD", *(keyword.upper() for keyword in ITEM_KEYWORDS if keyword != "otherwise"))
)


def parse(source: Source, report: Report) -> nodes.File:
    """A rule that the grammar refuses is left out. One with a refused spelling, such as `&&`, is kept."""
    parser = parser_for("policyql")
    tokens, ignored = parser.tokenise(source.text)
    for token in [token for token in ignored if token.kind != "COMMENT"][: limits.SYNTAX_ERRORS]:
        _report_stray(token, source, report)
    transformer = Transformer(source, report)
    recovery = _Recovery(transformer)
    try:
        parser.parse(tokens, transformer, recover=recovery.resume)
    except UnexpectedTokenError:
        pass
    except TooDeepError as error:
        report_too_deep(error.span, report)
    if len(tokens) == 1:
        help = "start one with `rule my-check {`, or run `policyql new my-check`"
        report.error("no-rules", NOWHERE, "the file holds no rule", help)
    rules = tuple(rule for rule in transformer.rules if not recovery.damaged(rule.span))
    comments = tuple(nodes.Comment(t.text.rstrip(), t.span) for t in ignored if t.kind == "COMMENT")
    definitions = tuple(each for each in transformer.definitions if not recovery.damaged(each.span))
    tests = tuple(each for each in transformer.tests_blocks if not recovery.damaged(each.span))
    return nodes.File(rules, comments, definitions, tests)


def report_too_deep(span: Span, report: Report) -> None:
    message = f"this is nested more than {limits.NESTING} levels deep"
    report.error("too-deep", span, message, "name a part of it with `let` or `capture`")


def _report_stray(token: Token, source: Source, report: Report) -> None:
    span = token.span
    if token.kind == "FENCE":
        _report_fence(token, source, report)
    elif token.kind == "FOREIGN_COMMENT":
        slashes = Span(span.start, span.start + 2)
        # An unquoted path or URL looks the same, and must not be commented out.
        fix = Edit(slashes, "#", safe=token.text[2:3] in ("", " "))
        report.error("foreign-syntax", slashes, "`//` does not start a comment", "write `#`", fix)
    elif token.kind == "SEMICOLON":
        report.error("foreign-syntax", span, "items do not end with `;`", "remove it", Edit(span, ""))
    else:
        message = f"{quoted(token.text[0])} is an invisible character, not a space"
        report.error("unexpected-character", span, message, "write a plain space", Edit(span, " "))


def _report_fence(token: Token, source: Source, report: Report) -> None:
    """The token runs to the end of its line, so removing it is safe only if it holds no part of the rule."""
    help, fix = "remove the three marks; a raw string has one backtick at each end", None
    if re.fullmatch(r"[`~]+ ?[\w+-]*\s*", token.text):
        starts_line = source.position(token.start)[1] == 1
        end = token.end + len("\n") if starts_line else token.end
        removed = Span(token.start, min(end, len(source.text)))
        help, fix = "remove this line and keep only the rule", Edit(removed, "")
    report.error("markdown-fence", token.span, "a Markdown fence is not part of a rule", help, fix)


class _Recovery:
    """Explains an error, then skips to the next line that starts an item, or to the next rule."""

    def __init__(self, transformer: Transformer) -> None:
        self._transformer = transformer
        self._offsets: list[int] = []
        self._last_resumed = -1

    def damaged(self, span: Span) -> bool:
        first = bisect_left(self._offsets, span.start + 1)
        return first < len(self._offsets) and self._offsets[first] < span.end

    def resume(self, error: UnexpectedTokenError) -> int:
        from policyql.syntax.mistakes import explain
        from policyql.syntax.site import open_brackets

        source, report = self._transformer.source, self._transformer.report
        line = source.position(error.token.start)[0]
        # Text that was skipped may have held the brace that now seems to be missing or surplus.
        follows_from_earlier = self._offsets and error.token.kind in (END, "RBRACE")
        if not follows_from_earlier and line not in self._transformer.broken_lines:
            # To find a missing brace, every earlier one is measured against its line.
            effort.spend(128 * error.index if error.token.kind in (END, "RULE") else 0)
            explain(error, report)
        self._offsets.append(error.token.start)
        if len(self._offsets) >= limits.SYNTAX_ERRORS:
            raise error
        blocks = [token for token in open_brackets(error) if token.kind == "LBRACE"]
        self._last_resumed, depth = self._resumption(error, source, len(blocks))
        # All that was parsed inside the block is dropped; its rule is left out anyway.
        keep = error.values.index(blocks[depth - 1]) + 1 if depth else 0
        del error.values[keep:], error.states[keep + 1 :]
        return self._last_resumed

    def _resumption(self, error: UnexpectedTokenError, source: Source, depth: int) -> tuple[int, int]:
        """The index of the token to go on from, and how many blocks are open there."""
        tokens = error.tokens
        lowest = depth
        for index in range(error.index, len(tokens) - 1):
            token = tokens[index]
            first_on_line = index == 0 or "\n" in source.text[tokens[index - 1].end : token.start]
            if index > self._last_resumed and first_on_line:
                starts_tests = (token.kind, tokens[index + 1].kind) == ("TESTS", "STRING")
                if token.kind in ("RULE", "DEFINE") or starts_tests:
                    return index, 0
                starts_item = token.kind in _ITEM_STARTS or (token.kind, tokens[index + 1].text) == (
                    "NAME",
                    ":",
                )
                if starts_item and 0 < depth == lowest:
                    return index, depth
            depth += {"LBRACE": 1, "RBRACE": -1}.get(token.kind, 0)
            lowest = min(lowest, depth)
        raise error
