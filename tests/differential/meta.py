"""The rule's own `report`, in which some names are meta."""

from policyql.backends.nuclei_names import is_taken_key
from tests.differential.draft import report_form

# Some are functions or variables of nuclei's DSL, or mean something to YAML, to JavaScript or in a header.
_KEYS = [
    *(
        "userName",
        "mdbPaths",
        "x-api-key",
        "a-1",
        "a",
        "aB",
        "pass_word",
        "k-",
        "x-token",
        "server",
        "session",
    ),
    *("len", "base64", "md5", "concat", "contains", "to_lower", "hex_decode", "rand_int", "join", "in"),
    *("body", "status_code", "header", "all_headers", "content_length", "location", "ip", "matched", "input"),
    *("true", "null", "no", "on", "y", "constructor", "toString", "length", "set", "http", "baseURL"),
]


# Values of the types that no other let has. Some are known only while scanning.
_TYPED_VALUES = [
    *("true", "false", "1500ms", "2m", 'version("1.02")', 'version("7.4p1")', 'version("")', "0", "-7"),
    *("target_port > 0", 'target_scheme == "ftp"', "version(target_hostname)", "length(target_scheme)"),
]


def typed_lets(draft):
    """The lines of lets that serve only to be reported."""
    names = [draft.new_name() for _ in range(draft.rng.randint(1, 2)) if draft.chance(draft.meta_share / 3)]
    draft.reportable += names
    draft.known_beforehand.update(names)
    return [f"let {name} = {draft.rng.choice(_TYPED_VALUES)}" for name in names]


def rule_report(draft):
    """No line or one. A table's row is always all meta, since only then is it a block of payloads."""
    rng, forms = draft.rng, []
    # A key may also be the name of an input, which a scan gives as a variable.
    unused_inputs = sorted(draft.inputs - set(draft.reportable))
    keys = draft.known_beforehand - set(unused_inputs)
    for name in dict.fromkeys([*draft.table_row, *draft.reportable]):
        may_be_meta = name in draft.known_beforehand and name not in draft.shown_by_findings
        if name in draft.table_row or (may_be_meta and draft.chance(draft.meta_share)):
            key = rng.choice(unused_inputs if unused_inputs and draft.chance(0.2) else _KEYS)
            has_own_key = key not in keys and (is_taken_key(name, is_tcp=False) or draft.chance(0.5))
            forms.append(f'meta({name}, "{key}")' if has_own_key else f"meta({name})")
            keys.add(key)
        elif draft.chance(0.8):
            forms.append(report_form(draft, name))
    return [f"report {', '.join(forms)}"] if forms else []
