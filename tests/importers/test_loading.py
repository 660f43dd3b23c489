"""YAML is untrusted and untidy."""

import random

import pytest

from policyql import limits
from policyql.pipeline import analyse
from tests.importers import nuclei_cases, test_xray_meaning
from tests.importers.support import findings, imported_text, steps_text, template, with_cel, with_dsl

PLAIN = template("""
    http:
      - path:
          - "{{BaseURL}}/é"
        matchers:
          - type: word
            words:
              - acme
    """)


def error_codes(text):
    return [code for code, _, _ in findings(text, "error")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_files_as_people_save_them(encoding):
    saved = PLAIN.rstrip().replace("\n", "\r\n").encode(encoding)
    assert imported_text(saved) == imported_text(PLAIN)


def test_a_lone_value_stands_for_a_list():
    terse = template('http: {path: "{{BaseURL}}/é", matchers: {type: word, words: acme}, headers: ~}')
    assert imported_text(terse) == imported_text(PLAIN)


def test_aliases_and_merge_keys():
    text = template("""
        http:
          - &first {path: ["{{BaseURL}}/a"], matchers: [{type: word, words: [acme]}]}
          - {<<: *first, path: ["{{BaseURL}}/b"]}
        """)
    assert steps_text(text).count('match body contains "acme"') == 2
    assert 'GET "/b"' in steps_text(text)


def test_each_document_stands_alone():
    text = f"---\n{PLAIN}---\n---\nsome: thing\n---\n{with_cel('true').replace('sample', 'other')}"
    assert [rule.id for rule in analyse(text, "a.yaml").rules] == ["sample", "other"]
    assert error_codes(text) == ["unknown-format"]


def test_an_escaped_apostrophe_is_read_as_go_reads_it():
    text = PLAIN.replace("- acme", r"""- "a\'b\\'c" """ + "\n          - d\\'e")
    assert r"[`a'b\'c`, `d\'e`]" in steps_text(text)


def test_binary_scalars_keep_their_bytes():
    assert r'contains "\x00\xff"' in steps_text(PLAIN.replace("- acme", "- !!binary AP8="))


def test_positions_count_characters():
    text = with_dsl('contains(body, "中文😀") && jarm(Host) == "1"')
    assert findings(text, "error")[0][:2] == ("unimportable-expression", "jarm(Host)")


def test_repeated_pieces_of_a_block_scalar_have_their_own_positions():
    lines = ["GET / HTTP/1.1", *(f"{name}: {{{{rand_base(6)}}}}" for name in "ABC")]
    request = "".join(f"\n                    {line}" for line in lines)
    text = template(f"http:\n  - matchers: [{{type: status, status: [200]}}]\n    raw:\n      - |{request}\n")
    assert [found.line for found in analyse(text, "a.yaml").diagnostics] == [8, 9, 10]


def test_a_later_stage_points_into_the_yaml():
    text = PLAIN.replace("type: word", "type: regex").replace("words:", "regex:").replace("acme", "(?=a)")
    [(_, underlined, message)] = findings(text, "error")
    assert (underlined, "RE2" in message) == ("(?=a)", True)


def _bomb():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 [lol]", *levels])


def _doubling():
    variables = "".join(f"  v{n}: '{{{{v{n - 1}}}}}{{{{v{n - 1}}}}}'\n" for n in range(1, 40))
    return PLAIN.replace("/é", "/{{v39}}") + f"variables:\n  v0: a\n{variables}"


def _long_chain():
    variables = "".join(f"  v{n}: '{{{{v{n - 1}}}}}'\n" for n in range(1, 2000))
    return PLAIN.replace("/é", "/{{v1999}}") + f"variables:\n  v0: a\n{variables}"


def _crossed_payloads():
    values = list(range(200))
    return (
        PLAIN.replace("/é", "/{{a}}{{b}}")
        + f"    attack: clusterbomb\n    payloads: {{a: {values}, b: {values}}}\n"
    )


HOSTILE = {
    "empty": ("# nothing\n", "unknown-format"),
    "a list": ("- a\n", "unknown-format"),
    "v1 with no rule": ("name: poc-yaml-a\nrules: []\n", "malformed-template"),
    "python tag": ("id: !!python/object/apply:os.getcwd []\n", "invalid-yaml"),
    "control character": ("id: a\x01\n", "invalid-yaml"),
    "unquoted placeholder": ("id: {{name}}\n", "invalid-yaml"),
    "recursive alias": ("id: &a [*a]\n", "invalid-yaml"),
    "duplicate key": (PLAIN + "id: again\n", "duplicate-key"),
    "deep flow nesting": ("id: " + "[\n" * 200_000, "template-too-complex"),
    "deep block nesting": ("- " * 100_000, "template-too-complex"),
    "alias bomb": (_bomb(), "template-too-complex"),
    "deep dsl": (with_dsl("(" * 5000), "template-too-complex"),
    "deep cel": (with_cel("response" + ".url" * 5000), "template-too-complex"),
    "doubling variables": (_doubling(), "template-too-complex"),
    "a long chain of variables": (_long_chain(), "template-too-complex"),
    "crossed payloads": (_crossed_payloads(), "template-too-complex"),
    "a huge number": (with_dsl("len(body) > " + "9" * 5000), "unimportable-expression"),
    "a huge constant": (with_dsl(f'body == repeat("ab", {limits.CONSTANT_BYTES})'), "template-too-complex"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_files_are_refused(name):
    text, code = HOSTILE[name]
    assert error_codes(text) == [code]


def mutated(text, draw, others):
    """Damages a file in one to three places."""
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(text))
        other = draw.choice(others)
        at = draw.randrange(len(other))
        insertion = draw.choice(
            [
                "",
                other[at : at + draw.randint(1, 30)],
                draw.choice(["~", "[]", "{}", "0", "-1", "{{", "!", "''"]),
            ]
        )
        text = text[:start] + insertion + text[start + draw.choice([0, 1, 3, 12]) :]
    return text


def test_damaged_files_give_a_rule_or_an_error():
    draw = random.Random(6)
    texts = [case.text for case in (*nuclei_cases.CASES.values(), *test_xray_meaning.CASES.values())]
    imported = 0
    for _ in range(3000):
        text = mutated(draw.choice(texts), draw, texts)
        if analyse(text, "a.yaml").rules:
            imported += 1
            assert analyse(imported_text(text)).rules, text
        else:
            assert error_codes(text), text
    assert imported > 200
