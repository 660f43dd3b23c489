"""The `form:`, `json:` and `multipart:` of a generated request."""

from policyql.functions.text import as_text
from tests.differential import material


def encoded_body(terms, field):
    make_value = {"form": _field, "json": _json, "multipart": _part}[field]
    return f"{field}: {_map(terms, make_value)}"


def _map(terms, make_value):
    keys = dict.fromkeys(_valid_text(terms.rng) for _ in range(terms.rng.randint(1, 3)))
    return f"{{ {', '.join(f'{key}: {make_value(terms)}' for key in keys)} }}"


def _valid_text(rng):
    return material.literal(material.text(rng, 2).decode(errors="replace").encode())


def _string(terms):
    rng = terms.rng
    if terms.variables and rng.random() < 0.6:
        return terms.string(rng.choice([0, 0, 1])).text
    return material.literal(rng.choice([material.text(rng)] * 9 + [b"\r\n--PolicyqlBoundary\r\n"]))


def _field(terms):
    roll = terms.rng.random()
    if roll < 0.15:
        return f"[{_string(terms)}, {_string(terms)}]"
    return terms.integer(0).text if roll < 0.3 else _string(terms)


def _part(terms):
    if terms.rng.random() < 0.6:
        return _field(terms)
    keys = [key for key in ("filename", "content_type") if terms.rng.random() < 0.7] + ["body"]
    return "{ " + ", ".join(f'"{key}": {_string(terms)}' for key in keys) + " }"


def _json(terms):
    rng = terms.rng
    roll, variable = rng.random(), terms.variable(bytes)
    if roll < 0.1:
        return _map(terms, _json)
    if roll < 0.2:
        return f"[{_json(terms)}, {_json(terms)}]"
    if roll < 0.35:
        return rng.choice(["true", "false", "null", "0.5", "-7", terms.integer(0).text])
    # The checker rejects invalid UTF-8 that it can see.
    if variable and roll < 0.85 and (variable.opaque or as_text(variable.value) is not None):
        return variable.text
    return _valid_text(rng)
