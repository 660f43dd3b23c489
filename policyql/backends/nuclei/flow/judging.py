"""The half of a block that judges the answer: captures, matchers and evidence.

nuclei runs these operators on the last response, again on each redirect that led to it, and again on each
callback. A rule judges only the last response, so the other runs must change and report nothing.

For example, a step with `redirects:` and `match status != 200` would match on a 302 on the way to a 200. So
its block counts the runs in the variable `HOP`, and its matcher also asks for `HOP == "x"`, which holds only
in the first run, on the last response.
"""

from collections.abc import Sequence
from typing import NamedTuple

from policyql import ir
from policyql.analysis import verdicts
from policyql.analysis.findings import finding_values
from policyql.analysis.usage import Leaf, cleaned_captures
from policyql.backends.nuclei.alternatives import any_of
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.calls import PROTOCOL
from policyql.backends.nuclei.expressions.matchers import lower_condition, single_matcher
from policyql.backends.nuclei.expressions.scope import (
    CALLBACK,
    HELD,
    HOP,
    DslBinding,
    DslScope,
    Recipe,
    opaque,
)
from policyql.backends.nuclei.files import Naming
from policyql.backends.nuclei.flow import callbacks
from policyql.backends.nuclei.flow.captures import Captured, extract_captures
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.evidence import named_extractor, unnamed_extractors
from policyql.backends.nuclei.flow.printing import (
    Line,
    Reporter,
    directly_shown,
    lines_of,
    prints_every_match,
    without_captures,
)
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.nuclei.resets import unless_reset
from policyql.backends.target import Document
from policyql.functions.http import REDIRECT_STATUSES
from policyql.functions.table import BUILTINS, CALLBACK_DETAILS, Group
from policyql.ir import build
from policyql.ir.rewrite import map_step, rewrite
from policyql.ir.walk import calls_to, clause_expressions

_ON_LAST_RESPONSE = f'{HOP} == "x"'
_BEFORE_CALLBACKS = f'{PROTOCOL} == ""'


class JudgedBlock(NamedTuple):
    operators: Document
    captures: dict[str, Captured]
    # Variables that the flow must empty before each attempt.
    cleared: list[str]
    # Whether the flow must read `HELD`, as the block may not match although its step does.
    sets_held: bool


class _Reruns(NamedTuple):
    """Why a block's operators may run more than once for an attempt."""

    awaits: bool
    counts_hops: bool


class _Test(NamedTuple):
    """A condition as it is emitted, which holds in at most one run of the operators."""

    condition: ir.Expression
    is_visible: bool


def judge(leaf: Leaf, draft: TemplateDraft, outer: DslScope) -> JudgedBlock:
    """Gives a step's matchers and extractors, and says where they leave its captures."""
    scope = outer._replace(bindings=outer.bindings.new_child())
    leaf = _with_last_response_kept(leaf, scope)
    run, extractors = leaf.run, outer.extractors
    own = unless_reset(verdicts.own_verdict(run), run, scope)
    awaits = verdicts.awaits_callback(own)
    lines = lines_of(leaf, draft, scope)
    feeds_cleanup = bool(cleaned_captures(leaf, draft.usage))
    sets_held = bool(lines) and (feeds_cleanup or _is_retried(leaf)) and not prints_every_match(leaf, draft)
    # A callback reports even internal matchers, so a block that awaits one and prints nothing must not match.
    needs_verdict = sets_held or not (lines or awaits)
    whole = _both(own, verdicts.some_finding(run.step)) if needs_verdict else build.boolean(False, run.span)

    # nuclei goes on to the redirects unless the block prints, and they must not replace the captures.
    protects_captures = sets_held and feeds_cleanup
    conditions = [whole, *(_both(own, line.test) for line in lines)]
    judges_only_last = follows_redirects(run.step.request) and run.step.name not in draft.judge_every_hop
    counts_hops = judges_only_last and (
        awaits
        or protects_captures
        or any(_may_hold_on_redirect(each, scope.is_filled) for each in conditions)
    )
    reruns = _Reruns(awaits, counts_hops)
    _prepare_for_reruns(scope, reruns, protects_captures=protects_captures)
    direct = directly_shown(leaf, draft) if lines and not (awaits or counts_hops or sets_held) else {}
    if direct:
        leaf = leaf._replace(run=without_captures(run, direct))
        own = unless_reset(verdicts.own_verdict(leaf.run), run, scope)
    reporter = Reporter(leaf, draft, scope, extract_captures(leaf, draft.usage, scope, own), direct)

    if sets_held:
        held = dsl.operand(_once(whole, reruns, scope).condition, scope)
        extractors.compute(HELD, quoting.choice(held, '"true"', '""'))
        extractors.cleared.append(HELD)
    if not leaf.standing.decides:
        draft.stored_findings[run.step.name] = reporter.store_findings()
    if lines:
        operators, shown = _printing(lines, own, reporter, reruns, sets_held=sets_held)
    else:
        operators, shown = lower_condition(_once(whole, reruns, scope).condition, scope, internal=True), []
    if isinstance(run.step.request, ir.TcpRequest):
        extractors.wait_for_whole_answer()
    if documents := extractors.documents + shown:
        operators["extractors"] = documents
    return JudgedBlock(operators, reporter.captures, extractors.cleared, sets_held)


