"""A block's matchers, as conditions on one response."""

import re
from functools import partial

from policyql.diagnostics import quoted
from policyql.functions.codecs import hex_decode
from policyql.functions.text import lower
from policyql.importers.nuclei import dsl
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.placeholders import render, with_random_markers
from policyql.importers.nuclei.repeats import ANY_NAME
from policyql.importers.nuclei.scope import TemplateScope
from policyql.importers.nuclei.values import search, text_of
from policyql.importers.nuclei.versions import without_idle_guards
from policyql.importers.refusal import malformed, unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible, derived, guarded
from policyql.importers.values.kinds import OpaqueTerm, Term
from policyql.importers.values.terms import FALSE, all_of, any_of
from policyql.importers.yaml.document import Scalar, YamlMapping, to_bytes, to_text

# For each type of matcher, the key that holds its items.
ITEM_KEYS = {
    "word": "words",
    **{kind: kind for kind in ("status", "regex", "dsl", "binary", "size", "xpath")},
}
_KEYS = frozenset(
    ("type", "condition", "part", "negative", "name", "encoding", "case-insensitive", "match-all", "internal")
) | set(ITEM_KEYS.values())


def lower_matchers(block: RequestBlock, scope: TemplateScope) -> list[Term]:
    """The condition for each matcher."""
    return [
        scope.translate(matcher, partial(_names_read, matcher), partial(_matcher, matcher, scope))
        for matcher in block.matchers
    ]


def joined_matchers(block: RequestBlock, conditions: list[Term]) -> Term:
    if block.needs_all_matchers:
        return all_of(conditions)
    verdict = any_of(conditions)
    may_compare_extracted_versions = block.extractors and block.mentions("versions", "matchers")
    return without_idle_guards(verdict) if may_compare_extracted_versions else verdict


def _names_read(matcher: YamlMapping) -> list[str]:
    """The names on which the matcher's translation depends."""
    kind = matcher.text("type")
    if kind not in ("word", "regex", "binary", "size"):
        return [ANY_NAME]
    has_placeholder = any("{{" in item.text or "§" in item.text for item in matcher.scalars(ITEM_KEYS[kind]))
    return [ANY_NAME] if has_placeholder else [matcher.text("part")]


def read_part(operator: YamlMapping, scope: TemplateScope) -> Fallible:
    """The text that a matcher or an extractor looks at."""
    assert scope.response
    part = operator.scalar("part")
    name, span = (part.text or "body", part.span) if part else ("body", operator.span_of("type"))
    values = [scope.lookup(variable, span) for variable in scope.response.variables_of_part(name)]
    return values[0] if len(values) == 1 else Fallible(terms.concat([value.term for value in values], span))


def _matcher(matcher: YamlMapping, scope: TemplateScope) -> Term:
    matcher.allow_only(_KEYS)
    matcher.require("type")
    kind = matcher.choice("type", tuple(ITEM_KEYS))
    for key in matcher.values:
        if key in ITEM_KEYS.values() and key != ITEM_KEYS[kind]:
            raise malformed(matcher.span_of(key), f"a `{kind}` matcher takes no `{key}`")
    if kind != "word" and matcher.flag("case-insensitive"):
        raise malformed(
            matcher.span_of("case-insensitive"), "only a `word` matcher can be `case-insensitive`"
        )
    if kind == "xpath":
        raise unsupported_expression(matcher.span_of("type"), "a rule has no form for XPath")
    items = matcher.scalars(ITEM_KEYS[kind])
    needs_all = matcher.choice("condition", ("or", "and")) == "and" and kind not in ("status", "size")
    present = terms.TRUE
    if kind == "dsl":
        tests = [dsl.test(item, scope) for item in items]
    else:
        part = read_part(matcher, scope)
        if (present := part.ok) is FALSE:
            return FALSE
        subject = part if isinstance(part.term, OpaqueTerm) else Fallible(part.term)
        tests = [_test(kind, item, matcher, subject, scope) for item in items]
    found = all_of(tests) if needs_all and tests else any_of(tests)
    # An absent part fails the matcher even if it is negative.
    return guarded(present, terms.negation(found) if matcher.flag("negative") else found)


def _test(kind: str, item: Scalar, matcher: YamlMapping, part: Fallible, scope: TemplateScope) -> Term:
    """The condition for one item of a matcher, such as one word or one status."""
    span = item.span
    if kind == "status":
        status = scope.lookup("status_code", span)
        if status.ok is FALSE:
            return FALSE
        return terms.comparison("==", status.term, terms.number(item.integer(), span), span)
    if kind == "size":
        size = terms.call("length", span, text_of(part).term)
        return terms.comparison("==", size, terms.number(item.integer(), span), span)
    if kind == "regex":
        return search("matches", part, Fallible(with_random_markers(item, scope)), span).term
    if kind == "binary":
        if not re.fullmatch("(?:[0-9A-Fa-f]{2})*", item.text):
            raise malformed(span, f"{quoted(item.text)} is not pairs of hex digits")
        return search("contains", part, Fallible(terms.text(hex_decode(item.text.encode()), span)), span).term
    return _word(item, matcher, part, scope)


def _word(item: Scalar, matcher: YamlMapping, part: Fallible, scope: TemplateScope) -> Term:
    text = "" if item.is_null else item.text
    if matcher.text("encoding") == "hex":
        text = to_text(hex_decode(to_bytes(text))) or text
    if matcher.flag("case-insensitive"):
        # The word is lowered before its placeholders are filled in, and their values are not.
        text = to_text(lower(to_bytes(text)))
        if not isinstance(part.term, OpaqueTerm):
            part = derived(terms.call("lower", item.span, text_of(part).term), [part])
    word = render(item if text == item.text else Scalar(text, False, item.span, item.source), scope)
    return FALSE if word.ok is FALSE else search("contains", part, word, item.span).term
