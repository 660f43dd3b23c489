"""`policyql diff` on the evaluator."""

import json
from random import Random

import pytest

from benchmarks.corpus.damage import damaged
from tests.comparison.samples import RULE, TEMPLATE, diff, outcomes, passes
from tests.support import rule_with, run_cli

GET = 'http page {{ GET "/"\n{} }}'


def only(tmp_path, old, new):
    status, [result] = diff(tmp_path, {"a.pql": old}, {"a.pql": new})
    assert status == (result["outcome"] == "different")
    return result


def assert_shown(tmp_path, old, new):
    result = only(tmp_path, old, new)
    assert result["outcome"] == "different", result
    assert {result["passes_on"], result.get("fails_on")} == {"old", "new"}, result
    verdicts = {"old": passes(old, result["test"]), "new": passes(new, result["test"])}
    assert verdicts == {result["passes_on"]: True, result["fails_on"]: False}
    assert result["test"].count("\n") <= 16
    return result


@pytest.mark.parametrize("damage", list(damaged(RULE, Random(3))), ids=lambda damage: damage.kind)
def test_each_kind_of_damage_comes_with_a_test_that_shows_it(tmp_path, damage):
    assert_shown(tmp_path, RULE, damage.text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"match body matches `v\d+\.\d`", r"match body matches `v\d+.\d`"),
        ("match body matches `build (alpha|beta|gamma)`", "match body matches `build (alpha|beta)`"),
        ("match headers matches `(?i)acme`", "match headers matches `acme`"),
        ('match body contains "Acme"', 'match body icontains "Acme"'),
        ('match body contains "Acme"', 'match body contains any ["Acme", "Emca"]'),
        ('redirects: true match body contains "Acme"', 'redirects: same_host match body contains "Acme"'),
        ('redirects: true match title == "A"', 'redirects: true max_redirects: 2 match title == "A"'),
        ('match body contains "Acme"', 'timeout: 3s match body contains "Acme"'),
        ("match elapsed >= 5s", "match elapsed >= 7s"),
        ('match body contains "Acme"', 'header "X-Mode": "1" match body contains "Acme"'),
    ],
)
def test_a_small_edit_is_found_in_both_directions(tmp_path, old, new):
    old, new = rule_with(GET.format(old)), rule_with(GET.format(new))
    assert_shown(tmp_path, old, new)
    assert_shown(tmp_path, new, old)


MANY = "|".join(f"(?:kind{n}-(?:red|green|blue)[0-9]{{2}})" for n in range(150))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"match body matches `{MANY}`", ("kind97-(?:red|green", "kind97-(?:red|grey")),
        (
            f"capture a = extract(body, `is ({MANY})`)",
            ("kind97-(?:red|green|blue)[0-9]", "kind97-(?:red|green|blue)[0-8]"),
        ),
        ("match body matches `^key=[a-p]{4}$`", ("a-p", "a-jl-p")),
        (r"match body matches `\bkey=\d`", (r"\b", "")),
        ("match body matches `a|.{5}z`", ("z", "[yz]")),
        ("match status in [200, 201, 202, 203, 205, 206, 207, 208, 226, 400, 401, 403]", ("208, ", "")),
        ('match body contains "Acme"', ("contains", "startswith")),
        ('match body contains "Acme"', ("contains", "endswith")),
        (
            "match body matches `a|x` and headers matches `b|y` and title matches `a|x`",
            ("title matches `a|x", "title matches `b|y"),
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_change_deep_inside_a_test_is_found(tmp_path, old, new):
    old, new = rule_with(GET.format(old)), rule_with(GET.format(old.replace(*new)))
    assert_shown(tmp_path, old, new)
    assert_shown(tmp_path, new, old)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"body matches `v\d+(a|b)`", "body matches `v[0-9][0-9]*[ba]`"),
        ("body matches `Acme.*`", "body matches `Acme`"),
        (r"body matches `(?i)^acme\b`", r"body matches `^(?i:ACME)\b`"),
        (r"body matches `Acme\.com`", 'body contains "Acme.com"'),
        ("body matches `Acme|Emca`", 'body contains any ["Acme", "Emca"]'),
        (r'extract(body, `v(\d+)`) == "7"', 'extract(body, `v([0-9]+)`) == "7"'),
        ('lower(body) contains "acme"', 'body icontains "acme"'),
    ],
)
def test_a_respelt_test_is_the_same(tmp_path, old, new):
    result = only(tmp_path, *(rule_with(GET.format(f"match {each}")) for each in (old, new)))
    assert result["outcome"] == "same", result


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("match body matches `a[ab]{24}c|d{30}`", "match body matches `a[ab]{24}c|d{30}|a[ab]{24}cc`"),
        ('match replace(title, "~q", "") == "A"', 'match replace(title, "~r", "") == "A"'),
        (
            'match any(header_all("Via")) in ["a", "b", "c", "d"]',
            'match any(header_all("Via")) in ["a", "b", "x", "d"]',
        ),
        ('match has_header("Via")', 'match header("Via") != ""'),
        ('match url_decode(title) == "A"', 'match title == "A"'),
    ],
)
def test_a_change_that_was_neither_steered_nor_shown_to_be_harmless_is_unknown(tmp_path, old, new):
    assert only(tmp_path, rule_with(GET.format(old)), rule_with(GET.format(new)))["outcome"] == "unknown"


