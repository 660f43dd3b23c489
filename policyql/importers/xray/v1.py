"""xray's v1 format, as fscan runs it: a list of `rules` that must all match, or `groups` of which one must.

    groups:                                  rules: {r0: A, r1: B, r2: C}
      linux: [A, B]          is read as      expression: (r0() && r1()) || (r2())
      windows: [C]

Where fscan cannot do what the format allows, so that the PoC could never report there, the rule does what the
PoC says, with a note.
"""

import re
import string
from collections.abc import Callable
from functools import partial
from itertools import product

from policyql.diagnostics import quoted
from policyql.importers.refusal import malformed, never_fires
from policyql.importers.rules.draft import Condition, DraftLoop, DraftRequest, DraftStep, HttpDraft, RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import Term, TextTerm
from policyql.importers.values.searching import extraction, matches
from policyql.importers.xray import dialect
from policyql.importers.xray.cel import PLACEHOLDER
from policyql.importers.xray.dialect import DialectEnvironment, literal_of, only, reworded, trimmed
from policyql.importers.xray.functions import FUNCTIONS, CelCall, Functions
from policyql.importers.xray.objects import Object, Value, text_of
from policyql.importers.xray.requests import read_http
from policyql.importers.xray.script import PocScript
from policyql.importers.yaml.document import Scalar, YamlMapping
from policyql.regex.tokens import group_name, opens_capture, tokenize
from policyql.source import Span

_KEYS = ("name", "set", "sets", "rules", "groups", "detail", "info", "manual", "transport")
_REQUEST_KEYS = ("method", "path", "headers", "body", "follow_redirects")
_RULE_KEYS = (*_REQUEST_KEYS, "search", "expression", "continue")
# An item of `sets` with none of these is text, unless it is a variable's name.
_CEL_SIGNS = r"""[][()+*%=!<>&|"'?:]"""
# fscan's `search` sees no status line. A pattern that finds something in these is kept from it.
_STATUS_LINES = b"HTTP/1.1 200 OK\r\nHTTP/1.0 302 Found\r\nHTTP/1.1 500 Internal Server Error\r\n"
_FSCAN_FIELDS = ("status", "body", "headers", "content_type", "url")


def _random_text(alphabet: str, call: CelCall) -> Value:
    length = terms.number(terms.number_value(call.constant(call.number(0))), call.span)
    return Fallible(call.draft.random("random_string", call.span, length, call.literal(alphabet.encode())))


def _starts_in_any_case(call: CelCall) -> Value:
    subject, start = (call.builtin("lower", call.text(index)) for index in (0, 1))
    return call.result(terms.search("startswith", subject, start, call.span))


_AS_ON_XRAY = (
    *("contains", "bcontains", "icontains", "startsWith", "endsWith", "bmatches", "string", "bytes", "int"),
    *(
        "size",
        "md5",
        "base64",
        "urlencode",
        "urldecode",
        "randomInt",
        "randomLowercase",
        "newReverse",
        "wait",
    ),
)
_FSCAN_FUNCTIONS: Functions = {
    **{name: FUNCTIONS[name] for name in _AS_ON_XRAY},
    **dialect.SHARED_FUNCTIONS,
    "istartsWith": (2, _starts_in_any_case),
    "randomUppercase": (1, partial(_random_text, string.ascii_uppercase)),
    "randomString": (1, partial(_random_text, string.ascii_letters + string.digits)),
}


class _Environment(DialectEnvironment):
    functions: Functions = {**FUNCTIONS, **_FSCAN_FUNCTIONS}  # noqa: RUF012

    def note_beyond_fscan(self, span: Span, message: str) -> None:
        self.draft.note_risk(span, message, "from fscan's: the rule does what the PoC says")

    def call(self, name: str, arguments: Callable[[], list[Value]], span: Span) -> Value:
        value = super().call(name, arguments, span)
        if name not in _FSCAN_FUNCTIONS:
            self.note_beyond_fscan(span, f"fscan has no function `{name}`")
        return value

    def field(self, subject: Value, name: str, span: Span) -> Value:
        value = super().field(subject, name, span)
        if isinstance(subject, Object) and subject.kind == "response" and name not in _FSCAN_FIELDS:
            self.note_beyond_fscan(span, f"fscan has no field `{name}`")
        return value

    def entry(self, subject: Object, key: bytes, span: Span) -> Fallible:
        canonical = b"-".join(word.capitalize() for word in key.split(b"-"))
        if subject.kind == "headers" and key != canonical:
            self.note_beyond_fscan(span, f"fscan finds this header only under the name {quoted(canonical)}")
        return super().entry(subject, key, span)