def _is_retried(leaf: Leaf) -> bool:
    """Whether the flow sends more if an attempt fails, and not if it matches."""
    return leaf.standing.may_be_bypassed or any(not loop.each for loop in leaf.loops)


def _both(first: ir.Expression, second: ir.Expression) -> ir.Expression:
    return build.logic("and", [first, second], first.span)


def _matchers(
    lines: list[Line], own: ir.Expression, naming: Naming, reruns: _Reruns, scope: DslScope
) -> tuple[Document, ir.Expression]:
    """The matchers of a block that can print these lines, and the test of whether it prints any."""
    if naming is not Naming.EXTRACTORS and any(line.finding for line in lines):
        tests = [_once(_both(own, line.test), reruns, scope) for line in lines]
        prints = build.logic("or", [test.condition for test in tests], own.span)
        return _named_matchers(lines, tests, scope), prints
    some_line = any_of([line.test for line in lines])
    prints, is_visible = _once(_both(own, some_line), reruns, scope)
    return lower_condition(prints, scope, internal=not is_visible), prints


def _printing(
    lines: list[Line], own: ir.Expression, reporter: Reporter, reruns: _Reruns, *, sets_held: bool
) -> tuple[Document, list[Document]]:
    """The matchers and the visible extractors of a block that can print these lines."""
    scope, naming = reporter.scope, reporter.draft.file.naming
    operators, prints = _matchers(lines, own, naming, reruns, scope)
    # None stands for all lines, where they show the same.
    owners: Sequence[Line | None] = [None] if naming is Naming.SHARED_EVIDENCE else lines
    evidences = [reporter.evidence(line) for line in owners]
    # Evidence from a run that prints nothing would keep nuclei from passing the internal values on.
    has_internal_values = scope.extractors.documents or any(each.has_list for each in evidences)
    must_wait = reruns.counts_hops or sets_held or (reruns.awaits and has_internal_values)

    def gate(line: Line | None) -> str:
        if line and len(lines) > 1 and (must_wait or not _is_own_gate(line, reporter)):
            test = _once(_both(own, line.test), reruns, scope).condition if must_wait else line.test
        elif must_wait:
            test = prints
        else:
            return ""
        code = dsl.operand(test, scope)
        return code if reruns.awaits else scope.share(code, ir.Type.BOOL)

    shown = []
    for line, evidence in zip(owners, evidences, strict=True):
        gated = evidence._replace(gate=gate(line)) if evidence.values else evidence
        if naming is Naming.EXTRACTORS and line and line.finding and line.finding.name:
            shown.append(named_extractor(line.finding.name, gated, scope.extractors))
        else:
            shown += unnamed_extractors(gated, scope.extractors)
    if reruns.awaits and len(reporter.draft.rule.all_steps) > 1:
        callbacks.forget_failures(dsl.operand(prints, scope), scope)
    return operators, shown


def _is_own_gate(line: Line, reporter: Reporter) -> bool:
    """Whether the line's named extractor has a value only if its finding holds."""
    finding = line.finding
    if reporter.draft.file.naming is not Naming.EXTRACTORS or not finding or line.stored is not None:
        return False
    shown = [
        finding_values(finding).get(each.name) for each in (*reporter.draft.rule.reported, *finding.reported)
    ]
    match shown:
        case [ir.Call("extract" | "extract_all" | "json" | "json_all") as value]:
            return line.test == build.is_filled(value, value.span) and bool(
                reporter.evidence(line).values[0].customary
            )
    return False


