"""The shape of a term, from the rows of the built-ins' table. `functions.shapes` explains shapes."""

from policyql.functions import shapes
from policyql.functions.table import BUILTINS, Format
from policyql.functions.types import Value
from policyql.importers.values.kinds import CallTerm, ConcatTerm, LetTerm, RandomTerm, Term
from policyql.importers.values.terms import INT


def may_hold(term: Term, characters: bytes) -> bool:
    """Whether any of these bytes can be in the value. Errs towards True."""
    return _shape_of(term).may_hold(characters)


def _shape_of(term: Term) -> shapes.Shape:
    if term.type is INT:
        return shapes.INTEGER
    if term.known_text is not None:
        return shapes.of_constant(term.known_text)
    match term:
        case LetTerm() | ConcatTerm():
            return shapes.joined([_shape_of(part) for part in term.args])
        case CallTerm():
            return _shape_of_call(term.value, term.args)
        case RandomTerm():
            return _shape_of_call(term.value.function, term.args)
    return shapes.ANYTHING


def _shape_of_call(function: str, arguments: tuple[Term, ...]) -> shapes.Shape:
    builtin = BUILTINS[function]
    if not callable(builtin.shape):
        return builtin.shape
    facts: list[shapes.Shape | Value | None] = []
    for argument, parameter in zip(arguments, builtin.parameters or (), strict=False):
        if parameter.format is Format.PATTERN:
            # The checker has not yet seen the pattern, so it may be invalid.
            facts.append(shapes.ANYTHING)
        else:
            facts.append(argument.known if parameter.constant else _shape_of(argument))
    return builtin.shape(*facts)
