"""The lines that a deciding block can print: its own findings, those of earlier steps, or one with no name.

A flow cannot print, and a finding counts only once the rule has fired. So in `a and b`, the block of `a`
stores whether each of its findings held, and its evidence, and the block of `b` prints them:

    - id: a
      extractors: [{type: dsl, name: TMP1, internal: true, dsl: [to_string(<the finding's test>)]}]
    - id: b
      matchers: [{type: dsl, name: no-csp, dsl: [<the test of b> && TMP1 == "true"]}]

If `b` can be reached without `a`, the flow also keeps a flag that says whether the way led through `a`.
"""

from collections.abc import Container
from typing import NamedTuple

from policyql import ir
from policyql.analysis.findings import finding_test, finding_values
from policyql.analysis.shapes import search_for_presence
from policyql.analysis.usage import Leaf
from policyql.analysis.verdicts import some_finding
from policyql.backends.nuclei.expressions import dsl
from policyql.backends.nuclei.expressions.customary import customary_extractor
from policyql.backends.nuclei.expressions.scope import DslBinding, DslScope, Recipe, opaque, to_text
from policyql.backends.nuclei.files import Naming
from policyql.backends.nuclei.flow.captures import Captured
from policyql.backends.nuclei.flow.draft import StoredFinding, TemplateDraft
from policyql.backends.nuclei.flow.evidence import Evidence, Shown
from policyql.backends.nuclei.flow.separators import InseparableListError, list_separator
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.ir import build
from policyql.source import NOWHERE


class Line(NamedTuple):
    """A finding that a block prints if `test` holds, as well as the step's own clauses."""

    # None for the one with no name.
    finding: ir.Finding | None
    test: ir.Expression
    # If it is an earlier step's, the evidence that was stored there.
    stored: list[Shown] | None = None


def _computed_once(test: ir.Expression, scope: DslScope) -> ir.Expression:
    """Stands for a test that many matchers read. It is lowered at its first use."""
    name = scope.extractors.fresh("TEST")
    recipe = Recipe(lambda block: block.share(dsl.operand(test, block), ir.Type.BOOL))
    scope.bindings[name] = DslBinding("", shapes.ANYTHING, recipe)
    return ir.Variable(name, "let", ir.Type.BOOL, NOWHERE)


def lines_of(leaf: Leaf, draft: TemplateDraft, scope: DslScope) -> list[Line]:
    """What this template prints when the leaf holds, which may be nothing."""
    run, standing = leaf
    if not standing.decides:
        return []
    lines, flags = [], []
    # An earlier finding counts only if this step matches, and so needs one of this step's findings too.
    matched = (
        [_computed_once(some_finding(run.step), scope)] if run.step.findings and standing.earlier else []
    )
    for step, is_certain in standing.earlier:
        met = [] if is_certain else [opaque(f'({draft.met_flags[step.name]} == "true")', scope)]
        flags += met
        for stored in draft.stored_findings[step.name]:
            held = [opaque(stored.test, scope)] if stored.test else []
            lines.append(
                Line(stored.finding, build.logic("and", matched + met + held, run.span), stored.values)
            )
    lines += [Line(finding, finding_test(finding)) for finding in draft.file.findings_of(run.step)]
    if draft.file.prints_nameless and _may_be_nameless(leaf):
        lines.append(Line(None, build.negation(build.logic("or", flags, run.span), run.span)))
    return lines


def prints_every_match(leaf: Leaf, draft: TemplateDraft) -> bool:
    """Whether this template is sure to print a line when the leaf holds. If not, another may."""

    def has_all_of(step: ir.Step) -> bool:
        return len(draft.file.findings_of(step)) == len(step.findings)

    if leaf.run.step.findings:
        return has_all_of(leaf.run.step)
    has_nameless = draft.file.prints_nameless or not _may_be_nameless(leaf)
    return has_nameless and all(has_all_of(earlier.step) for earlier in leaf.standing.earlier)


def _may_be_nameless(leaf: Leaf) -> bool:
    return leaf.standing.may_be_nameless and not leaf.run.step.findings


def is_http(leaf: Leaf) -> bool:
    return isinstance(leaf.run.step.request, ir.HttpRequest)


