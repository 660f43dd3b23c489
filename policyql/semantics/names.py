"""Resolves a name or a function, and explains why one cannot be used."""

from functools import cache
from itertools import chain

from policyql import ir, limits
from policyql.diagnostics import Edit, closest, either, quoted
from policyql.functions.table import BUILTINS, RESERVED_NAMES, Builtin, Group
from policyql.ir import Type
from policyql.ir.walk import constant_size, subexpressions
from policyql.semantics.definitions import Argument, Define, FileConstant, Module
from policyql.semantics.scope import IN_EXPECT, IN_REPLY, IN_REQUEST, Binding, ExpansionError, Place, Scope
from policyql.semantics.typer import Typer
from policyql.semantics.values import Typed, WrittenList
from policyql.source import NOWHERE
from policyql.syntax import nodes
from policyql.syntax.vocabulary import SEARCH_OPERATORS

# What other languages and scanners call our built-ins.
_ELSEWHERE = {
    "status_code": "status", "code": "status", "duration": "elapsed", "latency": "elapsed",
    "response_time": "elapsed", "response": "body", "response_body": "body", "data": "body", "raw": "body",
    "text": "body", "all_headers": "headers", "baseurl": "target_url", "url": "target_url",
    "hostname": "target_host", "host": "target_hostname", "interactsh_url": "callback_host",
    "len": "length", "size": "length", "to_lower": "lower", "tolower": "lower", "to_upper": "upper",
    "strip": "trim", "trim_space": "trim", "str": "string", "to_string": "string", "to_number": "int",
    "rand_int": "random_int", "rand_base": "random_string", "hex_encode": "hex", "base64_encode": "base64",
    "mmh3": "favicon_hash", "compare_versions": "version", "substring": "substr",
}  # fmt: skip
_OPERATORS_ELSEWHERE = {
    **{operator: f'body {operator} "text"' for operator in SEARCH_OPERATORS},
    "contains_all": 'body contains all ["a", "b"]',
    "contains_any": 'body contains any ["a", "b"]',
    "starts_with": 'body startswith "text"',
    "ends_with": 'body endswith "text"',
    "regex": "body matches pattern",
    "concat": "a + b",
    "none": 'all(names) != "text"',
}
_WHERE_IT_WORKS = {
    Group.RESPONSE: "only `match` and `capture` see a response; to use it in a later step, capture it",
    Group.RANDOM: "draw it once with `let nonce = …`, so that the request and the match see one value",
    Group.TEST: "it works only in a test's replies",
    Group.TARGET: "write a constant here",
    Group.CALLBACK: "write a constant here",
}


def resolve_name(name: nodes.Name, typer: Typer) -> Typed | None:
    """Tries a definition's parameters, the rule's own names, the file's constants, and then the built-ins."""
    scope, place = typer.scope, typer.place
    if name.span.file and (argument := scope.definitions.frames[name.span.file].arguments.get(name.text)):
        return _use_argument(argument, name, typer)
    binding = scope.visible.get(name.text)
    if binding and scope.can_see(name, binding.name.span.file):
        return use_binding(binding, name, scope)
    declared = scope.declared.get(name.text)
    is_declared = declared is not None and scope.can_see(name, declared.file)
    if not is_declared and (found := scope.definitions.member(name)):
        return _use_constant(found[1], name, scope)
    builtin = BUILTINS.get(name.text)
    # Where the rule's own name is out of sight, the built-in shows: so `capture cipher = cipher` works.
    if (
        builtin
        and builtin.parameters is None
        and (not is_declared or name.text in RESERVED_NAMES or place.admits(builtin))
    ):
        usable = _usable(builtin, name, place, scope)
        return ir.Call(name.text, (), builtin.result, name.span) if usable else None
    if name.span.file and name.text in scope.clashes:
        return None
    if is_declared:
        _report_out_of_reach(name, place, scope)
    elif declared:
        message = f"a definition cannot see {quoted(name.text)}, which belongs to the rule that uses it"
        scope.report.error("unknown-name", name.span, message, "give the definition a parameter for it")
    elif builtin:
        message = f"{quoted(name.text)} is a function"
        scope.report.error("unknown-name", name.span, message, f"call it: `{builtin.usage}`")
    elif "." in name.text:
        _report_unknown_member(name, scope)
    elif name.text and scope.is_without_rule:
        message = f"{quoted(name.text)} is not known here, since the template cannot be imported"
        help = "`expect` can use the list `extracted`, and a reply `request_body` and the like"
        scope.report.error("unknown-name", name.span, message, help)
    elif name.text:  # An empty name stands for a literal that has been reported already.
        _report_unknown_name(name, place, scope)
    return None


