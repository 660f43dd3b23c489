"""Checks `report meta(name)` and `report meta(name, "key")`."""

import re
from collections.abc import Mapping, Sequence

from policyql import ir
from policyql.diagnostics import quoted
from policyql.functions.patterns import valid_text
from policyql.ir.walk import text_of
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.scope import IN_SETTING, Scope
from policyql.syntax import nodes

KEY_FORM = "[a-z][A-Za-z0-9_-]*"


def check_meta(
    forms: Sequence[nodes.Call],
    others: Sequence[nodes.Name],
    reported: Mapping[str, ir.Variable],
    scope: Scope,
) -> tuple[tuple[str, str], ...]:
    """Each name with its key. `others` are the names that the rule or a finding reports in another form."""
    first_other = {name.text: name for name in reversed(others)}
    keys: dict[str, str] = {}
    form_with_key: dict[str, nodes.Call] = {}
    for form in forms:
        name = form.arguments[0]
        if not isinstance(name, nodes.Name) or name.text not in reported:
            continue
        if other := first_other.get(name.text):
            message = f"{quoted(name.text)} is reported both as meta and as evidence"
            help = "keep one; every finding shows the rule's meta"
            scope.report.error("bad-meta", form.span, message, help, also=(other.span, "as evidence here"))
        if not _can_be_meta(name, reported[name.text], scope) or (key := _key(form, name, scope)) is None:
            continue
        if keys.setdefault(name.text, key) != key:
            message = f"{quoted(name.text)} already has the key {quoted(keys[name.text])}"
            earlier = form_with_key[keys[name.text]].span, "given here"
            scope.report.error("bad-meta", form.span, message, "keep only one", also=earlier)
        elif (first := form_with_key.setdefault(key, form)).arguments[0] != name:
            help = f'give one of them another, as in `meta({name.text}, "other")`'
            message = f"two names have the key {quoted(key)}"
            scope.report.error("bad-meta", form.span, message, help, also=(first.span, "first used here"))
    return tuple(keys.items())


def _can_be_meta(name: nodes.Name, variable: ir.Variable, scope: Scope) -> bool:
    if variable.kind == "capture" and name.text not in scope.reported_loop_names:
        message = f"{quoted(name.text)} is a capture, and meta must be known before the request is sent"
        help = f"write `report {name.text}`; `meta` takes a loop's variable, a let or an input"
    elif variable.type is ir.Type.LIST:
        message = f"{quoted(name.text)} is a list, and a key of meta has one value"
        help = f"write `report {name.text}`, or report the variable of a `for` over it"
    else:
        return True
    scope.report.error("bad-meta", name.span, message, help)
    return False


def _key(form: nodes.Call, name: nodes.Name, scope: Scope) -> str | None:
    written = form.arguments[-1]
    if len(form.arguments) == 1:
        key = name.text
    elif len(form.arguments) > 2 or _is_second_name(written, scope):
        message = "`meta` takes one name, and then perhaps its key in quotes"
        help = 'write `meta(a), meta(b)` for two names, or `meta(a, "key")`'
        scope.report.error("bad-meta", form.span, message, help)
        return None
    elif constant := ExpressionTyper(scope, IN_SETTING).constant(written, ir.Type.STRING, "a key of meta"):
        key = valid_text(text_of(constant))
    else:
        return None
    if re.fullmatch(KEY_FORM, key):
        return key
    help = "start it with a small letter, and go on with letters, digits, `_` and `-`"
    scope.report.error("bad-meta", written.span, f"{quoted(key)} cannot be a key of meta", help)
    return None


def _is_second_name(key: nodes.Expression, scope: Scope) -> bool:
    """In `meta(user, secret)` a constant `secret` must not pass for the key. A parameter may give one."""
    return isinstance(key, nodes.Name) and key.text not in scope.definitions.frames[key.span.file].arguments
