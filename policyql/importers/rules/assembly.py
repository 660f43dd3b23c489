"""Turns planned steps into a rule's syntax tree, and names the lets, inputs and captures that they use.

A term may read any earlier response, but a step may not. So each such part becomes a capture in the step
that can see it. The matcher `body_1 == body_2`, planned as a condition of the second step, becomes:

    http login {
      GET "/login"
      capture login_body? = body
    }
    http admin {
      GET "/admin"
      match login_body == body
    }

Steps are written last to first, so that each knows which captures the later ones need from it.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from policyql.importers.refusal import unsupported_flow
from policyql.importers.rules.draft import (
    Condition,
    DraftBranch,
    DraftFinding,
    DraftGroup,
    DraftLoop,
    DraftStep,
    HttpDraft,
    TcpDraft,
    TlsDraft,
    branch,
    steps_of,
)
from policyql.importers.rules.naming import Names, legal_name, name_for_path, snake_case
from policyql.importers.values import terms
from policyql.importers.values.kinds import (
    CallTerm,
    CaptureTerm,
    ConcatTerm,
    InputTerm,
    LetTerm,
    LoopTerm,
    RandomTerm,
    Term,
)
from policyql.importers.values.spelling import Speller, grouped, literal
from policyql.importers.values.terms import BOOL, LIST, STRING, name_of
from policyql.syntax import nodes

# The way down to a step: at each branch, its operator and which operand is taken.
_Route = tuple[tuple[str, int], ...]
_SPELT_LIKE_AN_ID = r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*"


def assemble(
    rule_id: nodes.Name,
    fields: Iterable[nodes.Item],
    condition: Condition,
    inputs: Iterable[Term] = (),
    group: DraftGroup | None = None,
) -> nodes.Rule:
    return nodes.Rule(rule_id, (*fields, *_Assembler(condition, inputs, group).items()), rule_id.span)


class _Assembler:
    def __init__(self, condition: Condition, inputs: Iterable[Term], group: DraftGroup | None) -> None:
        self.group = group
        self.condition = condition
        self.steps = steps_of(condition)
        self.routes = dict(_routes(condition))
        self.pool = Names()
        # Operators type the names of inputs, so those choose first.
        self.names = {term: self.pool.claim(legal_name(name_of(term))) for term in inputs}
        # On nuclei `release` is the variable `Release`, which an extractor of that name would overwrite.
        shown = {finding.name for step in self.steps for finding in step.findings if finding.values}
        for name in sorted(name for name in shown if name[:1].isupper()):
            self.pool.claim(name[0].lower() + name[1:])
        self.reported = dict.fromkeys(
            term for step in self.steps for term in (*step.meta, *step.evidence, *step.values)
        )
        # Loops share a name, except that a reported one outlives its step.
        loops = [group.loop if group else None, *(step.loop for step in self.steps)]
        looped = [each for loop in loops if loop for each in loop.variables]
        keys = dict.fromkeys(map(self._loop_key, sorted(looped, key=lambda each: each not in self.reported)))
        self.loop_names = {key: self.pool.claim(legal_name(key[0])) for key in keys}
        for term in self.reported:
            if isinstance(term, LetTerm):
                self.names[term] = self.pool.claim(legal_name(term.value))
        self.step_names = {step.number: self._name_step(step) for step in self.steps}
        self.declarations: dict[Term, nodes.Input | nodes.Let] = {}
        # By step: the captures that later steps use, and those already written.
        self.exports: dict[int, dict[Term, None]] = {step.number: {} for step in self.steps}
        self.written: set[Term] = set()
        self.required: set[Term] = set()
        # For each suggested name, the captures that bear it, in the order of their steps.
        self.namesakes: dict[str, list[Term]] = {}
        self.step = 0
        self.clauses: list[nodes.Item] = []
        self.speller = Speller(self._name_of)

    def items(self) -> list[nodes.Item]:
        # A step is written after those that follow it, when it is known what they need from it.
        captures = [term for term in self.reported if isinstance(term, CaptureTerm)]
        for capture in reversed(captures):
            self._name_capture(capture)
        for term in self.reported:
            if isinstance(term, CaptureTerm):
                self.exports[term.last_step][term] = None
            elif isinstance(term, LoopTerm):
                self._name_loop_variable(term)
            else:
                self._name_of(term)
        if self.group:
            items = self._write_with_group(self.group)
        else:
            items = [*self._write_steps(self.steps), *self._condition_field(self.condition)]
        declared = sorted(self.declarations.values(), key=lambda item: isinstance(item, nodes.Let))
        labelled = [term for step in self.steps for term in step.evidence]
        bare = [term for step in self.steps for term in step.values]
        meta = [term for step in self.steps for term in step.meta]
        return [*declared, *items, *self._write_report(labelled, bare, meta)]

    def _write_steps(self, steps: list[DraftStep]) -> list[nodes.Item]:
        return list(reversed([self._write_step(step) for step in reversed(steps)]))

    def _condition_field(self, condition: Condition) -> list[nodes.Item]:
        """Nothing for steps that are joined by `and`, which is the default."""
        spelled = self._write_condition(condition)
        operands = (
            spelled.operands if isinstance(spelled, nodes.Logic) and spelled.operator == "and" else [spelled]
        )
        if all(isinstance(operand, nodes.Name) for operand in operands):
            return []
        return [nodes.Field(nodes.Name("condition", spelled.span), spelled, spelled.span)]

    def _write_with_group(self, group: DraftGroup) -> list[nodes.Item]:
        loop, first_step = group
        outer, inner = _split_at(first_step, self.condition)
        if any(value.last_step >= first_step for row in loop.rows for value in row):
            raise unsupported_flow(loop.span, "a row needs a value from one of its own requests")
        body = (*self._write_steps(steps_of(inner)), *self._condition_field(inner))
        name = nodes.Name(self.pool.claim("attempt"), loop.span)
        written = nodes.Steps(name, self._write_loop(loop), body, name.span)
        # In the outer condition, the group's first step stands for it.
        *before, first = steps_of(outer)
        self.step_names[first.number] = name.text
        return [*self._write_steps(before), written, *self._condition_field(outer)]

    def _write_report(
        self, labelled: Iterable[Term], bare: Iterable[Term], meta: Iterable[Term] = ()
    ) -> list[nodes.Item]:
        shown: dict[str, nodes.Name | nodes.Call] = {}
        for term in bare:
            name = nodes.Name(self.names[term], term.span)
            shown[name.text] = nodes.Call(nodes.Name("bare", term.span), (name,), term.span)
        for term in labelled:
            shown[self.names[term]] = nodes.Name(self.names[term], term.span)
        for term in meta:
            name = nodes.Name(self.names[term], term.span)
            key = () if name.text == name_of(term) else (literal(name_of(term).encode(), term.span),)
            shown[name.text] = nodes.Call(nodes.Name("meta", term.span), (name, *key), term.span)
        names = tuple(shown.values())
        return [nodes.Reported(names, names[0].span)] if names else []

    def _loop_key(self, variable: Term) -> tuple[str, bool]:
        return name_of(variable), variable in self.reported

    def _name_step(self, step: DraftStep) -> str:
        """A name that is taken gets a prefix or a number: `post_login`, `login_2`."""
        match request := step.request:
            case HttpDraft():
                path = request.path
                if step.loop and step.loop.rows and path in step.loop.variables:
                    path = step.loop.rows[0][step.loop.variables.index(path)]
                fallback, prefix = name_for_path(request.method, path), request.method.lower()
                prefers_number = request.method == "GET"
            case TcpDraft():
                fallback, prefix, prefers_number = "probe", "tcp", True
            case TlsDraft():
                fallback, prefix, prefers_number = "handshake", "tls", True
            case _:
                assert_never(request)
        name = legal_name(snake_case(step.name) or fallback, "step")
        names_a_value = name in self.names.values() or name in self.loop_names.values()
        if prefers_number and not names_a_value:
            return self.pool.claim(name)
        return self.pool.claim(name, f"{prefix}_{name}")

    def _write_condition(self, condition: Condition) -> nodes.Expression:
        if isinstance(condition, DraftStep):
            name = nodes.Name(self.step_names[condition.number], condition.request.span)
            return nodes.Not(name, name.span) if condition.negated else name
        operands = tuple(map(self._write_condition, condition.operands))
        span = operands[0].span
        if condition.operator == "each":
            return nodes.Call(nodes.Name("each", span), operands, span)
        return nodes.Logic(condition.operator, operands, span)

    def _write_step(self, step: DraftStep) -> nodes.Step:
        self.step = step.number
        spell, request, span = self.speller.spell, step.request, step.request.span
        items: list[nodes.Item] = []
        reads: tuple[tuple[int, Term], ...] = ()
        match request:
            case HttpDraft():
                kind = "http"
                items.append(nodes.Request(nodes.Name(request.method, span), spell(request.path), span))
                items += [
                    nodes.Header(spell(name), spell(value), name.span) for name, value in request.headers
                ]
            case TcpDraft():
                kind, reads = "tcp", request.reads
            case TlsDraft():
                kind = "tls"
            case _:
                assert_never(request)
        for position, (field, value) in enumerate(request.fields):
            items += [self._write_read(message) for before, message in reads if before == position]
            spelled = self.speller.payload(value) if field == "body" else spell(value)
            items.append(nodes.Field(nodes.Name(field, value.span), spelled, value.span))
        items += [self._write_read(message) for before, message in reads if before == len(request.fields)]
        if step.loop and (parallel := step.loop.parallel):
            items.append(nodes.Field(nodes.Name("parallel", parallel.span), spell(parallel), parallel.span))
        self.clauses = items
        self._write_clauses(step)
        name = nodes.Name(self.step_names[step.number], span)
        loop = step.loop and self._write_loop(step.loop)
        return nodes.Step(kind, name, loop, tuple(items), span)

    def _write_read(self, message: Term) -> nodes.Read:
        self.written.add(message)
        return nodes.Read(nodes.Name(self._name_capture(message), message.span), message.span)

    def _write_loop(self, loop: DraftLoop) -> nodes.Loop:
        if loop.walked:
            name = nodes.Name(self._name_loop_variable(loop.variables[0]), loop.span)
            return nodes.Loop((name,), self.speller.spell(loop.walked), loop.span, loop.each)
        columns = [index for index, variable in enumerate(loop.variables) if variable in self.names] or [0]
        names = tuple(nodes.Name(self._name_loop_variable(loop.variables[i]), loop.span) for i in columns)
        if len(columns) == len(loop.ranges):
            lists = [nodes.ListOf(tuple(map(self.speller.spell, each)), loop.span) for each in loop.ranges]
            first, *further = (
                nodes.Loop((name,), values, loop.span) for name, values in zip(names, lists, strict=True)
            )
            return first.replace(each=loop.each, further=tuple(further))
        rows = [tuple(self.speller.spell(row[index]) for index in columns) for row in loop.rows]
        values = tuple(row[0] if len(row) == 1 else nodes.ListOf(row, loop.span) for row in rows)
        return nodes.Loop(names, nodes.ListOf(values, loop.span), loop.span, loop.each)

    def _name_loop_variable(self, term: Term) -> str:
        return self.names.setdefault(term, self.loop_names[self._loop_key(term)])

    def _write_clauses(self, step: DraftStep) -> None:
        conditions = terms.operands_of("and", terms.all_of(step.conditions))
        self._write_conditions([term for term in conditions if not _follows_from(step.findings, term)])
        for term in self.exports[step.number]:
            self._name_of(term)
        # A capture that only one finding uses is written there.
        uses = Counter(term for finding in step.findings for term in _captures_in(finding))
        for term, count in uses.items():
            if count > 1:
                self._name_of(term)
        own_clauses = self.clauses
        own_clauses += [self._write_finding(finding) for finding in step.findings]

    def _write_finding(self, finding: DraftFinding) -> nodes.Finding:
        self.clauses = []
        self._write_conditions(terms.operands_of("and", finding.condition))
        for term in finding.values:
            self._name_of(term)
        name: nodes.Name | nodes.Text = nodes.Name(finding.name, finding.span)
        if not re.fullmatch(_SPELT_LIKE_AN_ID, finding.name):
            name = literal(finding.name.encode(), finding.span)
        return nodes.Finding(name, (*self.clauses, *self._write_report((), finding.values)), finding.span)

    def _write_conditions(self, conditions: Sequence[Term]) -> None:
        demands = {term: capture for term in conditions if (capture := self._demanded_capture(term))}
        self.required.update(demands.values())
        for group in grouped("and", [term for term in conditions if term not in demands]):
            spelled = self.speller.spell_group("and", group)
            self.clauses.append(nodes.Match(spelled, spelled.span))
        for term in demands.values():
            self._name_of(term)

    def _demanded_capture(self, condition: Term) -> Term | None:
        """`x != ""` is what a `capture` without `?` says by itself, if it is still to be written here."""
        tested = terms.tested_for_content(condition)
        is_own = isinstance(tested, CaptureTerm) and tested.last_step == self.step
        return tested if is_own and tested not in self.written else None

    def _name_of(self, term: Term) -> str | None:
        """The name for a term in the current step, declared on first use; None to write the term out."""
        if isinstance(term, LetTerm | InputTerm | RandomTerm):
            return self._declare(term)
        reads_earlier_response = bool(term.direct) and term.last_step < self.step
        # A concatenation stays here, and its parts are captured one by one.
        if reads_earlier_response and not term.awaits_callback and not isinstance(term, ConcatTerm):
            term = terms.capture(self._describe(term), term, term.last_step, term.span)
        if isinstance(term, LoopTerm):
            if self.group and not term.reads and self.step < self.group.first_step:
                raise unsupported_flow(term.span, "a payload is compared with a response from before its row")
            return self._name_loop_variable(term)
        if not isinstance(term, CaptureTerm):
            return None
        name = self._name_capture(term)
        if term.last_step != self.step:
            self.exports[term.last_step][term] = None
        elif term not in self.written:
            self.written.add(term)
            value = self.speller.spell(term.args[0])
            optional = term.type in (STRING, LIST) and term not in self.required
            self.clauses.append(nodes.Capture(nodes.Name(name, term.span), value, optional, term.span))
        return name

    def _declare(self, term: Term) -> str:
        if term not in self.declarations:
            if term not in self.names:
                self.names[term] = self.pool.claim(
                    legal_name("nonce" if isinstance(term, RandomTerm) else name_of(term))
                )
            name = nodes.Name(self.names[term], term.span)
            if isinstance(term, InputTerm):
                self.declarations[term] = nodes.Input(
                    name, self.speller.spell(term.args[0]) if term.args else None, term.span
                )
            else:
                self.declarations[term] = nodes.Let(name, self._let_value(term), term.span)
        return self.names[term]

    def _let_value(self, term: Term) -> nodes.Expression:
        value = term.args[0] if isinstance(term, LetTerm) else term
        # A draw belongs to the variable that made it, so it needs no `let` of its own.
        speller = Speller(lambda inner: None if isinstance(inner, RandomTerm) else self._name_of(inner))
        return speller.payload(value)

    def _describe(self, term: Term) -> str:
        """A name for what a later step needs from an earlier response."""
        inner = term
        while not isinstance(inner, CallTerm | LoopTerm) and inner.args:
            inner = next(argument for argument in inner.args if argument.reads)
        source = inner.value if isinstance(inner, CallTerm | LoopTerm) else "value"
        topic = "matched" if term.type is BOOL else source
        return f"{self.step_names.get(term.last_step)}_{topic}"

    def _name_capture(self, term: Term) -> str:
        """The suggested name if it is free or can be shared; else one with a number or the step's name."""
        step = term.last_step
        if step not in self.step_names:
            raise unsupported_flow(term.span, "this value comes from a request that may not have been sent")
        if term not in self.names:
            wanted = legal_name(name_of(term) or f"{self.step_names[step]}_matched")
            namesakes = self.namesakes.setdefault(wanted, [])
            place = bisect_left(namesakes, step, key=lambda other: other.last_step)
            neighbours = namesakes[max(place - 1, 0) : place + 1]
            if not namesakes:
                self.names[term] = self.pool.claim(wanted, f"{wanted}_value")
                namesakes.append(term)
            elif all(self._may_share(term, other) for other in neighbours):
                self.names[term] = self.names[namesakes[0]]
                namesakes.insert(place, term)
            elif any(other.last_step == step for other in neighbours):
                self.names[term] = self.pool.claim(wanted)
            else:
                self.names[term] = self.pool.claim(f"{self.step_names[step]}_{wanted}")
        return self.names[term]

    def _may_share(self, one: Term, other: Term) -> bool:
        """Captures on different sides of an `or` or an `each` may have one name."""
        routes = zip(self.routes[one.last_step], self.routes[other.last_step], strict=False)
        parting = next((operator for (operator, here), (_, there) in routes if here != there), None)
        return parting in ("or", "each") and one.type is other.type


