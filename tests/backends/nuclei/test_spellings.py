"""The DSL takes its plainest exact form. The construct cases run these forms on nuclei."""

import pytest

from tests.backends.nuclei.support import compiled

RANGES = 'match (v >= version("1") and v < version("1.5")) or (v >= version("2") and v < version("2.5"))'


def text_for(clauses):
    return compiled(f'http page {{ GET "/" {clauses} }}')[1]


def version_check(subject, pattern):
    return text_for(f"capture text = extract({subject}, `{pattern}`) capture v = version(text) {RANGES}")


def test_a_capture_that_can_only_be_a_version_is_not_parsed():
    text = version_check("body", r"v(\d{1,4}\.\d{1,4})")
    assert "replace_regex" not in text
    assert "{19}" not in text
    assert text.count("compare_versions") == 2


def test_numbers_of_any_length_keep_one_guard():
    text = version_check("body", r"v(\d+\.\d+)")
    assert "replace_regex" not in text
    assert text.count("{19}") == 1


def test_other_text_is_parsed_once():
    assert version_check("body", r"v([\d.]+)").count(r"\\D*") == 1


def test_a_version_from_a_header_is_cut_out_once():
    assert version_check('header("Server")', r"/(\d+\.\d+)").count("Server") == 1


@pytest.mark.parametrize(
    ("test", "code"),
    [
        ("favicon_hash(body) == -5", 'mmh3(base64_py(body)) == "-5"'),
        ("favicon_hash(body) > -5", "to_number(mmh3(base64_py(body))) > (-5)"),
        ('header_values("Via") contains "a.b"', r"- (?i:\nVia:) .*a\.b"),
        ('(md5(body) contains all ["a", "b"]) == (status == 200)', 'contains_all(md5(body), "a", "b")'),
        # With a comma in the text, nuclei's cache could confuse two such calls.
        ('(body contains all ["a", "b"]) == (status == 200)', 'contains(body, "a") && contains(body, "b")'),
        (r"count(extract_all(body, `a\d`)) == 0", r'body !~ "a\\d"'),
        (r"int(extract(body, `\d{1,9}`)) > 5", 'to_number("0" + '),
    ],
)
def test_a_test_has_its_plain_form(test, code):
    assert code in text_for(f"match {test}")
