"""Resolves a name or a function, and explains why one cannot be used."""

from itertools import chain

from policyql import ir
from policyql.diagnostics import Edit, closest, either, quoted
from policyql.functions.table import BUILTINS, Builtin, Group
from policyql.semantics.scope import IN_EXPECT, IN_REPLY, IN_REQUEST, Place, Scope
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
    "all": 'body contains all ["a", "b"]',
    "any": 'body contains any ["a", "b"]',
    "starts_with": 'body startswith "text"',
    "ends_with": 'body endswith "text"',
    "regex": "body matches pattern",
    "concat": "a + b",
}
_WHERE_IT_WORKS = {
    Group.RESPONSE: "only `match` and `capture` see a response; to use it in a later step, capture it",
    Group.RANDOM: "draw it once with `let nonce = …`, so that the request and the match see one value",
    Group.TEST: "it works only in a test's replies",
    Group.TARGET: "write a constant here",
    Group.CALLBACK: "write a constant here",
}


def resolve_name(name: nodes.Name, place: Place, scope: Scope) -> ir.Expression | None:
    if binding := scope.visible.get(name.text):
        binding.used = True
        return binding.value and binding.value.replace(span=name.span)
    builtin = BUILTINS.get(name.text)
    if builtin and builtin.parameters is None:
        usable = _usable(builtin, name, place, scope)
        return ir.Call(name.text, (), builtin.result, name.span) if usable else None
    if name.text in scope.declared:
        _report_out_of_reach(name, place, scope)
    elif builtin:
        message = f"{quoted(name.text)} is a function"
        scope.report.error("unknown-name", name.span, message, f"call it: `{builtin.usage}`")
    elif name.text:  # An empty name stands for a literal that has been reported already.
        _report_unknown_name(name, place, scope)
    return None


def resolve_function(name: nodes.Name, place: Place, scope: Scope) -> Builtin | None:
    builtin = BUILTINS.get(name.text)
    if builtin and builtin.parameters is not None:
        return builtin if _usable(builtin, name, place, scope) else None
    message, fix = f"there is no function {quoted(name.text)}", None
    functions = [key for key, candidate in BUILTINS.items() if candidate.parameters is not None]
    if name.text == "headers":
        help, fix = "write `header(name)` for one header", Edit(name.span, "header", safe=False)
    elif builtin or name.text in scope.visible:
        message, help = f"{quoted(name.text)} is not a function", "write it without parentheses"
    elif usage := _OPERATORS_ELSEWHERE.get(name.text):
        help = f"use the operator, as in `{usage}`"
    elif meant := _ELSEWHERE.get(name.text.lower()) or closest(name.text, functions):
        help, fix = f"write `{BUILTINS[meant].usage}`", Edit(name.span, meant, safe=False)
    else:
        help = f"the functions are {', '.join(key for key in functions if place.admits(BUILTINS[key]))}"
    scope.report.error("unknown-function", name.span, message, help, fix)
    return None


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
    kind, step = scope.declared[name.text]
    shown, report = quoted(name.text), scope.report
    if kind == "let" or (kind == "capture" and step == scope.step):
        help = (
            "move its definition up"
            if place is not IN_REQUEST
            else "a request is sent before its step's captures"
        )
        report.error("used-before-defined", name.span, f"{shown} is used before it is defined", help)
    elif kind == "loop":
        message = f"{shown} exists only in the request and clauses of step {quoted(step)}"
        help = f"keep it there with `capture found_{name.text}? = {name.text}`, and use that name"
        report.error("not-available-here", name.span, message, help)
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
    known = chain(scope.visible, names, ("true", "false"))
    meant = scope.closest(name.text, known) or _ELSEWHERE.get(name.text.lower())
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
