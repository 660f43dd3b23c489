"""Tells what happened when a rule ran. Whatever a server sent, the lines are short and safe to print."""

from collections.abc import Iterator

from policyql import ir
from policyql.diagnostics.render import count, printable
from policyql.evaluator import Attempt, Exchange, HttpMessage, Message, Outcome, StepTrace
from policyql.evaluator.messages import first_header
from policyql.evaluator.values import Seen
from policyql.functions.patterns import find
from policyql.functions.text import lower
from policyql.source import Source
from policyql.testing.spelling import around, escaped, show, spell

_ATTEMPTS_SHOWN = 4
_PARTS_SHOWN = 12
_EVIDENCE_SHOWN = 4
_TESTS = (ir.Search, ir.Compare, ir.Member)


def narrate(outcome: Outcome, source: Source) -> list[str]:
    """Each step that was reached, with its requests, its clauses and the values that they saw."""
    lines = [f"nothing was sent: the input `{name}` has no value" for name in outcome.missing_inputs]
    for step in outcome.steps:
        lines.append(f"step {step.run.step.name}: {_verdict(step)}")
        shown = (
            step.attempts if len(step.attempts) <= _ATTEMPTS_SHOWN + 1 else step.attempts[:_ATTEMPTS_SHOWN]
        )
        lines += [line for attempt in shown for line in _attempt(attempt, source)]
        if len(shown) < len(step.attempts):
            lines.append(f"  … {count(len(step.attempts) - len(shown) - 1, 'more attempt')}, and then:")
            lines += _attempt(step.attempts[-1], source)
    return lines


def evidence(outcome: Outcome) -> str:
    """In one line, the tests on which a finding rests."""
    facts = [fact for step in outcome.steps if step.holds for fact in _facts(step)]
    more = len(facts) - _EVIDENCE_SHOWN
    return "; ".join(facts[:_EVIDENCE_SHOWN]) + (f"; and {more} more" if more > 0 else "")


def request_line(message: Message) -> str:
    if isinstance(message, HttpMessage):
        return f"{message.method} {escaped(message.target)}"
    return f'{"tls" if message.tls else "tcp"} port {message.port}, sent "{escaped(message.data)}"'


def narrate_values(root: ir.Expression, seen: Seen, shown: set[str], indent: str) -> list[str]:
    """The tests inside an expression and the values that they read, but for lines already in `shown`."""
    values = {id(expression): value for expression, value in seen}
    lines = []
    for expression, value in seen:
        if isinstance(expression, _TESTS):
            place = _place(expression, values) if value else ""
            if expression is not root:
                lines.append(
                    f"{spell(expression)} is {show(value, expression.type)}{place and ', in '}{place}"
                )
            elif place:
                lines.append(f"found in {place}")
        elif isinstance(expression, ir.Call | ir.Variable | ir.Arithmetic) and expression is not root:
            line = f"{spell(expression)} = {show(value, expression.type)}"
            lines += [] if line in shown else [line]
            shown.add(line)
    if len(lines) > _PARTS_SHOWN:
        # The last tests are the ones that decided.
        lines[_PARTS_SHOWN // 2 : -_PARTS_SHOWN // 2] = ["…"]
    return [indent + line for line in lines]


def _verdict(step: StepTrace) -> str:
    last = step.attempts[-1]
    unanswered = last.unanswered and (step.run.negated or all(each.unanswered for each in step.attempts))
    verdict = "unanswered" if unanswered else "matched" if last.matched else "did not match"
    if step.run.negated:
        verdict += f", so `not {step.run.step.name}` is {show(step.holds, ir.Type.BOOL)}"
    return verdict


def _attempt(attempt: Attempt, source: Source) -> Iterator[str]:
    for exchange in attempt.exchanges:
        yield from _exchange(exchange, attempt.exchanges[0].request)
    if attempt.unanswered:
        yield f"  < {printable(attempt.unanswered)}"
    shown: set[str] = set()
    for clause, held, value, seen in attempt.judgements:
        if isinstance(clause, ir.Match):
            root, text = clause.condition, f"match {spell(clause.condition)}"
        else:
            root, text = clause.value, f"capture {clause.name} = {show(value, clause.value.type)}"
            text += "" if held else f", from {spell(root)}"
        yield f"  {show(held, ir.Type.BOOL):5}  line {source.position(clause.span.start)[0]}: {text}"
        if isinstance(clause, ir.Match) or not held:
            yield from narrate_values(root, seen, shown, " " * 11)


def _exchange(exchange: Exchange, first: Message) -> Iterator[str]:
    request, answer = exchange
    if not isinstance(request, HttpMessage):
        yield f"  > {request_line(request)}"
        if answer:
            yield f"  < {count(len(answer.body), 'byte')}"
        return
    moved = isinstance(first, HttpMessage) and first.origin != request.origin
    yield f"  > {request_line(request)}" + (f" on {printable(request.origin)}" if moved else "")
    for name, value in request.headers:
        if name != "Host" or not request.origin.encode().endswith(b"//" + value):
            yield f"    {name}: {escaped(value)}"
    if request.body:
        yield f'    "{escaped(request.body)}"'
    if answer:
        location = answer.status // 100 == 3 and first_header(answer.headers, "Location")
        details = [
            f"{answer.status} to {escaped(location)}" if location else str(answer.status),
            escaped(first_header(answer.headers, "Content-Type"), 60),
            count(len(answer.body), "byte"),
            f"after {show(answer.delay, ir.Type.DURATION)}" if answer.delay else "",
        ]
        yield f"  < {', '.join(filter(None, details))}"


def _facts(step: StepTrace) -> list[str]:
    name = step.run.step.name
    if step.run.negated:
        return [f"step {name} did not match"]
    facts = []
    for clause, _, value, seen in step.attempts[-1].judgements:
        if isinstance(clause, ir.Match):
            facts += _grounds(clause.condition, {id(expression): value for expression, value in seen})
        elif not clause.optional and clause.value.type is ir.Type.STRING:
            facts.append(f"{clause.name} = {show(value, ir.Type.STRING, 60)}")
    return facts or [f"step {name} was answered"]


def _grounds(condition: ir.Expression, values: dict[int, ir.Value]) -> list[str]:
    """The parts of a true condition that made it so."""
    if isinstance(condition, ir.Logic):
        return [
            fact for part in condition.operands if values.get(id(part)) for fact in _grounds(part, values)
        ]
    return [spell(condition)]


def _place(test: ir.Expression, values: dict[int, ir.Value]) -> str:
    """Where a search that was true found its needle; empty if the whole subject is shown anyway."""
    if not isinstance(test, ir.Search):
        return ""
    subject, needle = (
        e.value if isinstance(e, ir.Constant) else values[id(e)] for e in (test.subject, test.needle)
    )
    assert isinstance(subject, bytes) and isinstance(needle, bytes)
    if test.operator == "startswith" or not show(subject, ir.Type.STRING).endswith('…"'):
        return ""
    if test.operator == "matches":
        found = find(subject, needle)
        if found is None:
            # The place is within an input, which is hidden.
            return ""
        needle = found
    if test.operator == "endswith":
        return around(subject, len(subject) - len(needle), len(needle))
    start = lower(subject).find(lower(needle)) if test.operator == "icontains" else subject.find(needle)
    return around(subject, start, len(needle)) if start >= 0 else ""
