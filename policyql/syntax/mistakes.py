"""Turns a token that does not fit into the mistake that probably put it there, and its remedy."""

import re
from collections.abc import Callable

from policyql.diagnostics import Edit, Report, closest, quoted
from policyql.functions.table import BUILTINS
from policyql.source import Span
from policyql.syntax.foreign_forms import report_foreign_form
from policyql.syntax.lalr import END, Token, UnexpectedTokenError
from policyql.syntax.site import CLOSERS, METHODS, STRINGS, Site
from policyql.syntax.vocabulary import FIELDS, ITEM_KEYWORDS, SEARCH_OPERATORS

_BINARY = ("AND", "OR", "COMPARE", "EQUAL", "PLUS", "MINUS", "STAR", "IN", *map(str.upper, SEARCH_OPERATORS))
_OTHER_WORDS = {
    "includes": "contains", "has": "contains", "like": "matches", "regex": "matches", "match": "matches",
    "is": "==", "equals": "==", "eq": "==", "ne": "!=",
}  # fmt: skip
_FORMS = {
    "RULE": "rule my-check {",
    "LET": 'let name = "value"',
    "INPUT": 'input name = "default"',
    "REPORT": "report first, second",
    "HTTP": "http name {",
    "TCP": "tcp name {",
    "TLS": "tls name {",
    "STEPS": "steps name {",
    "FINDING": "finding my-finding {",
    "READ": "read greeting",
    "RUN": 'run sign_in("admin")',
    "USE": 'use "lib/acme.pql" as acme',
    "DEFINE": "define name(text: string) = …",
    "FOR": 'for name in ["/a", "/b"] {',
    "HEADER": 'header "Name": "value"',
    "MATCH": "match status == 200",
    "CAPTURE": 'capture name = header("Server")',
    "TEST": 'test "name" fires {',
    "ON": 'on GET "/path" {',
    "OTHERWISE": 'otherwise { body: "text" }',
    "EXPECT": 'expect name == "value"',
    "METHOD": 'GET "/path"',
}
_TESTS_FORM = 'tests "acme.yaml" {'
_OTHER_DEFINITIONS = {
    "import": "USE", "include": "USE", "require": "USE", "const": "LET", "var": "LET",
    "def": "DEFINE", "fn": "DEFINE", "func": "DEFINE", "function": "DEFINE", "macro": "DEFINE",
}  # fmt: skip


def explain(error: UnexpectedTokenError, report: Report) -> None:
    place = Site(error, report)
    # A header that lacks its `:` because a `=` stands there has been reported.
    if place.pending and place.pending[-1].kind == "HEADER" and place.at(-2).text == "=":
        return
    errors_before = report.error_count
    for recognise in _RECOGNISERS:
        recognise(place)
        if report.error_count > errors_before:
            return


def _outside_any_rule(place: Site) -> None:
    token = place.token
    if place.openers or (place.pending and place.pending[-1].kind != "RBRACE"):
        return
    if token.text == "}" and place.error.index:
        help = "remove it, or look above for a block that lacks its `{`"
        place.report.error("unbalanced-bracket", token.span, "this `}` closes nothing", help)
    elif place.at(1).text == ":" and token.text in ("id", "name", "info") and not place.error.index:
        help = "give the file the extension `.yaml`, or convert it with `policyql import`"
        place.report.error("unexpected-token", token.span, "this looks like YAML, not PolicyQL", help)
    elif token.kind == "TEST":
        help = f"put it in its rule, or for a YAML template in `{_TESTS_FORM} … }}`"
        place.report.error("unexpected-token", token.span, "a test cannot stand by itself", help)
    elif keyword := _OTHER_DEFINITIONS.get(token.text):
        message = f"{quoted(token.text)} does not start a definition"
        place.report.error("foreign-syntax", token.span, message, f"write it as in `{_FORMS[keyword]}`")
    else:
        help = "start with `rule my-check {` and keep all items inside it; prose goes after `#`"
        place.report.error("unexpected-token", token.span, f"expected `rule`, found {_shown(token)}", help)


def _malformed_tests(place: Site) -> None:
    opening = [token for token in (place.previous, place.at(-2)) if token.kind == "TESTS"]
    if opening and not place.openers and place.token.kind != "INVALID":
        message = "`tests` is followed by a template's path in quotes, and a block"
        place.report.error("unexpected-token", opening[0].span, message, f"write it as in `{_TESTS_FORM}`")