def directly_shown(leaf: Leaf, draft: TemplateDraft) -> dict[str, Document]:
    """For a block that prints whenever it matches: the captures that a customary extractor can stand for."""
    usage, direct = draft.usage, {}
    if (
        not is_http(leaf)
        or leaf.run.negated
        or leaf.standing.groups
        or draft.file.naming is not Naming.SHARED_EVIDENCE
    ):
        return {}
    for capture in leaf.run.step.captures:
        name = capture.name
        is_only_shown = name in usage.reported and name not in usage.read and usage.captured[name] == 1
        can_be_tested = not capture.must_be_filled or search_for_presence(capture.value)
        label = b"" if name in draft.rule.bare else name.encode() + b"="
        if is_only_shown and can_be_tested and (extractor := customary_extractor(capture.value, label)):
            direct[name] = extractor
    return direct


def without_captures(run: ir.Run, names: Container[str]) -> ir.Run:
    """The step with a `match` in place of each of these captures that is required."""
    clauses: list[ir.Clause] = []
    for clause in run.step.clauses:
        if not (isinstance(clause, ir.Capture) and clause.name in names):
            clauses.append(clause)
        elif clause.must_be_filled and (search := search_for_presence(clause.value)):
            clauses.append(ir.Match(search, clause.span))
    return run.replace(step=run.step.replace(clauses=tuple(clauses)))


class Reporter(NamedTuple):
    """Reads reported names in one block."""

    leaf: Leaf
    draft: TemplateDraft
    scope: DslScope
    captures: dict[str, Captured]
    # The captures that need no variable, as only these extractors read them.
    direct: dict[str, Document]

    def evidence(self, line: Line | None = None) -> Evidence:
        """What the rule reports, and then what the line's finding does."""
        rule = self.draft.rule
        values = {each.name: shown for each in rule.reported if (shown := self._shown(each))}
        if line is None or line.finding is None:
            return self._evidence_of(list(values.values()), rule.bare)
        own = self._own_values(line.finding) if line.stored is None else line.stored
        values |= {value.name: value for value in own}
        return self._evidence_of(list(values.values()), rule.bare + line.finding.bare)

    def _evidence_of(self, values: list[Shown], bare: tuple[str, ...]) -> Evidence:
        evidence = Evidence(values, bare)
        if evidence.has_list and not block_kind(self.leaf.run.step).extracts_json:
            if (separator := list_separator(self.draft.rule)) is None:
                raise InseparableListError(self.leaf.run.step.span)
            return evidence._replace(separator=separator)
        return evidence

    def store_findings(self) -> list[StoredFinding]:
        """Adds the extractors that keep this template's findings of the step, for the block that decides."""
        step, store = self.leaf.run.step, self.scope.extractors.store
        stored = []
        for finding in self.draft.file.findings_of(step):
            # If a step with one finding has matched, that finding held.
            is_alone = len(step.findings) == 1
            test = "" if is_alone else store(dsl.lower(finding_test(finding), self.scope), ir.Type.BOOL)
            values = [
                each._replace(code=store(each.code, ir.Type.STRING), customary=None)
                for each in self._own_values(finding)
            ]
            stored.append(StoredFinding(finding, test, values))
        return stored

    def _own_values(self, finding: ir.Finding) -> list[Shown]:
        private = finding_values(finding)
        required = {
            each.name for each in finding.clauses if isinstance(each, ir.Capture) and each.must_be_filled
        }
        values = []
        for variable in finding.reported:
            if value := private.get(variable.name):
                code = to_text(self.scope.share(dsl.operand(value, self.scope), value.type), value.type)
                is_filled = variable.name in required or self.scope.is_filled(value)
                label = b"" if variable.name in finding.bare else variable.name.encode() + b"="
                customary = customary_extractor(value, label) if is_http(self.leaf) else None
                values.append(Shown(variable.name, value.type, code, is_filled, customary))
            elif shown := self._shown(variable):
                values.append(shown)
        return values

    def _shown(self, variable: ir.Variable) -> Shown | None:
        """None for a capture that cannot be set here."""
        name, kind = variable.name, variable.type
        if name in self.direct:
            return Shown(name, kind, "", is_filled=False, customary=self.direct[name])
        if variable.kind != "capture":
            return Shown(name, kind, to_text(self.scope.read(name), kind), self.scope.is_filled(variable))
        if not self.leaf.run.negated and (own := self.captures.get(name)):
            return Shown(name, kind, own.variable, not own.shape.may_be_empty)
        code = self.draft.evidence.get(name)
        return Shown(name, kind, code, is_filled=False) if code else None