def test_a_changed_word_in_a_middle_row_is_found(tmp_path):
    rows = '[["/a", "AA"], ["/b", "BB"], ["/c", "CC"], ["/d", "DD"]]'
    old = rule_with(f"http page for path, word in {rows} {{ GET path match body contains word }}")
    assert_shown(tmp_path, old, old.replace("CC", "CE"))


def test_a_redirect_setting_of_a_later_step_is_found(tmp_path):
    steps = 'http a {{ GET "/a" match title == "A" }} http b {{ GET "/b" {} match title == "B" }}'
    assert_shown(tmp_path, rule_with(steps.format("")), rule_with(steps.format("redirects: true")))


def test_the_one_changed_word_among_hundreds_is_found(tmp_path):
    words = json.dumps([f"product-{number}-name" for number in range(300)])
    old = rule_with(GET.format(f"match body contains any {words}"))
    assert "product-271-name" in assert_shown(tmp_path, old, old.replace("271-name", "271-nom"))["test"]


def test_the_one_changed_operator_among_hundreds_is_found(tmp_path):
    pairs = " or ".join(f'(body contains "left{n}." and body contains "right{n}.")' for n in range(150))
    old = rule_with(GET.format(f"match {pairs}"))
    assert_shown(tmp_path, old, old.replace('"left121." and', '"left121." or'))


def test_a_callback_is_written_into_the_test(tmp_path):
    old = rule_with('http page { GET "/?u=\\(callback_url)" match called_back("dns") and status == 200 }')
    assert "callback" in assert_shown(tmp_path, old, old.replace("200", "201"))["test"]


def test_an_added_request_is_shown_by_leaving_it_unanswered(tmp_path):
    old = rule_with(GET.format('match body contains "Acme"'))
    result = assert_shown(tmp_path, old, old.replace("http page", 'http first { GET "/warm" } http page'))
    assert result["differences"][0]["kind"] == "request added"


def test_a_rewrite_with_other_names_is_the_same(tmp_path):
    old = """let nonce = random_string(8)
        http page { GET "/\\(nonce)" match status in [200, 201] and body contains md5(nonce) }"""
    new = """let mark = random_string(8)
        http home { GET "/" + mark match body contains md5(mark) match status == 201 or status == 200 }"""
    result = only(tmp_path, rule_with(old), rule_with(new).replace('"Sample"', '"Renamed"'))
    assert result["outcome"] == "same"
    assert "not compared: name" in result["reason"]


def test_a_changed_severity_is_a_difference_that_no_test_can_show(tmp_path):
    result = only(tmp_path, RULE, RULE.replace("high", "low"))
    assert result["outcome"] == "different"
    assert [(d["kind"], d["old"], d["new"]) for d in result["differences"]] == [("severity", "high", "low")]
    assert "fails_on" not in result
    assert passes(RULE, result["test"])


DIGEST = 'sha256(body) == "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"'


def test_a_rule_that_cannot_be_steered_is_unknown_unless_nothing_changed(tmp_path):
    old = rule_with(GET.format(f"match {DIGEST}"))
    assert only(tmp_path, old, "# A comment.\n" + old)["outcome"] == "same"
    result = only(tmp_path, old, old.replace("2cf2", "2cf3"))
    assert (result["outcome"], result["reason"]) == ("unknown", "no server was found on which it fires")


def test_a_changed_test_that_cannot_be_steered_is_unknown_though_the_rule_fires(tmp_path):
    old = rule_with(GET.format(f'match body contains "Acme" or {DIGEST}'))
    result = only(tmp_path, old, old.replace("2cf2", "2cf3"))
    assert result["outcome"] == "unknown"
    assert "sha256(body)" in result["reason"]


def test_a_pair_that_takes_too_much_work_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("policyql.comparison.evaluating.MOST_EFFORT", 1000)
    result = only(tmp_path, RULE, RULE.replace("http login", "http sign_in"))
    assert (result["outcome"], result["reason"]) == ("unknown", "it is too large to steer")


def test_a_rules_own_tests_steer_it(tmp_path):
    old = rule_with(GET.format(f"match {DIGEST}") + '\ntest "known" fires { on GET "/" { body: "hello" } }')
    assert "hello" in assert_shown(tmp_path, old, old.replace("2cf2", "2cf3"))["test"]


