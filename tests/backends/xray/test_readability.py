"""The output is fit to review: short expressions, broken over lines, with a value spelled out once."""

from pathlib import Path

import pytest
import yaml

from policyql.backends.xray.expressions.layout import WIDTH, laid_out
from policyql.pipeline import analyse
from policyql.project import loader_for
from tests.backends.xray.compiling import compiled

LONGEST = 1200
LIBRARY = sorted((Path(__file__).parents[3] / "rules").rglob("*.pql"))


def expressions_in(text):
    poc = yaml.load(text, yaml.CSafeLoader)
    found = [poc["expression"], *poc.get("set", {}).values()]
    for rule in poc["rules"].values():
        found += [rule["expression"], *rule.get("output", {}).values()]
    return found


def expression_for(clauses):
    _, text, _ = compiled(f'http page {{ GET "/" {clauses} }}')
    return yaml.safe_load(text)["rules"]["r0"]["expression"]


def test_no_expression_of_the_library_is_long_or_left_on_one_line():
    count = 0
    for path in LIBRARY:
        for output in analyse(
            path.read_bytes(), str(path), targets=["xray"], loader=loader_for(path)
        ).outputs:
            for source in expressions_in(output.text):
                count += 1
                assert len(source) <= LONGEST, output.file_name
                assert "\n" in source or laid_out(source) == source, output.file_name
    assert count > len(LIBRARY)


def test_many_ranges_read_the_version_once():
    ranges = " or ".join(f'(v >= version("{n}.1") and v < version("{n}.4.{n}"))' for n in range(2, 14))
    source = expression_for(
        f'capture text = extract(header("Server"), `/([0-9.]+)`) capture v = version(text) match {ranges}'
    )
    assert source.count("raw_header") == 1
    assert source.startswith('"(?#>=2.1 <2.4.2, >=3.1 <3.4.3, ')
    assert len(source) < LONGEST


def test_one_range_of_a_capture_that_can_only_be_a_version_is_not_parsed():
    source = expression_for(
        r"capture text = extract(body, `v(\d{1,3}\.\d{1,3})`) "
        'match version(text) >= version("1.2") match version(text) < version("2")'
    )
    assert source.count("submatch") == 1
    assert source.endswith('["value"], ">=1.2, <2")')


@pytest.mark.parametrize(
    "test",
    [
        'header("Server") contains any ["a1", "b2", "c3", "d4"]',
        'header("Server") not icontains all ["a1", "b2", "c3", "d4"]',
        'int(header("Age")) > 5 and int(header("Age")) < 90',
    ],
)
def test_a_long_value_is_spelled_once_for_many_tests(test):
    assert expression_for(f"match {test}").count("raw_header") == 1


def test_few_short_tests_keep_xrays_own_functions():
    assert expression_for('match content_type contains any ["a", "b"]') == (
        'response.content_type.contains("a") || response.content_type.contains("b")'
    )


def test_long_source_is_broken_at_its_operators_and_never_in_a_string():
    long = 'x.contains("' + 'a && (b || \\"c) ? ' * 3 + '")'
    assert laid_out(f"{long} && !({long} || {long} && {long})").split("\n") == [
        long,
        "&& !(",
        f"  {long}",
        f"  || {long}",
        f"    && {long}",
        ")",
    ]


def test_calls_of_rules_fill_their_lines():
    source = " || ".join(f"r{number}()" for number in range(40))
    lines = laid_out(source).split("\n")
    assert " ".join(lines) == source
    assert len(lines) == 4
    assert max(map(len, lines)) <= WIDTH
