"""Drives llguidance, the engine behind OpenAI's grammars, and estimates a grammar's load."""

import random

from llguidance import LLMatcher, LLTokenizer

from policyql.llm import grammars

BYTES = LLTokenizer("byte")


def matcher(syntax, tokenizer=BYTES, fragments=grammars.ALL_FRAGMENTS):
    if syntax == "gbnf":
        from llguidance.gbnf_to_lark import gbnf_to_lark

        grammar = gbnf_to_lark(grammars.gbnf("lark", fragments))
    else:
        text = grammars.definition(syntax, fragments)
        grammar = LLMatcher.grammar_from_regex(text) if syntax == "regex" else text
    assert LLMatcher.validate_grammar(grammar) == ""
    return LLMatcher(tokenizer, grammar, log_level=0)


def refused_at(start, text):
    """None if the grammar admits the text, and otherwise the text up to the byte that it refuses."""
    data = text.encode()
    walker = start.deep_copy()
    taken = walker.try_consume_tokens(list(data))
    return (
        None if taken == len(data) and walker.is_accepting() else data[: taken + 1].decode(errors="replace")
    )


WORDS = """
    rule let input report http tcp for in header match capture test on otherwise when expect fires silent
    and or not true false any all contains icontains startswith endswith matches name severity author
    description impact remediation cvss tags references cve cwe metadata intrusive condition allow high
    info body send port tls root verbatim redirects max_redirects timeout wait base status delay drop
    callback md5 file x a1 _ GET POST AND OR NOT M-SEARCH 0 200 5s 10ms 2m 99999999999999 title extract
    version json length has_header same_host use as define run steps each finding findings read tls bare
    form multipart cookies cleanup policy cvss_score cert_names min_version string int list names 0.5
""".split()  # noqa: SIM905
PHRASES = [
    *(f"{word} " for word in WORDS),
    *(f" {word} " for word in [*WORDS, "==", "!=", "<", "<=", ">", ">=", "=", "+", "-", "*", "not in"]),
    *(f"{word}: " for word in WORDS),
    *(f", {word}" for word in WORDS[:24]),
    *("bare(", ", bare(", "report bare(", ".", "{", ' "k": ', ": int", ": list", " for each ", ", a in "),
    *('use "', '" as ', " contains any ", " matches all "),
    *(f"\n    {word} " for word in ("on", "and", "or", "otherwise")),
    *("\n" + " " * width for width in (2, 2, 4, 4, 6, 8)),
    *(
        '"',
        '""',
        '"""\n',
        "`",
        "(",
        "[",
        "[]",
        ", ",
        ",",
        ": ",
        " {",
        " ",
        "-",
        "? = ",
        "\n\n  ",
        "#",
        "//",
        "é中",
    ),
    *(
        "\\(",
        "\\n",
        '\\"',
        "\\\\",
        "\\x4f",
        "\\u{",
        "\\u{d800}",
        "\\u{110000}",
        "\\u{10ffff}",
        "\\u{4e2d}",
        "\\d",
    ),
]
CLOSERS = [
    '"',
    '"""',
    "`",
    ")",
    "]",
    "}",
    " }",
    "\n    }",
    "\n  }",
    "\n}",
    " {",
    " fires {",
    " = ",
    ": ",
    "\nrule r {",
    "\n",
]
_CHUNKS = [list(chunk.encode()) for chunk in [*WORDS, *PHRASES]]
_CLOSERS = [list(chunk.encode()) for chunk in CLOSERS]
_HINTS = [
    list(chunk.encode())
    for chunk in ("\n  ", "\n    ", '"', "1", " in ", "\n\n  http ", "rule ", " as ", ": int")
]


def walk(start, seed):
    """A random text of the grammar. Uniform bytes never finish, so most moves are whole words and closers."""
    rng = random.Random(seed)
    walker = start.deep_copy()
    length = rng.choice([60, 150, 400])
    text = bytearray()
    while not (walker.is_accepting() and (walker.is_stopped() or rng.random() < 0.5)):
        mask = walker.compute_logit_bias()
        assert not walker.is_error(), (walker.get_error(), text)
        assert len(text) < 50_000, text
        if len(text) > length:
            pools = [_CLOSERS, _HINTS] if rng.random() < 0.9 else []
        else:
            pools = [_CLOSERS] if rng.random() < 0.3 else []
        pools += [_CHUNKS] if rng.random() < 0.9 else []
        move = _first_allowed(walker, mask, pools, rng) or [rng.choice([b for b in range(255) if mask[b]])]
        if len(text) < length and (text + bytes(move)).endswith(b"\n}") and rng.random() < 0.97:
            continue
        assert walker.consume_tokens(move), (walker.get_error(), text)
        text += bytes(move)
    return text.decode()


def _first_allowed(walker, mask, pools, rng):
    for pool in pools:
        candidates = [chunk for chunk in pool if mask[chunk[0]]]
        for chunk in rng.sample(candidates, min(len(candidates), 40)):
            if walker.validate_tokens(chunk) == len(chunk):
                return chunk
    return None