def _named_matchers(lines: list[Line], tests: list[_Test], scope: DslScope) -> Document:
    """Under `or`, nuclei prints a line for each name that matches."""
    internal = not any(test.is_visible for test in tests)
    matchers = [
        ({"name": line.finding.name} if line.finding and line.finding.name else {})
        | single_matcher(test.condition, scope, internal)
        for line, test in zip(lines, tests, strict=True)
    ]
    return ({"matchers-condition": "or"} if len(matchers) > 1 else {}) | {"matchers": matchers}


def _prepare_for_reruns(scope: DslScope, reruns: _Reruns, *, protects_captures: bool) -> None:
    """Adds the extractors, and the guard on later ones, that tell the runs of a block's operators apart."""
    extractors = scope.extractors
    if reruns.awaits:
        # nuclei stops listening after any callback on which an internal extractor gives a value.
        extractors.guard = _BEFORE_CALLBACKS
    if reruns.counts_hops:
        extractors.compute(HOP, f'{HOP} + "x"')
        extractors.cleared.append(HOP)
        if reruns.awaits:
            extractors.guard += f" && {_ON_LAST_RESPONSE}"
        elif protects_captures:
            extractors.guard = _ON_LAST_RESPONSE
    if reruns.awaits and CALLBACK in scope.bindings:
        callbacks.listen(scope)


def _once(condition: ir.Expression, reruns: _Reruns, scope: DslScope) -> _Test:
    """Makes the condition false on the redirects, and on a callback if the response already fired."""
    span = condition.span
    if not reruns.awaits:
        on_last = [opaque(f"({_ON_LAST_RESPONSE})", scope)] if reruns.counts_hops else []
        return _Test(build.logic("and", [*on_last, condition], span), is_visible=True)
    condition = _remembered(condition, scope) if reruns.counts_hops else condition
    without_callback = verdicts.assuming(condition, {"called_back": False})
    if verdicts.is_false(without_callback):
        # A callback reports even internal matchers. Visible ones would report an early callback twice.
        return _Test(condition, is_visible=False)
    is_new = [opaque(f"({_BEFORE_CALLBACKS})", scope), build.negation(without_callback, span)]
    return _Test(_both(condition, build.logic("or", is_new, span)), is_visible=True)


def _may_hold_on_redirect(condition: ir.Expression, is_filled: verdicts.IsFilled) -> bool:
    """nuclei also judges each redirect that it followed: with no body, but with the last one's extracts."""
    # A constant holds on the last response, where nuclei stops, or on none.
    return not isinstance(condition, ir.Constant) and not all(
        verdicts.is_false(
            verdicts.assuming(condition, {"body": b"", "title": b"", "status": status}, is_filled)
        )
        for status in REDIRECT_STATUSES
    )


def _with_last_response_kept(leaf: Leaf, scope: DslScope) -> Leaf:
    """Reads the response through stored copies, in a step that must compute on a callback after redirects.

    That is so for a finding's evidence, and for whatever reads the callback's request.
    """
    step = leaf.run.step
    clauses = clause_expressions(step) if follows_redirects(step.request) else []
    if not (verdicts.awaits_callback(*clauses) and (step.findings or calls_to(CALLBACK_DETAILS, *clauses))):
        return leaf

    def kept(node: ir.Expression) -> ir.Expression:
        if not (isinstance(node, ir.Call) and BUILTINS[node.function].group is Group.RESPONSE):
            return node
        name = scope.extractors.fresh("LAST")
        recipe = Recipe(lambda block: block.extractors.store(dsl.lower(node, block), node.type, name))
        scope.bindings[name] = DslBinding("", scope.shape(node), recipe)
        return ir.Variable(name, "let", node.type, node.span)

    return leaf._replace(run=leaf.run.replace(step=map_step(step, lambda root: rewrite(root, kept))))


def _remembered(term: ir.Expression, scope: DslScope) -> ir.Expression:
    """A callback is judged with the first response of a chain, so the last one's results are kept."""
    if not verdicts.awaits_callback(term):
        code = dsl.lower(term, scope)
        is_known_already = scope.extractors.can_store(code)
        return opaque(scope.extractors.store(code, ir.Type.BOOL) if is_known_already else f"({code})", scope)
    if isinstance(term, ir.Logic):
        return term.replace(operands=tuple(_remembered(operand, scope) for operand in term.operands))
    return term
