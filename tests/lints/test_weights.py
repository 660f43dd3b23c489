"""Pins the weights and thresholds of the evidence lints. Changing one should mean changing a row here."""

import pytest

from policyql.lints.specificity import ENOUGH, weight_of
from tests.lints.helpers import codes, step

# fmt: off
WEIGHTS = [
    # One word: common, or by its length.
    ("the", 1), ("admin", 1), ("q", 1), ("qz", 2), ("qzx", 3), ("qzxv", 5), ("Grafana", 5),
    # Numbers by their digits, and versions by their parts.
    ("7", 1), ("73", 1), ("731", 2), ("7319", 2), ("73195", 4), ("731958", 5),
    ("1.2", 2), ("1.2.3", 2), ("1.2.3.4", 5),
    # Bytes outside printable ASCII, and marks alone.
    ("\x01", 1.5), ("\x01\x02\x03", 4.5), ("\x01\x02\x03\x04", 5),
    ("", 0), ("{", 0.5), ("{" * 9, 4.5), ("{" * 10, 5), ("{" * 11, 5),
    # Phrases: common words count double, and filler half.
    ("admin login", 4), ("the admin", 3), ("the title", 1), ("the title:", 2), ("it is not the title", 2.5),
    ("page not found", 1),
    # The form: a sentence, a keyword, marks, a compound, an element, a section.
    ("q z", 2), ("q z x", 4), ("ADMIN", 2), ("USER", 2), ("API", 1),
    ("admin:", 2), ("q-z", 3), ("q.z", 4), ("q/z", 4), ("/q-z", 4), ("admin/login", 5),
    ("<user>", 3), ("<div>", 2), ("[user]", 5), ("[api]", 2),
    # Signatures, and sheer length.
    ("<?php", 5), ("<?=", 5), ("Index of", 5), (" " * 200, 0), (" " * 201, 5),
]
# fmt: on


@pytest.mark.parametrize(("text", "weight"), WEIGHTS)
def test_the_weight_of_a_text(text, weight):
    assert weight_of(text.encode()) == weight


def test_what_is_enough():
    assert ENOUGH == 5


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        # 4.5, then 5.
        ('body contains "{{{{{{{{{"', "common-words"),
        ('body contains "{{{{{{{{{{"', ""),
        # Required texts add up: 4 + 0.5, then 4 + 1.
        ('body contains "73195" and body contains "{"', "common-words"),
        ('body contains "73195" and body contains "{{"', ""),
        # An everyday word that may be anywhere counts half.
        ('body contains "73195" and body contains "admin"', "common-words"),
        ('body contains "73195" and body contains all ["admin", "login"]', ""),
        # A narrow place doubles the weight: 2 and 2.5 become 4 and 5.
        ('title contains "{{{{"', "common-words"),
        ('title contains "{{{{{"', ""),
        ('body startswith "{{{{"', "common-words"),
        ('body startswith "{{{{{"', ""),
        # A status and an absence add nothing.
        ('body contains "{{{{{{{{{" and status == 200 and body not contains "Grafana"', "common-words"),
        # An unusual header is enough, and a usual one adds nothing.
        ('has_header("X-Qz")', ""),
        ('header("Server") contains "{{{{" and body contains "{"', "common-words"),
        # A version's pattern counts only if it is enough by itself.
        ('version(extract(body, `73195 ([0-9.]+)`)) < version("2")', ""),
        ('version(extract(body, `qz([0-9.]+)`)) < version("2")', "version-without-product"),
        # Beside text that the request holds, half is enough: 2, then 2.5.
        ('body contains "qzxvmarker" and body contains "{{{{"', "reflected-evidence"),
        ('body contains "qzxvmarker" and body contains "{{{{{"', ""),
    ],
)
def test_each_side_of_a_threshold(condition, expected):
    assert codes(step(f"match {condition}", 'GET "/?q=qzxvmarker"')) == expected