def _split_at(first_step: int, condition: Condition) -> tuple[Condition, Condition]:
    """Takes out the part with the steps from this one on. Gives what is left, and the part.

    In what is left, that first step stands for the part: `a and b and c` at `b` gives `a and b`, `b and c`.
    """
    first = steps_of(condition)[0]
    if first.number >= first_step:
        return first, condition
    if isinstance(condition, DraftBranch):
        before = [operand for operand in condition.operands if steps_of(operand)[-1].number < first_step]
        rest = condition.operands[len(before) :]
        if before and rest:
            outer, inner = _split_at(first_step, branch(condition.operator, rest))
            return branch(condition.operator, [*before, outer]), inner
    raise unsupported_flow(first.request.span, "the requests of a row cannot be told from the others")


def _follows_from(findings: Sequence[DraftFinding], condition: Term) -> bool:
    """A step needs one of its findings, so it need not ask for `a or b` if those are their conditions."""
    ways = set(terms.operands_of("or", condition))
    return bool(findings) and all(
        ways.issuperset(terms.operands_of("or", each.condition)) for each in findings
    )


def _captures_in(finding: DraftFinding) -> dict[Term, None]:
    parts = (part for term in (finding.condition, *finding.values) for part in terms.subterms(term))
    return dict.fromkeys(part for part in parts if isinstance(part, CaptureTerm))


def _routes(condition: Condition, route: _Route = ()) -> Iterator[tuple[int, _Route]]:
    if isinstance(condition, DraftStep):
        yield condition.number, route
    else:
        for index, operand in enumerate(condition.operands):
            yield from _routes(operand, (*route, (condition.operator, index)))
