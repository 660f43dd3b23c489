"""Checks a file's definitions, and those of the libraries that it uses.

The result is a `Module` for each file, which maps names to members. `use "acme.pql" as acme` gives a member
that is another `Module`, `let limit = 3` gives a typed constant, and a `define` stays syntax, because it is
typed anew at each use. A library is read and checked once, however many files use it.
"""

import posixpath
from contextlib import suppress

from policyql import ir, limits
from policyql.diagnostics import Report, closest, either, quoted
from policyql.ir import Type
from policyql.ir.build import TooLargeError
from policyql.ir.walk import text_of
from policyql.semantics.blocks import Block
from policyql.semantics.condition import check_steps, declare_steps
from policyql.semantics.definitions import Define, Definitions, FileConstant, Frame, Module, relocated
from policyql.semantics.expansion import expand_runs
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.loading import load
from policyql.semantics.scenarios import check_reply
from policyql.semantics.scope import IN_DEFINITION, IN_SETTING, Declaration, ExpansionError, Scope
from policyql.semantics.steps import check_clause, check_findings
from policyql.source import Source, Span
from policyql.syntax import nodes, parse
from policyql.syntax.vocabulary import RULE_FIELDS


def check_definitions(tree: nodes.File, definitions: Definitions) -> None:
    """Fills the main module. Its `define`s are also checked by themselves, so that a library can be."""
    _fill(definitions.main, tree, 0, definitions)
    definitions.expanded_nodes = 0
    # A limit is no fault of a definition. The rule that passes it is told.
    with suppress(ExpansionError, TooLargeError):
        for member in definitions.main.members.values():
            if isinstance(member, Define):
                scope = Scope(definitions, is_abstract=True)
                _check_alone(member, scope)
                if scope.is_too_deep:
                    break


def _fill(module: Module, tree: nodes.File, file: int, definitions: Definitions) -> None:
    """Libraries and `define`s may stand in any order. A constant sees only the constants above it."""
    names = Scope(definitions)
    constants = []
    for written in tree.definitions:
        placed = relocated(written, file) if file else written
        if names.define(placed.name, "let", None) is not names.visible.get(placed.name.text):
            continue
        if isinstance(placed, nodes.Let):
            constants.append(placed)
        elif isinstance(placed, nodes.Use):
            module.members[placed.name.text] = _use(placed, definitions)
        elif isinstance(written, Define):
            module.members[placed.name.text] = written if _check_parameters(placed, definitions) else None
    scope = Scope(definitions)
    scope.declared = {let.name.text: Declaration("let", "", file) for let in constants}
    for let in constants:
        module.members[let.name.text] = FileConstant(
            ExpressionTyper(scope, IN_SETTING).value_or_list(let.value)
        )
        del scope.declared[let.name.text]


def _check_parameters(definition: Define, definitions: Definitions) -> bool:
    report, scope = definitions.report, Scope(definitions)
    errors_before = report.error_count
    for parameter in definition.parameters:
        scope.define(parameter.name, "let", None)
        if parameter.type is None:
            message = f"the parameter {quoted(parameter.name.text)} has no type"
            report.error(
                "bad-definition", parameter.span, message, f"write `{parameter.name.text[:40]}: string`"
            )
        elif parameter.type.text not in tuple(Type):
            meant = closest(parameter.type.text, Type)
            help = f"did you mean `{meant}`?" if meant else f"the types are {either(Type, 'and')}"
            report.error(
                "bad-definition", parameter.type.span, f"there is no type {quoted(parameter.type.text)}", help
            )
    return report.error_count == errors_before


def _use(use: nodes.Use, definitions: Definitions) -> Module | None:
    report = definitions.report
    path = ExpressionTyper(Scope(definitions), IN_SETTING).constant(use.path, Type.STRING, "a library's path")
    if path is None:
        return None
    if not text_of(path).endswith(b".pql"):
        help = "for a list of words, write `let words = lines(…)`"
        report.error("bad-use", path.span, "a library is a `.pql` file", help)
        return None
    if (source := load(text_of(path), path.span, definitions)) is None:
        return None
    users = [definitions.frames[file].module.source.name for file in definitions.callers(use.span.file)]
    if source.name in map(posixpath.normpath, users):
        cycle = " uses ".join(map(quoted, [*reversed(users), source.name]))
        report.error(
            "bad-use", path.span, f"libraries use each other: {cycle}", "move what they share to a third file"
        )
        return None
    if len(users) > limits.BLOCK_NESTING:
        message = f"libraries use each other more than {limits.BLOCK_NESTING} levels deep"
        report.error("too-deep", path.span, message, "use the innermost ones directly")
        return None
    if source.name not in definitions.libraries:
        definitions.libraries[source.name] = _library(source, path.span, definitions)
    return definitions.libraries[source.name]


def _library(source: Source, used_at: Span, definitions: Definitions) -> Module | None:
    """Its rules, if it has any, are left alone."""
    module, own_report = Module(source), Report(source)
    file = definitions.enter(Frame(module), used_at)
    tree = parse(source, own_report)
    for found in own_report.diagnostics[:1]:
        span = Span(source.offset(found.line, found.column), source.offset(found.end_line, found.end_column))
        definitions.report.error(found.code, span.in_file(file), found.message, found.help)
        return None
    _fill(module, tree, file, definitions)
    return module


def _check_alone(definition: Define, scope: Scope) -> None:
    """Finds the faults that a definition has whatever its arguments, and wherever it is used."""
    for parameter in definition.parameters:
        name, kind = parameter.name, Type(parameter.type.text) if parameter.type else Type.LIST
        # A list may be written or captured, which are checked differently, so nothing is assumed of it.
        scope.define(
            name, "input", None if kind is Type.LIST else ir.Variable(name.text, "input", kind, name.span)
        )
    typer = ExpressionTyper(scope, IN_DEFINITION)
    if isinstance(definition, nodes.DefineFunction):
        typer.value_or_list(definition.value)
        return
    items = expand_runs(definition.items, scope)
    steps = tuple(item for item in items if isinstance(item, nodes.Step | nodes.Steps))
    for item in items:
        if isinstance(item, nodes.Let | nodes.Input | nodes.Read):
            scope.define(item.name, "let", None)
        elif isinstance(item, nodes.Match | nodes.Capture):
            check_clause(item, typer)
        elif isinstance(item, nodes.Reply):
            check_reply(item, scope)
    check_findings([item for item in items if isinstance(item, nodes.Finding)], typer)
    if steps:
        condition = [
            item for item in items if isinstance(item, nodes.Field) and item.name.text == "condition"
        ]
        block = Block((*steps, *condition), "a definition", (nodes.Step, nodes.Steps), RULE_FIELDS, scope)
        declare_steps(steps, scope)
        check_steps(block, definition.name, scope)
