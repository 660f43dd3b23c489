"""The bytes that rules and servers are made of, chosen to upset a scanner's own languages."""

# ruff: noqa: SIM905

_WORDS = "admin Token ok Acme root x A-b_c login error true null body Host".split()
_TEMPLATE_SYNTAX = [
    *"{{ }} { } {{BaseURL}} {{body}} {{token}} {{randstr}} {{7*7}} {{md5('a')}} {{interactsh-url}}".split(),
    *'§ §Host§ §token§ %7B%7Bfoo%7D%7D ${x} $1 $$ ` \' " \\ \\n \\" , a,b ( ) [ ] * . | ^ $'.split(),
    *("# c", ": ", "- ", "2024-01-02", "3:04PM", "2024-01-02 10:00:00"),
]
_URL_SYNTAX = "/ // ../ ./ ? & = a= &b=1 # % %41 %2e %2F %00 %ff %zz %u002e + ; < > ~ !".split()
_SPACING = [" ", "  ", "\t", "\n", "\r\n", "\r", "\v", "\f", "\x00", "\x1f", "\x7f"]
_UNICODE = [
    "中文",
    "é",
    "É",
    "ß",
    "İ",
    "ı",
    "Σς",
    "\u212a",
    "ſ",
    "ǅ",
    "😀",
    "\x85",
    "\xa0",
    "\u2028",
    "\ufffd",
]
_INVALID = [b"\xff", b"\xfe\xff", b"\xc3", b"\xe4\xb8", b"\x80", b"\xed\xa0\x80"]
# What a conversion or a decoder is meant for, and what it must just refuse.
_FORMATTED = [
    *"0 7 007 -5 -0 +5 1.5 1e3 0x10 1000000 123456789012 999999999999999 99999999999999999999 ٣".split(),
    *"1.2.3 2.10 2.4.1 v1.02 7.4p1 1.0.2k 2.0.0-rc1 1.2. 1.8.0_292 1.2.0.0.1 OpenSSH_8.9".split(),
    *"YWRtaW4= YWRtaW4 YQ== e3t4fX0= /wD+ _wD- YR== 61646d 6A6b ff00 616 a%20b a+b %e4%b8%AD 100%".split(),
    *(" 5", "5\n", "YWRt\r\naW4="),
    *"&amp; &lt;b&gt; &#39; &#x7b;&#123;x}} &notit; &#0; &#xD800; &#150; &amp &nope; 6162,63,".split(),
]
_GROUPS = [
    [piece if isinstance(piece, bytes) else piece.encode() for piece in group]
    for group in (_WORDS, _TEMPLATE_SYNTAX, _URL_SYNTAX, _SPACING, _UNICODE, _INVALID, _FORMATTED)
]
_WEIGHTS = [6, 4, 2, 2, 2, 1, 2]
CONTROLS = bytes([*range(9), *range(10, 32), 127])
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def word(rng):
    return rng.choice(_GROUPS[0])


def text(rng, pieces=4):
    roll = rng.random()
    if roll < 0.2:
        return rng.choice(_GROUPS[-1])
    if roll < 0.3:
        return word(rng)
    return b"".join(map(rng.choice, rng.choices(_GROUPS, _WEIGHTS, k=rng.randint(1, pieces))))


def line(rng, pieces=3):
    """Text that a header can carry."""
    return text(rng, pieces).translate(None, CONTROLS)


def prose(rng):
    """A literal for a title or a description."""
    return literal(b"A " + line(rng).decode(errors="ignore").encode() + b" b")


def items(rng, make):
    """What a server lists: some are empty or repeat, and a few lists are longer than a `for` walks."""
    size = rng.choices([0, 1, 2, 3, 5, 51, 300], [5, 15, 30, 30, 17, 2, 1])[0]
    if size > 5:
        return [b"%d%b" % (number, make(rng, 1)) for number in range(size)]
    listed = [b"" if rng.random() < 0.1 else make(rng, 2) for _ in range(size)]
    return listed + listed[:1] * (rng.random() < 0.2)


def url_text(rng):
    return b"".join(map(rng.choice, rng.choices(_GROUPS, [6, 1, 6, 0.3, 0.5, 0.3, 1], k=rng.randint(1, 4))))


def part_of(rng, value):
    start = rng.randint(0, max(len(value) - 1, 0))
    return value[start : start + rng.randint(1, 12)]


def near(rng, value):
    """Almost the same bytes."""
    at = rng.randint(0, len(value))
    changed = [value[:at] + value[at + 1 :], value[:at] + text(rng, 1) + value[at:], value.swapcase()]
    return rng.choice([*changed, value + b" ", value[:-1]])


def escaped(value):
    """The inside of a quoted literal."""
    return "".join(map(_escape, value.decode(errors="surrogateescape")))


def literal(value):
    shown = value.decode(errors="surrogateescape")
    if shown.isprintable() and "`" not in shown and ("\\" in shown or '"' in shown):
        return f"`{shown}`"
    return f'"{escaped(value)}"'


def _escape(character):
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return _ESCAPES.get(character) or (character if character.isprintable() else f"\\u{{{ord(character):x}}}")
