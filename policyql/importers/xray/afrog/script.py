"""What afrog's rules have beyond xray's: `brute`, `expressions`, `extractors` and `before_sleep`."""

import json
import re
from itertools import product

from policyql.diagnostics import quoted
from policyql.importers.refusal import RefusalError, never_fires, unsupported_expression, unsupported_request
from policyql.importers.rules.draft import (
    Condition,
    DraftFinding,
    DraftLoop,
    DraftRequest,
    DraftStep,
    HttpDraft,
    RuleDraft,
)
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import DURATION, STRING
from policyql.importers.xray import dialect
from policyql.importers.xray.afrog import http, tcp
from policyql.importers.xray.afrog.cel import AfrogEnvironment
from policyql.importers.xray.afrog.order import in_xray_order
from policyql.importers.xray.dialect import literal_of, only, reworded
from policyql.importers.xray.objects import Value
from policyql.importers.xray.script import PocScript
from policyql.importers.yaml.document import Scalar, Sequence, YamlMapping

_KEYS = ("id", "info", "transport", "set", "payloads", "rules", "expression", "extractors")
_PLAIN_KEYS = ("request", "expression", "stop_if_match", "stop_if_mismatch")
_RULE_KEYS = (*_PLAIN_KEYS, "expressions", "output", "extractors", "before_sleep", "brute")
_REQUEST_KEYS = (
    *("type", "host", "raw", "method", "path", "headers", "body", "follow_redirects"),
    *("port", "data", "data-type", "read-size", "read-timeout", "steps"),
)
# One of `expressions` names its finding by starting with `"name" != ""`.
_NAME = r'\s*"([^"\\]+)"\s*!= ""'


