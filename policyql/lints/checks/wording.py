"""Lints for text that does not say what its author meant."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from policyql import effort, ir
from policyql.diagnostics import Edit, Report, quoted
from policyql.functions.patterns import PatternError, admit_pattern
from policyql.functions.table import BUILTINS
from policyql.ir.walk import constant_text, definitions, patterns_of, text_of
from policyql.lints.facts import Fact, Kind
from policyql.lints.readings import CALLBACK_PARTS
from policyql.lints.regex_outline import outline
from policyql.lints.study import Study
from policyql.source import Span, looks_like_yaml

_REGEX_SYNTAX = rb"""(?x)
    (?<![.*/\\])\.\*(?![*/]) | \(\.[*+]\??\) | \\[dsw][*+{] | ^\(\?[ims]+\)
  | \[(?:0-9|a-z|A-Z|a-f)[\w.-]{0,20}\][*+{] | \\\[[A-Za-z]{3,30}\\\] | ^\^[A-Za-z]{3}
"""
# Searched in lower-case text whose word separators have all been turned into `_`.
_STAND_INS = rb"""(?x)(?<![a-z])(?:
    path_to_(?:the|your|vuln|target|endpoint|file|resource|admin|api|app|upload|script|plugin)[a-z]*
  | (?:vulnerable|affected)_(?:endpoint|path|page|param|url|script|component|file|function|resource)[a-z]*
  | (?:your|insert|replace)_(?:[a-z]{1,12}_){1,3}here\b(?!\.)
  | (?:payload|token|value|id|path|string|cookie|key|command)_(?:goes_)?here\b(?!\.)
  | (?:expected|specific|unique)_(?:response|output|string|text|keyword|content|pattern|error_message)
  | (?:success|vulnerability|exploit|error)_indicator | indicator_of_[a-z]+
  | (?:text|string|message)_indicating | (?:malicious|exploit|crafted)_(?:payload|input)
  | <(?:your|insert|valid|target|victim)_[a-z_]{2,30}>
  | ^(?:todo|tbd|fixme|placeholder|_?replace_me|sensitive_(?:data|information))$
)"""
_SEPARATORS = bytes.maketrans(b" -/", b"___")
_NUCLEI_NAMES = {
    "BaseURL": "target_url",
    "RootURL": "target_url",
    "Hostname": "target_host",
    "Host": "target_hostname",
    "FQDN": "target_hostname",
    "Port": "target_port",
    "Scheme": "target_scheme",
    "interactsh-url": "callback_host",
}
_PLACEHOLDER = rb"\{\{ ?([\w-]{1,64}|\w{1,20}\(\w{1,64}\)) ?\}\}|\xc2\xa7(\w{1,64})\xc2\xa7"
# Payloads are full of these, so they count only round a name that the rule defines.
_OTHER_INSERTION = rb"(?:[$#]|(?<=[=/]))\{(\w{1,64})\}|\\\((\w{1,64})\)"


def regex_in_literal(study: Study, report: Report) -> None:
    reported: set[Span] = set()
    for fact, test in _literal_searches(study):
        found = re.search(_REGEX_SYNTAX, fact.sought)
        if found and fact.kind not in (Kind.ECHO, Kind.MARKUP) and _is_news(test.needle.span, reported):
            message = f"`{test.operator}` takes {quoted(found[0])} as plain text, not as a pattern"
            help = "use `matches`, with the pattern in backticks"
            report.warning("regex-in-literal", test.needle.span, message, help, _use_matches(test, report))


def accidental_class(study: Study, report: Report) -> None:
    for constant in patterns_of(study.expressions):
        pattern, span = text_of(constant), constant.span
        effort.spend_on(pattern, 32)
        for written in outline(pattern).single_classes:
            if _spells_a_word(written[1:-1]):
                message = f"{quoted(written)} is a character class: it matches any one of its characters"
                help = "write `\\[` and `\\]` for brackets, with one backslash each, or `(a|b)` for a choice"
                report.warning("accidental-class", span, message, help)


def stand_in_text(study: Study, report: Report) -> None:
    for text, span in _texts(study):
        if len(text) > 2 and (found := re.search(_STAND_INS, text[:4096].lower().translate(_SEPARATORS))):
            message = f"{quoted(text[found.start() : found.end()])} reads like a stand-in for the real text"
            help = "write what the affected product really takes or sends, or take it from an `input`"
            report.warning("stand-in-text", span, message, help)


def nuclei_placeholder(study: Study, report: Report) -> None:
    suspects = [(text, span) for text, span in _texts(study) if re.search(rb"\{|\\\(|\xc2\xa7", text)]
    # As the fallback of `or_else`, a placeholder is meant as text: nuclei sends it for a missing value.
    meant_as_text = {
        each.arguments[1].span
        for each in study.expressions
        if isinstance(each, ir.Call) and each.function == "or_else"
    }
    suspects = [(text, span) for text, span in suspects if span not in meant_as_text]
    names = _defined_names(study.rule, report, [span for _, span in suspects]) if suspects else set()
    for text, span in suspects:
        others = (
            found
            for found in re.finditer(_OTHER_INSERTION, text)
            if found[found.lastindex or 0].decode() in names
        )
        for found in chain(re.finditer(_PLACEHOLDER, text), others):
            if advice := _insertion_for((found[1] or found[2]).decode(), names):
                meant, help = advice
                if report.sources.text(span).startswith("`"):
                    help += '; that needs `"` or `"""`, not backticks'
                message = f"{quoted(found[0])} is plain text here; nothing is put in its place"
                report.warning(
                    "nuclei-placeholder", span, message, help, _insert(found[0], meant, span, report)
                )
                break


def wrong_part(study: Study, report: Report) -> None:
    reported: set[Span] = set()
    for fact, test in _literal_searches(study):
        fault = _misplaced(fact) if fact.attempt.http and fact.kind is not Kind.ECHO else None
        if fault and _is_news(test.span, reported):
            report.warning("wrong-part", test.span, f"{quoted(fact.sought)} {fault[0]}", fault[1])


def exact_json_spacing(study: Study, report: Report) -> None:
    def is_spaced(fact: Fact) -> bool:
        test = fact.test
        if not (isinstance(test, ir.Search) and test.operator != "matches" and fact.holds):
            return False
        return fact.reading.parts == {"body"} and bool(re.match(rb'[{\[]{0,2}"[\w-]+" ?: ?[^ ]', fact.sought))

    spaced = [fact for fact in study.facts if is_spaced(fact)]
    # Nothing is missed if some route does without these texts, or if another spacing is offered too.
    spellings = {fact.sought for fact in spaced}
    if not spaced or len({text.replace(b" ", b"") for text in spellings}) < len(spellings):
        return
    if not study.routes.facts_without(is_spaced):
        message = f"{quoted(spaced[0].sought)} misses the same JSON with other spacing"
        help = 'write `json(".name") == "value"`, or use `matches` with `\\s*` after the colon'
        report.note("exact-json-spacing", spaced[0].test.span, message, help)


def _is_news(span: Span, reported: set[Span]) -> bool:
    """Notes the place. One in a definition is reported once for each use, whatever rows reach it."""
    is_repeat = bool(span.file) and span in reported
    reported.add(span)
    return not is_repeat


def _literal_searches(study: Study) -> Iterator[tuple[Fact, ir.Search]]:
    for fact in study.facts:
        if isinstance(fact.test, ir.Search) and fact.test.operator != "matches":
            yield fact, fact.test


def _texts(study: Study) -> Iterator[tuple[bytes, Span]]:
    for expression in study.expressions:
        if text := constant_text(expression):
            yield text, expression.span


def _spells_a_word(members: bytes) -> bool:
    if members.startswith(b"^") or re.search(rb"\w-\w|\[:", members):
        return False
    for word in re.findall(rb"[A-Za-z]{3,}", re.sub(rb"\\.", b" ", members)):
        letters = word.lower()
        is_pronounceable = re.search(rb"[aeiou]", letters) and re.search(rb"[^aeiou]", letters)
        is_listed = list(letters) == sorted(letters) or not (word[1:].islower() or word.isupper())
        if is_pronounceable and not is_listed and (len(word) > 3 or b"|" in members):
            return True
    return False


def _misplaced(fact: Fact) -> tuple[str, str] | None:
    parts, text = fact.reading.parts, fact.sought[:200].lower()
    if len(parts) != 1 or parts <= CALLBACK_PARTS:
        return None
    if parts == {"body"}:
        if re.fullmatch(rb"http/(?:1\.[01]|2) [0-9]{3}[a-z ]*", text):
            return "is a status line, which is not part of the body", "compare `status` instead"
        if re.match(
            rb"(?:set-cookie|content-type|x-powered-by|www-authenticate): ?\w|location: (?:/|http)", text
        ):
            return "is a header line, which is not part of the body", 'search `header("Name")` for its value'
    elif parts == {"title"}:
        if re.search(rb"</?title>", text):
            return "holds a tag that `title` leaves out", "remove the tag, or search `body`"
    elif parts != {"json"} and re.search(
        rb"<(?:!doctype|\?xml|/?(?:html|head|title|body|div|h1|form)\b)", text
    ):
        return "is markup, but is sought in a header", "search `body` instead"
    elif parts != {"headers"} and text.startswith(fact.reading.selector + b":") and fact.reading.selector:
        return "starts with the header's name, but only its value is searched", "remove the name"
    return None


def _defined_names(rule: ir.Rule, report: Report, places: Iterable[Span]) -> set[str]:
    """The rule's names, and the constants and parameters of the files in which the places lie."""
    source = report.source.text
    names = {name for name, _ in definitions(rule)} | {given.name for given in rule.inputs}
    # Constant lets are folded away, so their names are left only in the rule's text.
    following = re.compile(r"\brule\s+[\w-]+\s*\{").search(source, rule.span.end)
    names.update(re.findall(r"\blet\s+(\w+)\s*=", source[rule.span.end : following and following.start()]))
    for file in {report.sources.source_of(place) for place in places}:
        effort.spend_on(file.text, 2)
        for constant, parameters in re.findall(r"(?m)^(?:let +(\w+)|define +\w+\(([^()]*)\))", file.text):
            names.update([constant] if constant else re.findall(r"(\w+) ?:", parameters))
    return names | {name for name in BUILTINS if name.startswith(("target_", "callback_"))}


def _insertion_for(written: str, names: set[str]) -> tuple[str | None, str] | None:
    """What to insert instead, if that is evident, and the help."""
    function, _, argument = written.removesuffix(")").partition("(")
    if written in names or (function in BUILTINS and argument in names):
        return written, f"write `\\({written})` to insert the value"
    if written in ("BaseURL", "RootURL"):
        return None, "leave it out of a path, which starts at the target; elsewhere write `\\(target_url)`"
    if meant := _NUCLEI_NAMES.get(written):
        return meant, f"write `\\({meant})` to insert the value"
    if re.fullmatch(r"randstr(?:_\w+)?", written):
        return None, "add `let nonce = random_string(12)` to the rule, and write `\\(nonce)`"
    return None


def _insert(placeholder: bytes, meant: str | None, span: Span, report: Report) -> Edit | None:
    written = report.sources.text(span)
    offset = written.find(placeholder.decode())
    if meant is None or offset < 0 or "`" in written or looks_like_yaml(report.source):
        return None
    start = span.start + offset
    return Edit(Span(start, start + len(placeholder.decode())), f"\\({meant})", safe=False)


def _use_matches(test: ir.Search, report: Report) -> Edit | None:
    between = Span(test.subject.span.end, test.needle.span.start)
    pattern = constant_text(test.needle)
    if pattern is None or test.span.file or report.source[between].strip() != "contains":
        return None
    try:
        admit_pattern(pattern)
    except PatternError:
        return None
    return Edit(between, " matches ", safe=False)
