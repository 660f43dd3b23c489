"""Random syntax trees. They parse, but need not pass the checker."""

from policyql.syntax import nodes

FRAGMENTS = [
    *(
        b"a",
        b"some plain words ",
        b" ",
        b"  ",
        b"\t",
        b"\n",
        b"\n",
        b"\n\n",
        b"\r",
        b"\r\n",
        b"\x00",
        b"\x7f",
    ),
    *(b'"', b'""', b'"""', b"`", b"\\", b"\\(", b"\\n", b"(", b")", b"#", b"{{x}}", b"\xff", b"\xe4\xb8"),
    *(char.encode() for char in "中é😀\u202e\u200b\ufeff\u2028\x85\xa0\u3164\f“"),
]
NAMES = ["a", "body", "status", "header", "test", "a_rather_long_name_for_a_value"]
NAMES += ["run", "each", "as", "tls", "finding"]


def random_bytes(rng):
    return b"".join(rng.choices(FRAGMENTS, k=rng.randint(1, 6)))


def several(rng, make, low, high):
    return tuple(make() for _ in range(rng.randint(low, high)))


def name(rng):
    return nodes.Name(rng.choice(NAMES))


def qualified(rng):
    return nodes.Name(f"{name(rng).text}.{name(rng).text}")


def field_value(rng, depth=3):
    """Maps and lists, nested in each other."""

    def inner():
        return field_value(rng, depth - 1) if depth and rng.random() < 0.6 else expression(rng, 1)

    if rng.random() < 0.3:
        return nodes.ListOf(several(rng, inner, 0, 3))
    return nodes.Mapping(several(rng, lambda: (text(rng), inner()), 0, 3))


def text(rng):
    parts = []
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        inserts = (parts and isinstance(parts[-1], bytes)) or rng.random() < 0.15
        parts.append(expression(rng, 1, strings=False) if inserts else random_bytes(rng))
    return nodes.Text(tuple(parts), rng.choice(["quoted", "quoted", "raw", "block"]))


def expression(rng, depth=3, strings=True):
    def inner():
        return expression(rng, depth - rng.randint(1, 2), strings)

    def listed():
        return nodes.ListOf(several(rng, inner, 0, 5))

    def chain(operators):
        operands = several(rng, inner, 2, 3)
        return nodes.Arithmetic(tuple(rng.choices(operators, k=len(operands) - 1)), operands)

    leaves = [
        lambda: name(rng),
        lambda: qualified(rng),
        lambda: nodes.Decimal("9.80"),
        lambda: nodes.Integer(rng.randrange(1000)),
        lambda: nodes.Boolean(rng.random() < 0.5),
        lambda: nodes.Duration(rng.choice([0, 1, 1500, 5000, 60_000, 90_000])),
        *[lambda: text(rng)] * (2 * strings),
    ]
    branches = [
        listed,
        lambda: nodes.Call(name(rng), several(rng, inner, 0, 2)),
        lambda: nodes.Not(inner()),
        lambda: nodes.Negate(inner()),
        lambda: nodes.Logic("and", several(rng, inner, 2, 4)),
        lambda: nodes.Logic("or", several(rng, inner, 2, 3)),
        lambda: nodes.Compare(rng.choice(["==", "<", ">="]), inner(), inner()),
        lambda: nodes.Membership(inner(), listed(), rng.random() < 0.5),
        lambda: nodes.Search("matches", inner(), inner(), None, rng.random() < 0.5),
        lambda: nodes.Search("contains", inner(), listed(), rng.choice(["any", "all"])),
        lambda: nodes.Search("contains", inner(), nodes.Name("markers"), "any"),
        lambda: chain("+-"),
        lambda: chain("*"),
    ]
    return rng.choice(branches if depth > 0 and rng.random() < 0.8 else leaves)()


def item(rng, depth):
    def value():
        return expression(rng, rng.randint(0, 3))

    def maybe(make):
        return make() if rng.random() < 0.5 else None

    def names():
        return several(rng, lambda: nodes.Name(rng.choice(["a", "b", "each", "run"])), 1, 3)

    def items():
        return several(rng, lambda: item(rng, depth - 1), 0, 2)

    def request():
        return nodes.Request(nodes.Name("GET"), text(rng))

    def loop():
        further = several(rng, lambda: nodes.Loop(names(), value()), 0, 2)
        return nodes.Loop(names(), value(), each=rng.random() < 0.5, further=further)

    def reply():
        kind = rng.choice(["http", "tcp", "tls", "otherwise"])
        return nodes.Reply(kind, request() if kind == "http" else None, maybe(value), items())

    simple = [
        request,
        lambda: nodes.Field(nodes.Name(rng.choice(["body", "condition"])), value()),
        lambda: nodes.Field(
            nodes.Name("metadata"), nodes.Mapping(several(rng, lambda: (text(rng), value()), 0, 3))
        ),
        lambda: nodes.Let(name(rng), value()),
        lambda: nodes.Input(name(rng), maybe(value)),
        lambda: nodes.Reported(names()),
        lambda: nodes.Header(text(rng), value()),
        lambda: nodes.Match(value()),
        lambda: nodes.Capture(name(rng), value(), rng.random() < 0.5),
        lambda: nodes.Expect(value()),
        lambda: nodes.Field(nodes.Name(rng.choice(["json", "tls"])), field_value(rng)),
        lambda: nodes.Reported((*names(), nodes.Call(nodes.Name("bare"), (name(rng),)))),
        lambda: nodes.Read(name(rng)),
        lambda: nodes.RunBlock(nodes.Call(rng.choice([name, qualified])(rng), several(rng, value, 0, 2))),
    ]
    blocks = [
        reply,
        lambda: nodes.Step(rng.choice(["http", "tls"]), name(rng), maybe(loop), items()),
        lambda: nodes.Steps(name(rng), maybe(loop), items()),
        lambda: nodes.Finding(rng.choice([name, text])(rng), items()),
        lambda: nodes.Test(text(rng), rng.random() < 0.5, items()),
        lambda: nodes.Test(text(rng), True, (reply(),)),
    ]
    return rng.choice(blocks if depth > 0 and rng.random() < 0.5 else simple)()


def definition(rng):
    def parameter():
        return nodes.DeclaredParameter(
            name(rng), rng.choice([None, nodes.Name("int"), nodes.Name("duration")])
        )

    parameters = several(rng, parameter, 0, rng.choice([2, 12]))
    kinds = [
        lambda: nodes.Use(text(rng), name(rng)),
        lambda: nodes.Let(name(rng), expression(rng)),
        lambda: nodes.DefineFunction(name(rng), parameters, expression(rng)),
        lambda: nodes.DefineBlock(name(rng), parameters, several(rng, lambda: item(rng, 1), 0, 3)),
    ]
    return rng.choice(kinds)()


def random_file(rng):
    def rule():
        return nodes.Rule(nodes.Name("CVE-2024-1"), several(rng, lambda: item(rng, 2), 0, 4))

    definitions = several(rng, lambda: definition(rng), 0, 3)
    return nodes.File(several(rng, rule, 0 if definitions else 1, 2), definitions=definitions)
