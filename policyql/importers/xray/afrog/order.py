"""Works out the xray expression that does what afrog does with a PoC's rules.

afrog runs every rule in the order of the file, called or not, and evaluates `expression` afterwards. It ends
early, with the rule's verdict, at `stop_if_match` or `stop_if_mismatch`. An expression with only `||` gives
every rule the first of those, and one with only `&&` the second. So

    rules: {login: …, r0: {…, stop_if_match: true}, r1: …, r2: …}
    expression: r0() && (r1() || r2())

reports whenever `r0` matches, and only then. For xray that is `(login() || true) && r0()`.
"""

from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.importers.formula import FormulaNode, parse_formula
from policyql.importers.refusal import malformed, never_fires, unsupported_flow
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.kinds import LogicTerm, NotTerm, OpaqueTerm, Term
from policyql.importers.values.terms import BOOL, FALSE, TRUE
from policyql.importers.xray.dialect import only, put
from policyql.importers.xray.strings import DIALECT
from policyql.importers.yaml.document import Scalar, YamlMapping


class Order(NamedTuple):
    # The rules that are run, under names that an expression can call.
    rules: YamlMapping
    expression: Scalar
    # The rules whose response is the last one when afrog reports.
    final: list[YamlMapping]


def in_xray_order(document: YamlMapping, draft: RuleDraft) -> Order:
    rules, expression = document.mapping("rules"), document.required("expression")
    names = list(rules.keys)
    matched: dict[str, Term] = {
        name: OpaqueTerm(name, (), BOOL, expression.span, frozenset((number,)))
        for number, name in enumerate(names, 1)
    }
    has_and, has_or = "&&" in expression.text, "||" in expression.text
    ends_on_match = {
        name for name in names if rules.mapping(name).flag("stop_if_match") or (has_or and not has_and)
    }
    verdict = _verdict(parse_formula(DIALECT, expression), matched, expression)
    for name in reversed(names):
        if name in ends_on_match:
            verdict = terms.any_of([matched[name], terms.substitute(verdict, {matched[name]: FALSE})])
        if rules.mapping(name).flag("stop_if_mismatch") or (has_and and not has_or):
            verdict = terms.all_of([matched[name], terms.substitute(verdict, {matched[name]: TRUE})])
    if verdict is FALSE:
        message = "afrog ends the PoC before this expression can hold"
        raise never_fires(expression.span, message, "with only `&&`, every rule has to match")
    if verdict is TRUE:
        raise unsupported_flow(expression.span, "the PoC reports whatever the target answers")
    writer = _Writer(rules, expression)
    text = writer.write(verdict)
    for name in names[writer.count :]:
        if names[writer.count - 1] in ends_on_match:
            draft.note(
                rules.span_of(name), f"the rule {quoted(name)} is left out: the result is known before it"
            )
        else:
            text = f"({text}) && ({writer.next_call()} || true)"
    if has_and and has_or:
        message = "a rule is skipped once it cannot change the result, where afrog may still send it"
        draft.note_risk(expression.span, message, "if a later one depends on that request")
    run = names[: writer.count]
    final = [rules.mapping(name) for name in run if name in ends_on_match or name == run[-1]]
    return Order(writer.called, Scalar(text, False, expression.span, ""), final)


def _verdict(formula: FormulaNode, matched: dict[str, Term], expression: Scalar) -> Term:
    span = expression.locate(formula.start, formula.end)
    if formula.kind == "call" and not formula.operands:
        if formula.text not in matched:
            raise malformed(span, f"there is no rule {quoted(formula.text + '()')}")
        return matched[formula.text]
    if formula.kind == "name" and not formula.is_variable:
        return terms.truth(formula.text == "true")
    if formula.kind == "unary" and formula.text == "!":
        return terms.negation(_verdict(formula.operands[0], matched, expression))
    if formula.is_chain("&&") or formula.is_chain("||"):
        join = terms.all_of if formula.text == "&&" else terms.any_of
        return join([_verdict(operand, matched, expression) for operand in formula.operands])
    raise unsupported_flow(span, "the top-level expression does more than join rules")


class _Writer:
    """Writes a verdict so that it calls each rule once, in the order of the file."""

    def __init__(self, rules: YamlMapping, expression: Scalar) -> None:
        self.rules = rules
        self.expression = expression
        self.keys = list(rules.keys.values())
        self.called = only(rules, ())
        self.count = 0

    def next_call(self) -> str:
        key = self.keys[self.count]
        self.count += 1
        name = key.text if key.text.isascii() and key.text.isidentifier() else f"rule_{self.count}"
        put(self.called, Scalar(name, True, key.span, key.source), self.rules.mapping(key.text))
        return f"{name}()"

    def write(self, verdict: Term) -> str:
        if min(verdict.reads) <= self.count:
            message = (
                "the expression needs the rules in another order than afrog runs them, or one of them twice"
            )
            raise unsupported_flow(self.expression.span, message)
        if isinstance(verdict, LogicTerm):
            operands = sorted(verdict.args, key=lambda operand: min(operand.reads))
            return "(" + (" && " if verdict.value == "and" else " || ").join(map(self.write, operands)) + ")"
        # Rules that the verdict does not need may prepare for the next one.
        calls = [f"({self.next_call()} || true)" for _ in range(self.count + 1, min(verdict.reads))]
        calls.append(f"!{self.write(verdict.args[0])}" if isinstance(verdict, NotTerm) else self.next_call())
        return "(" + " && ".join(calls) + ")"
