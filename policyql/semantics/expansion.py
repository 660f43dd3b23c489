"""Puts the items of each `run` in place, before a rule is checked.

    define as_user(name: string) { header "X-User": name }
    http page { GET "/"  run as_user("root") }

gives a step with the item `header "X-User": name`. The argument is not pasted in. The copy's spans lead to a
frame in which `name` means `"root"`; `definitions` explains how.
"""

from collections.abc import Sequence
from operator import is_

from policyql import limits
from policyql.diagnostics import quoted
from policyql.diagnostics.render import count
from policyql.ir import Type
from policyql.semantics.definitions import Argument, Define, Frame, Module, relocated
from policyql.semantics.names import resolve_block
from policyql.semantics.scope import Scope
from policyql.source import Span
from policyql.syntax import nodes

_HOLDS_ITEMS = nodes.RunBlock | nodes.BlockItem


def expand_runs(items: tuple[nodes.Item, ...], scope: Scope, depth: int = 0) -> tuple[nodes.Item, ...]:
    """The items with no `run` left, at any depth."""
    expanded: list[nodes.Item] = []
    for item in items:
        if not isinstance(item, _HOLDS_ITEMS):
            expanded.append(item)
        elif scope.is_too_deep:
            break
        elif depth >= limits.BLOCK_NESTING:
            scope.is_too_deep = scope.has_failed_run = True
            message = f"blocks and definitions are nested more than {limits.BLOCK_NESTING} levels deep"
            scope.report.error("too-deep", item.span, message, "put some of them side by side")
        elif isinstance(item, nodes.RunBlock):
            brought_in = _items_of(item, scope)
            scope.has_failed_run |= brought_in is None
            expanded += expand_runs(brought_in or (), scope, depth + 1)
        else:
            inner = expand_runs(item.items, scope, depth + 1)
            expanded.append(item if inner is item.items else item.replace(items=inner))
    is_unchanged = len(expanded) == len(items) and all(map(is_, expanded, items))
    return items if is_unchanged else tuple(expanded)


def _items_of(run: nodes.RunBlock, scope: Scope) -> tuple[nodes.Item, ...] | None:
    call = run.call
    if (found := resolve_block(call.function, scope)) is None:
        return None
    module, block = found
    if (types := parameter_types(call, module, block, scope)) is None:
        return None
    arguments = list(map(Argument, (each.name for each in block.parameters), types, call.arguments))
    if not (file := enter_definition(call, module, block, arguments, scope)):
        return None
    items = relocated(block, file).items
    for item in items:
        if isinstance(item, nodes.Field) and item.name.text == "allow":
            help = "write it in each rule, where a reviewer sees it"
            scope.report.error(
                "misplaced-item", item.name.span, "`allow:` cannot stand in a definition", help
            )
    return items


def parameter_types(call: nodes.Call, module: Module, definition: Define, scope: Scope) -> list[Type] | None:
    """The types that the arguments must have, or None if the call has the wrong number of them."""
    parameters = definition.parameters
    if len(call.arguments) == len(parameters):
        return [Type(parameter.type.text) for parameter in parameters if parameter.type]
    takes = count(len(parameters), "argument")
    message = f"{quoted(call.function.text)} takes {takes}, not {len(call.arguments)}"
    usage = f"{call.function.text}({', '.join(parameter.name.text for parameter in parameters)})"
    defined = _place_of(definition, module, call.span, scope), "defined here"
    scope.report.error("wrong-argument-count", call.span, message, f"write `{usage}`", also=defined)
    return None


def enter_definition(
    call: nodes.Call, module: Module, definition: Define, arguments: Sequence[Argument], scope: Scope
) -> int | None:
    """The file number for this use of a definition, or None if the use lies within the definition itself."""
    definitions = scope.definitions
    if any(definitions.frames[file].definition is definition for file in definitions.callers(call.span.file)):
        message = f"{quoted(definition.name.text)} uses itself"
        help = "a definition is put in place when compiling, so it cannot recurse; to repeat, use `for`"
        scope.report.error("recursive-definition", call.span, message, help)
        return None
    scope.spend_on_expansion(limits.NODES_PER_USE + sum(1 for _ in definition.walk()), call.span)
    by_name = {argument.parameter.text: argument for argument in arguments}
    file = definitions.enter(Frame(module, definition, by_name), call.span)
    for name, argument in by_name.items():
        by_name[name] = argument._replace(parameter=relocated(argument.parameter, file))
    return file


def _place_of(definition: Define, module: Module, used_at: Span, scope: Scope) -> Span:
    return definition.name.span.in_file(scope.report.sources.include(module.source, used_at))
