"""Types a call: of a built-in, or of a function that the author defined, which is expanded in place."""

from policyql import effort, ir, limits
from policyql.diagnostics import quoted
from policyql.diagnostics.render import count
from policyql.functions.table import BUILTINS, Builtin, Group
from policyql.ir import Type, build
from policyql.ir.walk import operands_of, subexpressions, text_of
from policyql.semantics.arguments import check_arguments
from policyql.semantics.definitions import Argument, Module, relocated
from policyql.semantics.expansion import enter_definition, parameter_types
from policyql.semantics.loading import load_lines
from policyql.semantics.names import check_argument, resolve_function
from policyql.semantics.typer import Typer, all_typed
from policyql.semantics.values import Typed, WrittenList
from policyql.syntax import nodes
from policyql.syntax.parser import report_too_deep


def check_call(call: nodes.Call, typer: Typer) -> Typed | None:
    function = resolve_function(call.function, typer.place, typer.scope)
    if isinstance(function, Builtin):
        return _call_builtin(call, function, typer)
    if function:
        return _expand(call, *function, typer)
    _check_for_errors(call, typer)
    return None


def _check_for_errors(call: nodes.Call, typer: Typer) -> None:
    for argument in call.arguments:
        typer.value_or_list(argument)


def _call_builtin(call: nodes.Call, builtin: Builtin, typer: Typer) -> Typed | None:
    if builtin.name in ("any", "all"):
        message = f"`{builtin.name}(…)` takes one list, and stands only on the left of a test"
        help = f'write `{builtin.name}(names) contains "a"`, or `body contains {builtin.name} ["a", "b"]`'
        typer.report.error("type-mismatch", call.span, message, help)
        return None
    parameters = builtin.parameters or ()
    required = len([parameter for parameter in parameters if not parameter.optional])
    if not required <= len(call.arguments) <= len(parameters):
        _check_for_errors(call, typer)
        takes = count(len(parameters), "argument")
        if required < len(parameters):
            takes = f"{required} or {takes}"
        message = f"{quoted(builtin.name)} takes {takes}, not {len(call.arguments)}"
        typer.report.error("wrong-argument-count", call.span, message, f"write `{builtin.usage}`")
        return None
    if builtin.name == "count":
        return _count(call, typer)
    arguments = all_typed(
        [
            (typer.constant if parameter.constant else typer.expect)(
                argument, parameter.type, f"`{parameter.name}` in `{builtin.usage}`"
            )
            for argument, parameter in zip(call.arguments, parameters, strict=False)
        ]
    )
    if arguments is None or not check_arguments(builtin, arguments, typer.report):
        return None
    if builtin.name == "lines":
        return load_lines(text_of(arguments[0]), call.span, typer.scope.definitions)
    result = build.call(builtin.name, arguments, call.span)
    if isinstance(result, ir.Constant) and isinstance(result.value, tuple):
        typer.scope.spend_on_expansion(len(result.value), call.span)
        return WrittenList(tuple([build.text(item, call.span) for item in result.value]), call.span)
    return result


def _count(call: nodes.Call, typer: Typer) -> ir.Expression | None:
    items = typer.value_or_list(call.arguments[0])
    if isinstance(items, WrittenList):
        return ir.Constant(len(items.items), Type.INT, call.span)
    items = typer.require(items, Type.LIST, "`list` in `count(list)`")
    return items and build.call("count", [items], call.span)


def _expand(call: nodes.Call, module: Module, function: nodes.DefineFunction, typer: Typer) -> Typed | None:
    scope = typer.scope
    if (types := parameter_types(call, module, function, scope)) is None:
        _check_for_errors(call, typer)
        return None
    arguments = []
    for parameter, wanted, written in zip(function.parameters, types, call.arguments, strict=True):
        value = check_argument(typer.value_or_list(written), parameter.name, wanted, typer)
        if value and refuse_random(value, "an argument", typer):
            arguments.append(Argument(parameter.name, wanted, value))
    if len(arguments) < len(types) or not (
        file := enter_definition(call, module, function, arguments, scope)
    ):
        return None
    result = typer.value_or_list(relocated(function.value, file))
    if result and not isinstance(result, WrittenList) and height(result) > limits.NESTING:
        report_too_deep(call.span, typer.report)
        return None
    return result


def refuse_random(value: Typed, what: str, typer: Typer) -> bool:
    """A value that is copied to each of its uses must not draw anew in each. True if it does not."""
    leaves = value.leaves() if isinstance(value, WrittenList) else [value]
    for part in subexpressions(*leaves):
        if isinstance(part, ir.Call) and BUILTINS[part.function].group is Group.RANDOM:
            help = "draw it in a `let` of its own, and use that name"
            typer.report.error("not-available-here", part.span, f"{what} cannot draw a random value", help)
            return False
    return True


def height(expression: ir.Expression) -> int:
    effort.spend(32, operations=0)
    return 1 + max(map(height, operands_of(expression)), default=0)