def use_binding(binding: Binding, name: nodes.Name, scope: Scope) -> Typed | None:
    binding.used = True
    if binding.rival:
        message = f"two groups of steps capture {quoted(name.text)}, so it is unclear which is meant"
        help = "capture it under another name in the group that is meant"
        scope.report.error(
            "duplicate-name", name.span, message, help, also=(binding.rival.span, "again here")
        )
        return None
    if binding.value and not isinstance(binding.value, ir.Variable | ir.Constant | ir.Received):
        _spend_on_copy(binding.value, name, scope)
    return binding.value and binding.value.replace(span=name.span)


def check_argument(value: Typed | None, parameter: nodes.Name, wanted: Type, typer: Typer) -> Typed | None:
    if isinstance(value, WrittenList) and wanted is Type.LIST:
        return value
    return typer.require(value, wanted, f"the argument for {quoted(parameter.text)}")


def _use_argument(argument: Argument, name: nodes.Name, typer: Typer) -> Typed | None:
    value: Typed | nodes.Expression | None = argument.value
    if isinstance(value, nodes.Expression):
        value = check_argument(typer.value_or_list(value), argument.parameter, argument.type, typer)
    if value:
        _spend_on_copy(value, name, typer.scope)
    return value


def _use_constant(
    member: FileConstant | Define | Module | None, name: nodes.Name, scope: Scope
) -> Typed | None:
    if not isinstance(member, FileConstant):
        if member is not None:
            _report_misuse(member, name, "is not a value", scope)
        return None
    if not isinstance(member.value, WrittenList):
        return member.value and member.value.replace(span=name.span)
    _spend_on_copy(member.value, name, scope)
    sources = scope.report.sources

    @cache
    def number_for_this_use(file: int) -> int:
        return sources.include(sources.source_of(NOWHERE.in_file(file)), name.span)

    def seen_from_here(value: Typed) -> Typed:
        """A diagnostic about an item then shows both this name and the item."""
        if isinstance(value, WrittenList):
            value = value.replace(items=tuple(map(seen_from_here, value.items)))
        return value.replace(span=value.span.in_file(number_for_this_use(value.span.file)))

    return seen_from_here(member.value).replace(span=name.span)


def _spend_on_copy(value: Typed, name: nodes.Name, scope: Scope) -> None:
    if isinstance(value, WrittenList):
        size, depth = value.measure()
        scope.spend_on_expansion(size, name.span)
        if depth > limits.BLOCK_NESTING:
            raise ExpansionError(name.span)
    parts = subexpressions(*(value.leaves() if isinstance(value, WrittenList) else [value]))
    scope.spend_on_expansion(len(parts), name.span)
    scope.spend(constant_size(*parts), name.span)


def resolve_block(name: nodes.Name, scope: Scope) -> tuple[Module, nodes.DefineBlock] | None:
    """What follows `run`."""
    if found := scope.definitions.member(name):
        module, member = found
        if isinstance(member, nodes.DefineBlock):
            return module, member
        if member is not None:
            _report_misuse(member, name, "cannot be run", scope)
    elif "." in name.text:
        _report_unknown_member(name, scope)
    else:
        meant = _closest_definition(name, scope)
        help = (
            f"did you mean `{meant}`?"
            if meant
            else f"write `define {name.text[:40]}(…) {{ … }}` outside any rule"
        )
        scope.report.error(
            "unknown-function", name.span, f"nothing called {quoted(name.text)} is defined", help
        )
    return None