class AfrogScript(PocScript):
    environment: AfrogEnvironment

    def __init__(self, document: YamlMapping, draft: RuleDraft) -> None:
        dialect.note_ignored_keys(document, _KEYS, "afrog", draft)
        self.order = in_xray_order(document, draft)
        self.extractors = document.mappings("extractors")
        variables = _variables(document)
        in_v2 = only(document, (), set=variables, rules=self.order.rules, expression=self.order.expression)
        super().__init__(in_v2, AfrogEnvironment(draft, document.span_of("rules")))

    def lower(self) -> Condition:
        condition = super().lower()
        dialect.keep_no_cookies(condition, self.draft)
        return condition

    def value_of(self, source: Scalar) -> Value:
        value = self.environment.try_evaluating(dialect.as_go_prints(source)) if source.text else None
        if value is None:
            return Fallible(literal_of(source))
        if dialect.gives_bytes(source):
            raise unsupported_expression(source.span, "afrog turns these bytes into a list of numbers")
        return value

    def check_keys(self, rule: YamlMapping) -> None:
        dialect.note_ignored_keys(rule, _RULE_KEYS, "afrog", self.draft)

    def is_plain(self, rule: YamlMapping) -> bool:
        is_http = not any(key in rule.mapping("request") for key in ("type", "raw"))
        has_more = bool(self.extractors) or any(key not in _PLAIN_KEYS for key in rule.values)
        return is_http and not has_more and "oobCheck" not in rule.text("expression")

    def loop_of(self, rule: YamlMapping) -> DraftLoop | None:
        brute, span = rule.mapping("brute"), rule.span_of("brute")
        lists = {}
        for name, value in brute.values.items():
            if isinstance(value, Sequence):
                written = [dialect.as_go_prints(item) for item in brute.scalars(name) if not item.is_null]
                items = [self.environment.render_names(item) for item in written]
                if items:
                    lists[name] = items
            elif name.lower() not in ("mode", "commit", "continue"):
                message = (
                    f"afrog ignores {quoted(name)}, which is no list, and sends its placeholder as it is"
                )
                self.draft.note(brute.span_of(name), message, "the rule does the same; list the values here")
        if not lists:
            return None
        commit = brute.text("commit").strip().lower() or "winner"
        if commit not in ("winner", "first") and (commit != "last" or brute.flag("continue")):
            raise unsupported_request(
                brute.span_of("commit"), "a rule goes on with the first values that match"
            )
        if brute.flag("continue"):
            self.draft.note(brute.span_of("continue"), "the values are tried only until one matches")
        if brute.text("mode").strip().lower() == "pitchfork":
            return dialect.declare_loop(
                list(lists), zip(*lists.values(), strict=False), self.environment, span
            )
        dialect.check_combinations(lists.values(), span)
        return dialect.declare_loop(list(lists), product(*lists.values()), self.environment, span)

    def request_of(self, name: str, rule: YamlMapping) -> DraftRequest:
        rule.require("request")
        environment, written = self.environment, rule.mapping("request")
        kind, span = written.text("type").lower(), written.span_of("type")
        if kind not in ("", "http", "https", "tcp", "ssl"):
            message = f"a request of the type {quoted(kind)} cannot be imported"
            help = "a rule has http and tcp steps only; keep this PoC on afrog"
            raise RefusalError("unimportable-protocol", span, message, help)
        dialect.note_ignored_keys(written, _REQUEST_KEYS, "afrog", self.draft)
        if (seconds := rule.integer("before_sleep")) > 0:
            environment.pause = terms.number(seconds * 1000, rule.span_of("before_sleep"), DURATION)
        environment.variables.pop("response", None)
        environment.is_raw = bool(written.text("raw"))
        environment.transport = "tcp" if kind in ("tcp", "ssl") and not environment.is_raw else "http"
        if environment.is_raw:
            return http.read_raw(written.required("raw"), environment)
        if environment.transport == "tcp":
            return tcp.read_request(written, environment)
        if kind:
            message = f"the request has the target's scheme, where afrog always uses {kind}"
            self.draft.note_risk(span, message, "on a target with the other one")
        return http.read_request(written, environment)

    def judge(self, rule: YamlMapping, step: DraftStep) -> None:
        test = self._test(rule, step)
        step.conditions.append(test)
        if step.number not in test.reads and isinstance(step.request, HttpDraft):
            self.draft.note_unanswered(step.request.span)
        for key, source in rule.mapping("output").entries():
            self._declare(key, self.value_of(source), source, step)
        is_final = any(rule is each for each in self.order.final)
        for extractor in (*rule.mappings("extractors"), *(self.extractors if is_final else ())):
            for key, source in extractor.mapping("extractor").entries():
                self._extract(key, source, extractor.text("type") == "word", step)

    def _test(self, rule: YamlMapping, step: DraftStep) -> Term:
        if not (expressions := rule.scalars("expressions")):
            test = rule.required("expression")
            if re.search(r"\bsleep\s*\(", re.sub(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", "", test.text)):
                raise never_fires(test.span, "afrog's `sleep` is no condition", "use `before_sleep`")
            return self.environment.test(test)
        findings = []
        for source in expressions:
            named = re.match(_NAME, source.text)
            findings.append(
                DraftFinding(named[1] if named else "", self.environment.test(source), (), source.span)
            )
        if any(finding.name for finding in findings):
            step.findings = [finding for finding in findings if finding.condition is not terms.FALSE]
            message = "each of these expressions that holds gives a finding, where afrog names only the first"
            self.draft.note_finding(rule.span_of("expressions"), message, "in number, if several hold")
        return terms.any_of(finding.condition for finding in findings)

    def _declare(self, key: Scalar, value: Value, fallback: Scalar, step: DraftStep) -> Term | None:
        """A rule matches even if a value is not found. Later ones then see the `fallback`."""
        self.environment.variables[key.text] = value
        if not isinstance(value, Fallible):
            return None
        captured = terms.capture(key.text, value.term, step.number, key.span)
        later = captured
        if value.ok is not terms.TRUE and value.term.type is STRING:
            later = terms.or_else(captured, literal_of(fallback), fallback.span)
        if value.ok is not terms.TRUE and not value.fails_only_if_empty:
            message = "a value that is found but empty counts as not found"
            self.draft.note_risk(key.span, message, "if a later rule uses it then")
        self.environment.variables[key.text] = Fallible(later)
        return captured

    def _extract(self, key: Scalar, source: Scalar, is_word: bool, step: DraftStep) -> None:
        """An extractor is an output that the finding shows."""
        environment = self.environment
        value = Fallible(environment.render_names(source)) if is_word else environment.try_evaluating(source)
        if value is None:
            self.draft.note(source.span, "this extractor is left out: afrog cannot evaluate it either")
        elif captured := self._declare(key, value, reworded(key, "{{" + key.text + "}}"), step):
            step.evidence += [captured] if captured.type is STRING else []


def _variables(document: YamlMapping) -> YamlMapping:
    """afrog takes `payloads` for more of `set`."""
    variables = YamlMapping(document.span)
    for written in (document.mapping("set"), document.mapping("payloads").mapping("payloads")):
        for name, key in written.keys.items():
            value = written.values.get(name) or reworded(key, "<nil>")
            if isinstance(value, Sequence):
                # Go's way to print a list, quoted for CEL.
                printed = " ".join(dialect.as_go_prints(item).text for item in written.scalars(name))
                value = Scalar(json.dumps(f"[{printed}]", ensure_ascii=False), False, value.span, "")
            dialect.put(variables, key, value)
    return variables
