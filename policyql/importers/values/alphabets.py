"""Which bytes a term can hold when scanning."""

from policyql.importers.values.terms import INT, Term

_DIGITS = b"0123456789"
_LOWER = b"abcdefghijklmnopqrstuvwxyz"
ALPHANUMERIC = _DIGITS + _LOWER + _LOWER.upper()
_HOST = ALPHANUMERIC + b".-_:[]"
_ALPHABETS = {
    **dict.fromkeys(("md5", "sha1", "sha256", "hex"), _DIGITS + b"abcdef"),
    **dict.fromkeys(("target_scheme", "target_host", "target_hostname", "callback_host"), _HOST),
    "callback_url": _HOST + b"/",
    "target_url": bytes(range(0x21, 0x7F)),
    "base64": ALPHANUMERIC + b"+/=",
    "url_encode": ALPHANUMERIC + b"%-_.!~*'()",
}


def may_hold(term: Term, characters: bytes) -> bool:
    """Whether any of these bytes, none of which is a letter, can be in the value. Errs towards True."""
    if term.type is INT:
        alphabet = _DIGITS + b"-"
    elif term.known is not None:
        alphabet = term.known
    elif term.op == "random":
        alphabet = term.args[1].known if len(term.args) > 1 else _LOWER
    elif term.op in ("let", "concat") or term.is_call("string", "lower", "upper", "trim", "replace"):
        return any(may_hold(argument, characters) for argument in term.args)
    elif term.is_call("substr"):
        return may_hold(term.args[0], characters)
    elif term.is_call(*_ALPHABETS):
        alphabet = _ALPHABETS[term.value]
    else:
        return True
    return any(character in alphabet for character in characters)