def _closest_definition(name: nodes.Name, scope: Scope) -> str | None:
    members = scope.definitions.frames[name.span.file].module.members
    return _in_a_library(name, scope) or scope.closest(name.text, members)


def _in_a_library(name: nodes.Name, scope: Scope) -> str | None:
    """The name with the library in front that defines it, if one does."""
    for alias, member in scope.definitions.frames[name.span.file].module.members.items():
        if isinstance(member, Module) and name.text in member.members:
            return f"{alias}.{name.text}"
    return None


def _report_misuse(
    member: FileConstant | Define | Module, name: nodes.Name, fault: str, scope: Scope
) -> None:
    match member:
        case FileConstant():
            help = "it is a constant: write its name alone"
        case nodes.DefineFunction():
            help = f"it is a function: call it in an expression, as `{name.text}(…)`"
        case nodes.DefineBlock():
            help = f"it holds items: put them in place with `run {name.text}(…)`"
        case Module():
            help = f"it is a library: name one of its definitions, as in `{name.text}.name`"
    scope.report.error("type-mismatch", name.span, f"{quoted(name.text)} {fault}", help)


def _report_unknown_member(name: nodes.Name, scope: Scope) -> None:
    from policyql.syntax.foreign_forms import member_advice

    alias, _, member = name.text.partition(".")
    library = scope.definitions.frames[name.span.file].module.members.get(alias)
    if isinstance(library, Module):
        meant = scope.closest(member, library.members)
        help = (
            f"did you mean `{alias}.{meant}`?" if meant else f"see what {quoted(library.source.name)} defines"
        )
        scope.report.error(
            "unknown-name", name.span, f"{quoted(alias)} does not define {quoted(member)}", help
        )
    elif alias in (*BUILTINS, *_ELSEWHERE, "request") or alias in scope.visible:
        scope.report.error("foreign-syntax", name.span, *member_advice(alias, member))
    else:
        help = f'bring it in at the top of the file: `use "lib/{alias[:40]}.pql" as {alias[:40]}`'
        scope.report.error("unknown-name", name.span, f"no library is called {quoted(alias)}", help)


def resolve_function(
    name: nodes.Name, place: Place, scope: Scope
) -> Builtin | tuple[Module, nodes.DefineFunction] | None:
    """The author's own function wins over a built-in."""
    builtin = BUILTINS.get(name.text)
    found = scope.definitions.member(name)
    if found and isinstance(found[1], nodes.DefineFunction):
        return found[0], found[1]
    if builtin and builtin.parameters is not None:
        return builtin if _usable(builtin, name, place, scope) else None
    if found and found[1] is not None:
        _report_misuse(found[1], name, "is not a function", scope)
    elif not found and "." in name.text:
        _report_unknown_member(name, scope)
    elif not found:
        _report_unknown_function(name, place, scope)
    return None


def _report_unknown_function(name: nodes.Name, place: Place, scope: Scope) -> None:
    builtin = BUILTINS.get(name.text)
    message, fix = f"there is no function {quoted(name.text)}", None
    functions = [key for key, candidate in BUILTINS.items() if candidate.parameters is not None]
    if name.text == "headers":
        help, fix = "write `header(name)` for one header", Edit(name.span, "header", safe=False)
    elif builtin or name.text in scope.visible:
        message, help = f"{quoted(name.text)} is not a function", "write it without parentheses"
    elif usage := _OPERATORS_ELSEWHERE.get(name.text):
        help = f"use the operator, as in `{usage}`"
    elif meant := _closest_definition(name, scope):
        help, fix = f"did you mean `{meant}`?", Edit(name.span, meant, safe=False)
    elif meant := _ELSEWHERE.get(name.text.lower()) or closest(name.text, functions):
        help, fix = f"write `{BUILTINS[meant].usage}`", Edit(name.span, meant, safe=False)
    else:
        help = f"the functions are {', '.join(key for key in functions if place.admits(BUILTINS[key]))}"
    scope.report.error("unknown-function", name.span, message, help, fix)