def _broken_string(place: Site) -> None:
    token, report = place.token, place.report
    for distance in (-1, -2):
        string = place.at(distance)
        if (
            string.kind == "STRING"
            and place.touches(distance + 1)
            and place.at(distance + 1).text not in ",)]}:"
        ):
            help = 'write `\\"` for a quote inside it, or put the whole string between backticks'
            report.error(
                "unclosed-string", Span(string.end - 1, string.end), "this quote ends the string", help
            )
            return
    if token.kind == "INVALID" and token.text in "\"`'“”„‘’":
        rest = place.text[token.start : report.source.line_span(report.source.position(token.start)[0]).end]
        mark = '"""' if rest.startswith('"""') else token.text
        span = Span(token.start, token.start + len(rest))
        if re.search("[“”„‘’]", rest) and mark != '"""':
            report.error("curly-quotes", span, "curly quotes do not make a string", 'write `"` at both ends')
            return
        help = f"end it with {mark}"
        if mark == '"':
            help = 'end it with `"` on this line, or use `"""` for several lines'
            if rest.endswith('\\"'):
                help += '; write `\\\\"` to end it with a backslash'
        report.error("unclosed-string", span, "this string is never closed", help)


def _lone_word(place: Site) -> None:
    """A word started an item, but no `:` follows."""
    if not place.after_lone_word or place.openers[-1].text != "{" or place.pending[-2].text != "{":
        return
    word, token, report = place.previous, place.token, place.report
    continues_line = not place.starts_line(-1) and place.at(-2).text not in "{},"
    if (
        continues_line
        and place.at(-2).kind == "NUMBER"
        and re.fullmatch("ms|s|m|sec.*|min.*|milli.*", word.text)
    ):
        span = place.at(-2).span.to(word.span)
        spelling = place.at(-2).text + ("ms" if word.text.startswith(("ms", "mil")) else word.text[0])
        report.error(
            "bad-number", span, "a duration is one word", f"write `{spelling}`", Edit(span, spelling)
        )
    elif continues_line and (meant := _OTHER_WORDS.get(word.text) or closest(word.text, SEARCH_OPERATORS)):
        message = f"{quoted(word.text)} is not an operator"
        report.error(
            "foreign-operator", word.span, message, f"write `{meant}`", Edit(word.span, meant, False)
        )
    elif continues_line and not (word.text in FIELDS and token.kind in (*STRINGS, "LBRACE")):
        help = "put text between quotes, and join tests with `and` or `or`"
        report.error("unexpected-token", word.span, f"{quoted(word.text)} does not continue this item", help)
    elif word.text.lower() in METHODS:
        fix = Edit(word.span, word.text.upper())
        report.error("bad-request", word.span, "a method is in upper case", f"write `{fix.text}`", fix)
    elif token.text == "=" and word.text not in FIELDS:
        help = f"write `let {word.text} = …` in a rule, or `capture {word.text} = …` in a step"
        report.error("unexpected-token", word.span, "a name is defined by `let` or `capture`", help)
    elif token.text != "=" and (
        token.kind in (*_BINARY, "NOT") or (token.text == "(" and word.text in BUILTINS)
    ):
        fix = Edit(Span(word.start, word.start), "match ", safe=False)
        report.error(
            "unexpected-token", word.span, "a test needs `match` before it", "start it with `match`", fix
        )
    elif word.text in FIELDS:
        fix = Edit(Span(word.end, token.end if token.text == "=" else word.end), ":")
        report.error(
            "unexpected-token", word.span, "a field's name is followed by `:`", f"write `{word.text}:`", fix
        )
    else:
        meant = closest(word.text, (*ITEM_KEYWORDS, *(f"{field}:" for field in FIELDS)))
        help = (
            "an item is a field such as `name: …`, or starts with a keyword such as `http`, `match` or `test`"
        )
        guess = Edit(word.span, meant, safe=False) if meant else None
        message = f"{quoted(word.text)} does not start an item"
        report.error("unexpected-token", word.span, message, f"write `{meant}`" if meant else help, guess)


def _missing_value(place: Site) -> None:
    """The first word of the next line was taken for the value that the line before lacks."""
    wants_value = (*_BINARY, "NOT", "COLON")
    for distance in (0, -1, -2):
        token, before = place.at(distance), place.at(distance - 1)
        starts_item = token.text in ITEM_KEYWORDS or place.at(distance + 1).text == ":"
        if before.kind in wants_value and (
            (distance == 0 and token.text in "}]),") or (starts_item and place.starts_line(distance))
        ):
            help = 'write a value after it, such as `200`, `"text"` or a name'
            place.report.error("unexpected-token", before.span, f"nothing follows {_shown(before)}", help)
            return