def test_folders_are_paired_by_id_and_a_bad_file_stops_nothing(tmp_path):
    imported = run_cli("import", "-", input=TEMPLATE).stdout
    assert "rule acme-login-v2 " in imported
    old = {
        "template.yaml": TEMPLATE,
        "gone.pql": RULE.replace("rule acme", "rule gone"),
        "cut.pql": RULE.replace("rule acme", "rule cut"),
        "twice.pql": RULE.replace("rule acme", "rule twice"),
        "dns.yaml": "id: lookup\ninfo: {name: A, author: b, severity: info}\ndns: [{name: a}]\n",
        "ci.yaml": "jobs: {}\n",
        "template.tests.pql": 'tests "template.yaml" { test "absent" silent {} }',
    }
    new = {
        "other-name.pql": imported,
        "added.pql": RULE.replace("rule acme", "rule added"),
        "cut.pql": "rule {",
        "twice.pql": old["twice.pql"],
        "twice-2.pql": old["twice.pql"],
        "dns.yaml": old["dns.yaml"].replace("name: a", "name: b"),
    }
    status, results = diff(tmp_path, old, new)
    assert list(outcomes(results).items()) == [
        ("acme-login-v2", "same"),
        ("added", "only-new"),
        ("cut", "unknown"),
        ("gone", "only-old"),
        ("lookup", "unknown"),
        ("twice", "unknown"),
    ]
    assert status == 1


def test_several_processes_give_what_one_does(tmp_path):
    rule = 'use "words.pql" as words\n' + rule_with(GET.format("match body contains words.brand"))
    rules = {f"{n}.pql": rule.replace("rule sample", f"rule sample-{n}") for n in range(90)}
    old = rules | {"words.pql": 'let brand = "Acme"'}
    new = old | {"7.pql": rules["7.pql"].replace("contains", "not contains")}
    status, results = diff(tmp_path, old, new, "--jobs", "2")
    assert [(each["rule"], each["fails_on"]) for each in results if each["outcome"] != "same"] == [
        ("sample-7", "new")
    ]
    assert (status, results) == diff(tmp_path, old, new, "--jobs", "1")


def test_two_files_are_compared_whatever_their_ids(tmp_path):
    (tmp_path / "a.pql").write_text(RULE)
    (tmp_path / "b.pql").write_text(RULE.replace("rule acme", "rule other").replace("200", "204"))
    result = run_cli("diff", tmp_path / "a.pql", tmp_path / "b.pql")
    assert result.exit_code == 1
    assert result.stdout.startswith("DIFFERENT other: ")
    assert '\n  test "found by diff" fires {\n' in result.stdout
    assert result.stdout.endswith("\n1 rule: 1 different\n")


def test_a_missing_path_has_status_2(tmp_path):
    (tmp_path / "a.pql").write_text(RULE)
    result = run_cli("diff", tmp_path / "a.pql", tmp_path / "missing.pql")
    assert result.exit_code == 2
    assert "1 rule: 1 unknown" in result.stdout


@pytest.mark.parametrize("target", ["nuclei", "xray"])
def test_a_rule_is_paired_with_the_several_files_that_it_compiles_to(tmp_path, target):
    findings = "finding a { match status == 200 } finding b { severity: high match status == 500 }"
    rule = rule_with(GET.format(findings)).replace("rule sample", "rule Acme_1")
    (tmp_path / "a.pql").write_text(rule)
    run_cli("compile", tmp_path / "a.pql", "-t", target, "-o", tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 2

    def outcome():
        shown = run_cli("diff", tmp_path / "out", tmp_path / "a.pql", "--format", "json").stdout
        return outcomes(json.loads(shown)["results"])

    # With a second rule, the two sides are not paired just for being alone.
    (tmp_path / "out" / "other.pql").write_text(RULE)
    assert outcome() == {"Acme_1": "same", "acme": "only-old"}
    (tmp_path / "a.pql").write_text(rule.replace("500", "503"))
    assert outcome() == {"Acme_1": "different", "acme": "only-old"}


def test_only_a_file_whose_rules_are_all_the_same_is_listed_as_such(tmp_path, monkeypatch):
    def rule(name, word):
        return rule_with(GET.format(f'match body contains "{word}"')).replace("sample", name, 1)

    monkeypatch.chdir(tmp_path)
    for side, word in (("old", "Acme"), ("new", "Emca")):
        (tmp_path / side).mkdir()
        (tmp_path / side / "kept.pql").write_text(rule("a", "Acme"))
        (tmp_path / side / "mixed.pql").write_text(rule("b", "Acme") + rule("c", word))
        (tmp_path / side / f"{side}.pql").write_text(rule(side, word))
    listed = {
        outcome: run_cli("diff", "old", "new", "--list", outcome).stdout.split()
        for outcome in ("same", "different", "only-old", "only-new")
    }
    assert listed == {
        "same": ["old/kept.pql"],
        "different": ["old/mixed.pql"],
        "only-old": ["old/old.pql"],
        "only-new": ["new/new.pql"],
    }
