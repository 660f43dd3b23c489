import random

import pytest
import yaml

from policyql.backends.yaml_text import to_yaml

PIECES = [
    *" \n\r\t:#-?|>&*!%@`'\"\\,[]{}=~^$(/_aZ0.é中\0\x1b\x7f\x85\xa0\u2028\ufeff\U0001f600",
    *("yes", "No", "null", "1e3", "0x1f", "1_0", "2024-01-02", "12:30"),
    *("<<", "---", "...", ": ", " #", "\n\n", ".inf"),
]  # fmt: skip


@pytest.mark.parametrize("loader", [yaml.SafeLoader, yaml.CSafeLoader])
def test_any_text_reads_back_as_the_same_text(loader):
    chance = random.Random(5)
    for _ in range(1500):
        key, text = ("".join(chance.choices(PIECES, k=chance.randint(0, 5))) for _ in range(2))
        document = {"top": text, "map": {key: text}, "list": [text, {key: [text, [], 1, True]}, [text]]}
        assert yaml.load(to_yaml(document), loader) == document, to_yaml(document)


def test_layout():
    document = {
        "id": "a-b",
        "http": [{"path": ["{{BaseURL}}/"], "raw": "GET /\nHost: x\n", "dsl": 'a == "b"'}],
    }
    assert to_yaml(document) == (
        'id: a-b\nhttp:\n  - path:\n      - "{{BaseURL}}/"\n'
        '    raw: |\n      GET /\n      Host: x\n    dsl: a == "b"\n'
    )