def _malformed_item(place: Site) -> None:
    token, previous, report = place.token, place.previous, place.report
    if token.text == ":" and previous.kind in _FORMS and previous.kind != "RULE":
        fix = Edit(token.span, "" if place.text[token.end : token.end + 1].isspace() else " ", safe=False)
        help = f"write it as in `{_FORMS[previous.kind]}`"
        report.error("unexpected-token", token.span, f"{_shown(previous)} takes no `:`", help, fix)
    elif token.text == "-" and place.touches(0) and place.at(-2).kind in _FORMS:
        help = "join the words of a name with `_`; only a rule's id may hold `-`"
        report.error("bad-name", token.span, "a name cannot hold `-`", help)
    elif token.kind == "COMPARE" and any(place.at(back).kind == "COMPARE" for back in (-2, -3)):
        report.error(
            "unexpected-token", token.span, "comparisons cannot be chained", "write `a < b and b < c`"
        )
    elif token.kind in ("AND", "OR", "NOT", "IN", "TRUE", "FALSE") and previous.kind in _FORMS:
        help = f"choose another word, as in `{_FORMS[previous.kind]}`"
        report.error("bad-name", token.span, f"{_shown(token)} is reserved, and cannot stand here", help)


def _definition_without_parameters(place: Site) -> None:
    if place.at(-2).kind == "DEFINE" and place.token.text in ("=", "{"):
        end = Span(place.previous.end, place.previous.end)
        help = f"write `{place.previous.text[:40]}()`"
        message = "a definition has parentheses, even with no parameters"
        place.report.error("unexpected-token", place.previous.span, message, help, Edit(end, "()"))


def _report_form_without_name(place: Site) -> None:
    """`report meta()` or `report bare("text")`. No other call insists on a name."""
    form = place.at(-2)
    is_in_report = place.previous.text == "(" and form.text in ("meta", "bare") and place.touches(-1)
    if is_in_report and (place.token.text == ")" or place.token.kind in STRINGS):
        span = Span(form.start, place.token.end)
        help = f"write `{form.text}(name)`; give a value its name with `let`"
        place.report.error("unexpected-token", span, f"`{form.text}` takes a name", help)


def _unclosed_bracket(place: Site) -> None:
    if not place.openers:
        return
    token, opener = place.token, place.openers[-1]
    ends_rule = token.kind in (END, "RULE")
    starts_item = place.starts_line(0) and (token.text in ITEM_KEYWORDS or place.at(1).text == ":")
    closes_another = token.text in "}])" and token.text != CLOSERS[opener.text]
    if opener.text == "{" and ends_rule:
        opener = _badly_indented_opener(place) or opener
    elif opener.text == "{" or not (ends_rule or starts_item or closes_another):
        return
    message = f"this `{opener.text}` is never closed"
    place.report.error(
        "unbalanced-bracket", opener.span, message, f"add the missing `{CLOSERS[opener.text]}`"
    )


def _badly_indented_opener(place: Site) -> Token | None:
    """The first `{` whose `}` is indented less than its own line: that `}` was meant for an outer block."""
    source = place.report.source

    def indent(token: Token) -> int:
        line = source[source.line_span(source.position(token.start)[0])]
        return len(line) - len(line.lstrip())

    opened = []
    for token in place.error.tokens[: place.error.index]:
        if token.kind == "LBRACE":
            opened.append(token)
        elif token.kind == "RBRACE" and opened:
            opener = opened.pop()
            if opener.start > place.openers[0].start and indent(token) < indent(opener):
                return opener
    return None


def _anything_else(place: Site) -> None:
    token, report = place.token, place.report
    keyword = next((t for t in reversed(place.pending) if t.kind in _FORMS or t.text in CLOSERS), None)
    if token.kind == "INVALID":
        help = "remove it; text goes between quotes, and names are ASCII"
        report.error("unexpected-character", token.span, f"{_shown(token)} has no meaning here", help)
        return
    if keyword is None or keyword.text == "{":
        help = "start a new item here, or join this to the one before with an operator such as `and` or `+`"
    elif keyword.text in CLOSERS:
        help = f"separate values with `,` and end with `{CLOSERS[keyword.text]}`"
    else:
        help = f"write it as in `{_FORMS[keyword.kind]}`"
    report.error(
        "unexpected-token", token.span, f"{_shown(token)} cannot follow {_shown(place.previous)}", help
    )


def _shown(token: Token) -> str:
    return "the end of the file" if token.kind == END else quoted(token.text)


_RECOGNISERS: tuple[Callable[[Site], None], ...] = (
    _outside_any_rule,
    _malformed_tests,
    _broken_string,
    report_foreign_form,
    _missing_value,
    _lone_word,
    _malformed_item,
    _definition_without_parameters,
    _report_form_without_name,
    _unclosed_bracket,
    _anything_else,
)
