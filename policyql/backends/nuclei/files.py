"""Shares a rule's findings out among as few templates as can print them exactly.

A template has one title, severity, description and remediation. It can name a line in two ways: by a
matcher, and then all of its lines show the same evidence; or by an extractor, and then a line with no
evidence is not printed. So for a rule `headers` of low severity:

    finding no-hsts { … }  finding no-frame { … }      headers           two named matchers
    finding no-csp { severity: medium … }              headers_no-csp    one named matcher
    finding server { capture s = …  report s }
    finding stack { capture t = …  report t }          headers_server    two named extractors
    finding note { capture n? = …  report n }          headers_note      one named matcher, with its evidence
"""

import re
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from policyql import ir
from policyql.analysis.findings import may_give_no_name
from policyql.backends.nuclei.expressions.scope import variable_name
from policyql.backends.nuclei_names import READ_VARIABLES
from policyql.functions import codecs
from policyql.ir import build
from policyql.ir.walk import definitions

_LONGEST_SLUG = 48
_TEXT_TYPES = (ir.Type.STRING, ir.Type.VERSION, ir.Type.LIST)
_SEARCHED_TYPES = (ir.Type.STRING, ir.Type.LIST)


class Naming(Enum):
    """How a template tells its findings apart."""

    # Named matchers. Each line shows the rule's evidence, and no other.
    SHARED_EVIDENCE = auto()
    # Named extractors, each of which gives the whole evidence of its line.
    EXTRACTORS = auto()
    # Named matchers that all report the same, or have one name, so that the template's evidence is theirs.
    OWN_EVIDENCE = auto()


class TemplateFile(NamedTuple):
    """One template of a rule. Each runs all of the rule's steps, and prints only its own findings."""

    id: str
    info: ir.Info
    naming: Naming
    # The findings that it prints, by the name of their step.
    findings: dict[str, list[ir.Finding]]
    # Whether it prints the finding with no name, which the rule gives if it has met no other.
    prints_nameless: bool

    def findings_of(self, step: ir.Step) -> list[ir.Finding]:
        """Those that it prints. They are found by name, so the step may be a rewritten copy."""
        names = {finding.name for finding in self.findings.get(step.name, [])}
        return [finding for finding in step.findings if finding.name in names]

    @property
    def own_reported(self) -> list[ir.Variable]:
        """What its findings report, beside what the rule does."""
        return [name for each in self.findings.values() for finding in each for name in finding.reported]


class _Sort(NamedTuple):
    """What findings have in common if they can share a template."""

    info: ir.Info
    naming: Naming
    # Set for a finding that can share its template only with others of the same name.
    only_name: str = ""
    # The step, and what each of the findings reports of it.
    common_evidence: tuple[str, frozenset[str], frozenset[str]] | None = None


def plan_files(rule: ir.Rule) -> list[TemplateFile]:
    """The first has the rule's own id. Each other is named after its first finding."""
    if not rule.findings:
        return [TemplateFile(rule.id, rule.info, Naming.SHARED_EVIDENCE, {}, prints_nameless=True)]
    plain = _Sort(rule.info, Naming.SHARED_EVIDENCE)
    groups: dict[_Sort, dict[str, list[ir.Finding]]] = {plain: {}}
    own_variables = _own_variables(rule)
    for step in rule.steps:
        # The one with no name comes last, as it joins the others.
        for finding in sorted(step.findings, key=lambda finding: not finding.name):
            sort = _sort_of(finding, step, rule.info, own_variables)
            if not finding.name:
                sort = _sort_of_nameless(sort, step, rule, groups)
            groups.setdefault(sort, {}).setdefault(step.name, []).append(finding)
    has_nameless = may_give_no_name(rule.condition)
    if not (groups[plain] or has_nameless):
        del groups[plain]
    files: list[TemplateFile] = []
    uses: Counter[str] = Counter()
    for sort, findings in groups.items():
        file_id = _further_id(rule.id, next(iter(findings.values()))[0].name, uses) if files else rule.id
        files.append(TemplateFile(file_id, sort.info, sort.naming, findings, has_nameless and sort == plain))
    return files


def _sort_of(finding: ir.Finding, step: ir.Step, info: ir.Info, own_variables: re.Pattern[str]) -> _Sort:
    info = finding.info(info)
    if not finding.reported:
        return _Sort(info, Naming.SHARED_EVIDENCE)
    hides_variable = re.fullmatch(READ_VARIABLES, finding.name) or own_variables.fullmatch(finding.name)
    if finding.name and _always_has_evidence(finding, step) and not hides_variable:
        return _Sort(info, Naming.EXTRACTORS)
    names = frozenset(variable.name for variable in finding.reported)
    if names.isdisjoint(clause.name for clause in finding.clauses if isinstance(clause, ir.Capture)):
        return _Sort(info, Naming.OWN_EVIDENCE, common_evidence=(step.name, names, frozenset(finding.bare)))
    return _Sort(info, Naming.OWN_EVIDENCE, finding.name)


def _sort_of_nameless(own: _Sort, step: ir.Step, rule: ir.Rule, groups: Mapping[_Sort, object]) -> _Sort:
    """`finding ""` holds only if its step's others do not, as does nuclei's line with no name."""
    if any(other.findings for other in rule.steps if other is not step):
        # Another step's named line would hide it.
        return _Sort(own.info, Naming.OWN_EVIDENCE)
    if groups.get(own):
        return own
    by_extractors = _Sort(own.info, Naming.EXTRACTORS)
    return by_extractors if by_extractors in groups else own


def _always_has_evidence(finding: ir.Finding, step: ir.Step) -> bool:
    captures = [clause for clause in (*step.clauses, *finding.clauses) if isinstance(clause, ir.Capture)]
    filled = {each.name for each in captures if each.must_be_filled or each.value.type not in _TEXT_TYPES}
    if any(variable.name in filled for variable in finding.reported):
        return True
    shown = {build.is_filled(each, each.span) for each in finding.reported if each.type in _SEARCHED_TYPES}
    tests = [clause.condition for clause in finding.clauses if isinstance(clause, ir.Match)]
    return any(shown.issuperset(test.operands if isinstance(test, ir.Logic) else [test]) for test in tests)


def _own_variables(rule: ir.Rule) -> re.Pattern[str]:
    """Fits the name of each variable that a template may make for one of the rule's names."""
    names = {*(given.name for given in rule.inputs), *(name for name, _ in definitions(rule))}
    stems = "|".join(sorted(map(variable_name, names)))
    return re.compile(rf"(?:{stems})(?:Item|IsGiven|From\w+)?")


def _further_id(rule_id: str, finding_name: str, uses: Counter[str]) -> str:
    """`no-csp` gives `<id>_no-csp`. A name that must be respelt gains a digest, so that no two meet."""
    finding_name = finding_name or "unnamed"
    slug = "-".join(re.findall(r"[a-z0-9]+", finding_name.lower()))[:_LONGEST_SLUG].rstrip("-")
    digest = "" if slug == finding_name else codecs.digest("sha256", finding_name.encode()).decode()[:8]
    # Steps on different sides of an `or` may have findings of one name.
    uses[finding_name] += 1
    number = str(uses[finding_name]) if uses[finding_name] > 1 else ""
    return "_".join(filter(None, [rule_id, slug, digest, number]))