class V1Script(PocScript):
    environment: _Environment

    def __init__(self, document: YamlMapping, draft: RuleDraft) -> None:
        dialect.note_ignored_keys(document, _KEYS, "fscan", draft)
        if document.text("transport", "http") != "http":
            raise malformed(document.span_of("transport"), "the v1 format has only http")
        self.sets = document.mapping("sets")
        self.tried: list[Term] = []
        rules, expression = _joined(self._groups(document, draft), document)
        # Some PoCs have their `detail` under the name that other scanners give it.
        detail = document.values.get("detail") or document.values.get("info")
        in_v2 = only(document, ("name", "set", "manual"), rules=rules, expression=expression, detail=detail)
        super().__init__(in_v2, _Environment(draft, "http"))

    def _groups(self, document: YamlMapping, draft: RuleDraft) -> list[list[YamlMapping]]:
        rules, groups = document.mappings("rules"), document.mapping("groups")
        if rules and "groups" in document:
            draft.note(document.span_of("groups"), "the groups are left out: fscan runs only `rules`")
        if self.sets.keys:
            return [self._up_to_report(rules, document)]
        listed = [rules] if rules else [groups.mappings(name) for name in groups.keys]
        if not listed or not all(listed):
            raise malformed(
                document.span_of("groups" if groups.keys else "rules"), "a list of rules is empty"
            )
        return listed

    def _up_to_report(self, rules: list[YamlMapping], document: YamlMapping) -> list[YamlMapping]:
        """With `sets`, only a rule that sends their values reports: the last, or one with `continue`."""
        for count, rule in enumerate(rules, 1):
            if self._sent_sets(rule) and (rule.flag("continue") or count == len(rules)):
                return rules[:count]
        message = "with `sets`, fscan reports only from a last entry of `rules` that sends their values"
        raise never_fires(document.span_of("sets"), message, "use them there, or move them to `set`")

    def _sent_sets(self, rule: YamlMapping) -> list[str]:
        headers = [value.text for _, value in rule.mapping("headers").entries()]
        sent = re.findall(PLACEHOLDER, "\n".join([rule.text("path"), rule.text("body"), *headers]))
        return [name for name in self.sets.keys if name in sent]

    def lower(self) -> Condition:
        condition = super().lower()
        dialect.keep_no_cookies(condition, self.draft)
        return condition

    def value_of(self, source: Scalar) -> Value:
        value = super().value_of(source)
        if dialect.gives_bytes(source):
            self.environment.note_beyond_fscan(source.span, "fscan turns these bytes into a list of numbers")
        return value

    def check_keys(self, rule: YamlMapping) -> None:
        dialect.note_ignored_keys(rule, _RULE_KEYS, "fscan", self.draft)

    def is_plain(self, rule: YamlMapping) -> bool:
        return "search" not in rule and bool(rule.text("expression")) and not self.sets.keys

    def loop_of(self, rule: YamlMapping) -> DraftLoop | None:
        """Every combination of `sets` that gives another request. The first list changes fastest."""
        if not (sent := self._sent_sets(rule)):
            return None
        names, span = list(self.sets.keys), self.sets.span_of(sent[0])
        lists = [list(map(dialect.as_go_prints, self.sets.scalars(name))) for name in names]
        dialect.check_combinations(lists, span)
        rows: dict[tuple[Term, ...], tuple[Term, ...]] = {}
        for backwards in product(*reversed(lists)):
            row = dict(zip(names, self._row(names, backwards[::-1]), strict=True))
            rows.setdefault(tuple(row[name] for name in sent), tuple(row.values()))
        if not rows:
            raise never_fires(span, "one of the `sets` is empty", "give it a value")
        message = "the next values are tried after a request that gets no answer, where fscan gives up"
        self.draft.note_risk(span, message, "on a server that drops one")
        loop = dialect.declare_loop(names, rows.values(), self.environment, span)
        shown = [name for name in sent if name != "payload"]
        if "payload" in sent:
            # fscan shows what a `payload` is made of, in its place.
            sources = " ".join(item.text for item in self.sets.scalars("payload"))
            shown += [name for name in names if name in sources] or ["payload"]
        self.tried += [variable for variable in loop.variables if terms.name_of(variable) in shown]
        return loop._replace(each=rule.flag("continue"))

    def _row(self, names: list[str], items: tuple[Scalar, ...]) -> list[Term]:
        """An item may use the items before it."""
        environment, row = self.environment, []
        outer = environment.variables
        environment.variables = dict(outer)
        for name, item in zip(names, items, strict=True):
            value: Value | None = None
            if not item.text:
                environment.note_beyond_fscan(item.span, "fscan sends `true` for an empty item")
            elif item.text in environment.variables or re.search(_CEL_SIGNS, item.text):
                value = environment.try_evaluating(item)
            row.append(environment.render_names(item) if value is None else text_of(value, item.span).term)
            environment.variables[name] = Fallible(row[-1])
        environment.variables = outer
        return row

    def request_of(self, name: str, rule: YamlMapping) -> DraftRequest:
        written = only(rule, _REQUEST_KEYS)
        for key in ("path", "body") if self.sets.keys else ():
            if text := rule.scalar(key):
                written.values[key] = trimmed(text)
        request = _without_fragment(read_http(written, self.environment), self.draft)
        request = dialect.without_host(request, self.draft)
        return dialect.as_form_by_default(request) if rule.text("body") else request

    def judge(self, rule: YamlMapping, step: DraftStep) -> None:
        step.evidence += self.tried
        self.tried = []
        if (search := rule.scalar("search")) and search.text:
            self._search(search, step)
        if (test := rule.scalar("expression")) and test.text:
            step.conditions.append(self._test(test))

    def _test(self, test: Scalar) -> Term:
        environment = self.environment
        used_before, environment.used = environment.used, set()
        condition = environment.test(test)
        for name in sorted(environment.used - {*self.document.mapping("set").keys, *self.sets.keys}):
            environment.note_beyond_fscan(test.locate_text(name), "fscan cannot test what `search` has found")
        environment.used |= used_before
        return condition

    def _search(self, written: Scalar, step: DraftStep) -> None:
        """The pattern must match the header lines or the body. Its named groups become variables."""
        span = written.span
        if written.text.endswith("\n"):
            self.environment.note_beyond_fscan(
                span, "fscan also looks for the line break that ends this pattern"
            )
            written = reworded(written, written.text.rstrip("\n"))
        names = [
            name for token in tokenize(written.text) if opens_capture(token) and (name := group_name(token))
        ]
        if not names:
            raise never_fires(span, "`search` has no named group", "write `(?P<name>…)`")
        pattern, headers = literal_of(written), terms.response("headers", step.number, span)
        if matches(terms.text(_STATUS_LINES, span), pattern, span) is terms.TRUE:
            headers = terms.call("extract", span, headers, terms.text(rb"(?s)\n(.*)", span))
        subject = terms.concat([headers, terms.response("body", step.number, span)], span)
        if re.match(r"(?:\(\?\w+\))?\^?[A-Za-z-]+:", written.text):
            subject = dialect.with_line_feeds(subject, step.number, span)
            message = "fscan joins the values of a repeated header with `;`, and a rule does not"
            self.draft.note_risk(span, message, "if the header is repeated")
        groups = {name: extraction(Fallible(subject), pattern, name, span) for name in names}
        for name, group in groups.items():
            if written.text.startswith("Set-Cookie:") and name.lower() == "cookie":
                # fscan removes a cookie's attributes.
                first_pair = terms.call("extract", span, group.term, terms.text(rb"^\s*([^;]*)", span))
                group = Fallible(first_pair, matches(subject, pattern, span))
            elif written.text.startswith("Set-Cookie:"):
                self.environment.note_beyond_fscan(
                    span, "fscan keeps only the `name=value` pairs of this group"
                )
            self.environment.variables[name] = self.output(reworded(written, name), group, step)


def _joined(groups: list[list[YamlMapping]], document: YamlMapping) -> tuple[YamlMapping, Scalar]:
    """The rules by name, and the expression that joins them, as v2 has them."""
    rules, options = YamlMapping(document.span), []
    for group in groups:
        calls = []
        for rule in group:
            name = f"r{len(rules.keys)}"
            dialect.put(rules, Scalar(name, True, rule.span, ""), rule)
            calls.append(f"{name}()")
        options.append(f"({' && '.join(calls)})")
    span = document.span_of("rules" if "rules" in document else "groups")
    return rules, Scalar(" || ".join(options), False, span, "")


def _without_fragment(request: HttpDraft, draft: RuleDraft) -> HttpDraft:
    """Go's client sends nothing from `#` on."""
    parts = terms.parts_of(request.path)
    for index, part in enumerate(parts):
        if isinstance(part, TextTerm) and b"#" in part.value:
            draft.note(request.span, "the path ends before `#`, as it does when fscan sends it")
            last = terms.text(part.value.partition(b"#")[0], part.span)
            return request._replace(path=terms.concat([*parts[:index], last], request.path.span))
    return request
