"""The shape of an expression, from the rows of the built-ins' table. `functions.shapes` explains shapes."""

from collections.abc import Callable

from policyql import ir
from policyql.functions import shapes
from policyql.functions.shapes import Shape
from policyql.functions.table import BUILTINS, Format, Parameter
from policyql.ir.walk import definitions, text_of, value_of

# The shape of a value's text, for the types other than string.
_AS_TEXT = {
    ir.Type.BOOL: shapes.BOOLEAN,
    ir.Type.INT: shapes.INTEGER,
    ir.Type.DURATION: shapes.INTEGER,
    ir.Type.VERSION: shapes.DOTTED_NUMBERS,
}


def shape_of(expression: ir.Expression, variable: Callable[[str], Shape]) -> Shape:
    """`variable` gives the shape of a name.

    For a list this is the shape of each item, and for any other type but string, that of its text.
    """
    if expression.type in _AS_TEXT:
        return _AS_TEXT[expression.type]
    match expression:
        case ir.Constant(bytes(value)):
            return shapes.of_constant(value)
        case ir.Constant(tuple(items)):
            return shapes.one_of([shapes.of_constant(item) for item in items])
        case ir.Item():
            return shape_of(expression.items, variable).filled()
        case ir.Received():
            return shapes.ANYTHING.filled()
        case ir.Variable():
            return variable(expression.name)
        case ir.Concat():
            return shapes.joined([shape_of(part, variable) for part in expression.parts])
        case ir.Call():
            return shape_of_call(expression, lambda argument: shape_of(argument, variable))
    return shapes.ANYTHING


def shape_of_call(call: ir.Call, argument_shape: Callable[[ir.Expression], Shape]) -> Shape:
    """For a caller that keeps track of the arguments' shapes itself."""
    builtin = BUILTINS[call.function]
    if not callable(builtin.shape):
        return builtin.shape

    def known_of(argument: ir.Expression, parameter: Parameter) -> Shape | ir.Value:
        if parameter.format is Format.PATTERN:
            return extractable(text_of(argument))
        return value_of(argument) if parameter.constant else argument_shape(argument)

    return builtin.shape(*map(known_of, call.arguments, builtin.parameters or ()))


def extractable(pattern: bytes) -> Shape:
    """The shape of what `extract` can give with this pattern, whatever it searches."""
    from policyql.regex.extraction import extracted_bytes, extracted_numbers

    if (found := extracted_bytes(pattern)) is None:
        return shapes.ANYTHING
    shape = shapes.made_of(found)
    if found <= shapes.DOTTED_NUMBERS.alphabet and (numbers := extracted_numbers(pattern)).is_well_formed:
        return shape._replace(is_dotted=True, most_digits=numbers.most_digits)
    return shape


def search_for_presence(value: ir.Expression) -> ir.Search | None:
    """The `matches` that holds just if this extraction is not empty, if there is one."""
    if not (isinstance(value, ir.Call) and value.function in ("extract", "extract_all")):
        return None
    from policyql.regex.extraction import always_fills

    subject, pattern = value.arguments
    return ir.Search("matches", subject, pattern, value.span) if always_fills(text_of(pattern)) else None


def shape_once_matched(capture: ir.Capture, value: Shape) -> Shape:
    """What later steps know of a capture whose value has this shape."""
    return value.filled() if capture.must_be_filled else value


def variable_shapes(rule: ir.Rule) -> dict[str, Shape]:
    """The shape of each name wherever its value matters; a reused name gets the union.

    A required capture counts as filled even in its own step, which fails if it is not.
    """
    found = dict.fromkeys([given.name for given in rule.inputs], shapes.ANYTHING)
    captures = [each for step in rule.steps for each in step.all_clauses if isinstance(each, ir.Capture)]
    required = {(each.name, id(each.value)) for each in captures if each.must_be_filled}
    required -= {(each.name, id(each.value)) for each in captures if not each.must_be_filled}
    for name, value in definitions(rule):
        shape = shape_of(value, found.__getitem__)
        if (name, id(value)) in required:
            shape = shape.filled()
        found[name] = shapes.one_of([found[name], shape]) if name in found else shape
    return found
