"""Tells which callback `callback_request` stands for in a step."""

from policyql import ir


def awaits_lookup(step: ir.Step) -> bool:
    """Whether the step requires `called_back("dns")`. It then reads the DNS query, not an HTTP request."""
    return any(_requires_lookup(match.condition) for match in step.matches)


def _requires_lookup(test: ir.Expression) -> bool:
    match test:
        case ir.Logic("and", operands):
            return any(map(_requires_lookup, operands))
        case ir.Call("called_back", (ir.Constant(b"dns"),)):
            return True
    return False
