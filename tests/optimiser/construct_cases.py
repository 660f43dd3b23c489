"""Rules that the optimiser rewrites, or that a backend spells in a form of its own for a repeated value."""

from tests.constructs.model import match, reply, rule, values

DOTTED = r"""extract(header("Server"), `^acme/(\d+(?:\.\d+)*)`)"""
LOOSE = """extract(header("Server"), `^acme/(.*)`)"""
SHORT = r"""extract(body, `v(\d{1,3}\.\d{1,3})`)"""
RANGES = """(found >= version("2.4") and found < version("2.4.10"))
    or (found > version("3") and found <= version("3.12.1")) or found == version("10")"""
AGE = """int(header("X-Age"))"""
WORDS = """["alpha", "be.ta", "gamma", "delta", "épsilon"]"""
# More digits than a version's number may have, though they fit in 64 bits.
TOO_LONG = "1" + "0" * 18


def server(text):
    return reply("", f"Server: acme/{text}")


def ranges(name, text, fires, silent):
    items = f'http page {{ GET "/" capture text = {text} capture found = version(text) match {RANGES} }}'
    return rule(name, items, server(fires), server(silent), ["GET /"])


def age(text):
    return reply("", f"X-Age: {text}")


CASES = [
    ranges("ranges-start", DOTTED, "2.4", "2.3.99"),
    ranges("ranges-end", DOTTED, "2.4.9.9", "2.4.10"),
    ranges("ranges-open-start", DOTTED, "3.0.0.1", "3.0.0"),
    ranges("ranges-closed-end", DOTTED, "3.12.1.0", "3.12.1.1"),
    ranges("ranges-zeros", DOTTED, "010.0", "100"),
    ranges("ranges-long-number", DOTTED, f"2.4.1.{TOO_LONG[:-1]}", f"2.4.1.{TOO_LONG}"),
    ranges("ranges-of-parsed-text", LOOSE, "v2.4.3-rc1", "none"),
    match(
        "one-range-long-number",
        f'version({DOTTED}) > version("1") and version({DOTTED}) < version("3")',
        server("2.1"),
        server(f"2.{TOO_LONG}"),
    ),
    match("short-version-absent", f'not version({SHORT}) < version("2.5")', "none", "v2.4"),
    match("short-version-under-or", f'version({SHORT}) < version("2.5") or body == "x"', "x", "v2.5"),
    match("short-number", r"int(extract(body, `n=(\d{1,9})`)) < 8", "none", "n=008"),
    match("number-range", f"{AGE} >= 10 and {AGE} < 250", age("0249"), age("250")),
    match("number-range-with-zero", f"{AGE} > -3 and {AGE} < 250", age("soon"), age("-3")),
    match("number-range-capped", f"{AGE} < -5 or {AGE} > 250", age("9" * 30), age("-5")),
    match("words-any", f'header("Server") contains any {WORDS}', server("be.ta"), server("be-ta")),
    match(
        "words-all",
        f'header("Server") contains all {WORDS}',
        server("épsilon delta gamma be.ta alpha"),
        server("delta gamma be.ta alpha"),
    ),
    match("words-none", f'header("Server") not icontains any {WORDS}', server("omega"), server("ÉPSILON")),
    match(
        "header-word",
        'header_values("Via") contains "a.(b"',
        reply("", "Via: x", "via: xa.(b"),
        reply("", "Via: ax(b", "X-Via: a.(b"),
    ),
    match(
        "header-word-any-case",
        'header_values("Via") not icontains "Ss"',
        reply("", "Via: ſſ"),
        reply("", "Via: x", "Via: sS"),
    ),
    match("icon-hash-listed", "favicon_hash(body) in [1355950459, -5]", "icon", "other"),
    *values("minus-zero", "length(body) * -3", ("", 0), ("a", -3)),
    *values("minus-zero-as-text", "string(-2 * length(body) - 0)", ("", "0"), ("a", "-2")),
    match("pattern-folds-as-re2", "body matches `(?i)backslide`", "xBAC\u212a\u017fLIDE", "backsl\u0130de"),
    match("boundary-after-group", r"body matches `(a\d)\b`", "a1é", "a1b"),
    match("words-in-one-call", 'extract(body, `\\w+`) contains any ["ab", "cd"]', "xcd", "x cd"),
    match("repeated-value", f'{SHORT} == "" or {SHORT} endswith ".0"', "none", "v1.1"),
]