def _usable(builtin: Builtin, name: nodes.Name, place: Place, scope: Scope) -> bool:
    if place.admits(builtin):
        return True
    if builtin.group is Group.RESPONSE and place is IN_REPLY:
        help = "a reply sees `request_path`, `request_query`, `request_body` and `request_header(name)`"
    elif builtin.group is Group.RESPONSE and place.step_kind:
        help = f"of its answer, {place.phrase} sees {either(place.step_kind.response_names, 'and')}"
    elif builtin.group in place.groups:
        help = "test it with `match` in the condition's last step"
    else:
        help = _WHERE_IT_WORKS[builtin.group]
    message = f"{quoted(builtin.name)} is not available in {place.phrase}"
    scope.report.error("not-available-here", name.span, message, help)
    return False


def _report_out_of_reach(name: nodes.Name, place: Place, scope: Scope) -> None:
    kind, step, _ = scope.declared[name.text]
    shown, report = quoted(name.text), scope.report
    if kind == "let" or (kind == "capture" and step == scope.step):
        help = (
            "move its definition up"
            if place is not IN_REQUEST
            else "a request is sent before its step's captures"
        )
        if any(isinstance(binding.value, ir.Received) for binding in scope.visible.values()):
            help = "`send:` sees only the reads above it; compute the value there, as in `trim(greeting)`"
        report.error("used-before-defined", name.span, f"{shown} is used before it is defined", help)
    elif kind == "finding" and place is not IN_EXPECT:
        message = f"{shown} exists only in its finding, in step {quoted(step)}"
        report.error("not-available-here", name.span, message, "capture it in the step, above the findings")
    elif kind == "loop" and place is not IN_EXPECT:
        message = f"{shown} exists only in the request and clauses of step {quoted(step)}"
        help = f"keep it there with `capture found_{name.text}? = {name.text}`, and use that name"
        report.error("not-available-here", name.span, message, help)
    elif scope.is_without_rule:
        message = f"{shown} is an input of a template that cannot be imported, so only the template sees it"
        report.error("not-available-here", name.span, message, "write its value here too")
    elif place is IN_EXPECT:
        message = f"`expect` sees only reported captures, and {shown} is not one"
        report.error("not-available-here", name.span, message, f"add `report {name.text}` to the rule")
    elif scope.step:
        message = f"{shown} may be unset here: step {quoted(step)} has not certainly matched"
        help = (
            f"let the condition reach this step only after that one matched, as in `{step} and {scope.step}`"
        )
        report.error("capture-may-be-unset", name.span, message, help)
    else:
        message = f"the capture {shown} is not available in {place.phrase}"
        report.error(
            "not-available-here", name.span, message, "captures exist only in steps, `report` and `expect`"
        )


def _report_unknown_name(name: nodes.Name, place: Place, scope: Scope) -> None:
    names = [key for key, builtin in BUILTINS.items() if place.admits(builtin) and builtin.parameters is None]
    frame = scope.definitions.frames[name.span.file]
    known = chain(frame.arguments, scope.visible, frame.module.members, names, ("true", "false"))
    meant = _in_a_library(name, scope) or scope.closest(name.text, known) or _ELSEWHERE.get(name.text.lower())
    if name.text.lower() in ("null", "nil", "none", "undefined"):
        help = 'an absent header, title, group or JSON field is `""`, so compare with that'
        fix = Edit(name.span, '""', safe=False)
        scope.report.error("unknown-name", name.span, f"there is no {quoted(name.text)}", help, fix)
    elif meant:
        # `True` has one reading; a misspelling may have several.
        fix = Edit(name.span, meant, safe=meant == name.text.lower())
        scope.report.error(
            "unknown-name", name.span, f"unknown name {quoted(name.text)}", f"did you mean `{meant}`?", fix
        )
    else:
        help = f'define it with `let`, `input` or `capture`; if it is text, write "{name.text[:40]}"'
        scope.report.error("unknown-name", name.span, f"unknown name {quoted(name.text)}", help)
