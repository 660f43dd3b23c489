"""An import keeps what a finding says, or a note tells what changes."""

import pytest

from policyql.diagnostics import has_errors
from policyql.evaluator import Scan, evaluate
from policyql.pipeline import analyse
from tests.importers.side_by_side import Trial, faults_in
from tests.importers.support import (
    findings,
    imported_rule,
    imported_text,
    page,
    site,
    steps_text,
    template,
    with_cel,
)

ACME = "{type: word, words: [acme]}"
RELEASE = r"type: regex, group: 1, regex: ['v(\d+)']"
BUILD = r"type: regex, group: 1, regex: ['b(\d+)']"
OLD, BETA = "{type: word, name: old, words: [old]}", "{type: word, name: Beta 2, words: [beta]}"


def block(matchers="", extractors="", more="", paths=("/a",)):
    listed = ", ".join(f'"{{{{BaseURL}}}}{path}"' for path in paths)
    return template(
        f"http: [{{path: [{listed}], matchers: [{matchers}], extractors: [{extractors}], {more}}}]"
    )


def everywhere(text, body, *lines):
    return Trial(text, {"*": body}, list(lines))


NAMED_RELEASE = block(ACME, f"{{name: release, {RELEASE}}}")
TWO_NAMED = block(ACME, f"{{name: release, {RELEASE}}}, {{name: build, {BUILD}}}")
NAMED_AND_NOT = block(ACME, f"{{name: release, {RELEASE}}}, {{{BUILD}}}")
SOME_NAMED = block(f"{OLD}, {ACME}", f"{{{RELEASE}}}")
BOTH_NAMED = block(f"{OLD}, {ACME}", f"{{name: release, {RELEASE}}}")
OUTDATED = block(
    """{type: dsl, name: outdated, dsl: ['compare_versions(seen, "< 5")']}, """
    r"""{type: regex, regex: ['v(\d+)']}""",
    f"{{name: seen, internal: true, {RELEASE}}}, {{name: release, {RELEASE}}}",
)
LABELLED = block(
    ACME, f"""{{name: seen, internal: true, {RELEASE}}}, {{type: dsl, dsl: ['"Release " + seen']}}"""
)
JQ_SUM = block(ACME, """{type: json, json: ['"Release " + .acme.v + "!"']}""")
BY_DOMAIN = block(ACME, more="payloads: {file: [a, '{{DN}}']}", paths=("/{{file}}.zip",))
TWO_ANSWERS = template("""
    http:
      - raw: ["GET /a HTTP/1.1\\nHost: {{Hostname}}\\n\\n", "GET /b HTTP/1.1\\nHost: {{Hostname}}\\n\\n"]
        matchers: [{type: dsl, dsl: ['contains(body, "acme") && status_code_1 == 200']}]
        extractors: [{type: kval, kval: [server]}]
""")
THREE_PATHS = ("/a", "/b", "/c")
LOGIN = template("""
    http:
      - raw: ["POST /login HTTP/1.1\\nHost: {{Hostname}}\\n\\n{{user}}:{{key}}"]
        attack: pitchfork
        payloads: {user: [ann, bob, cy], key: [k1, k2, k3]}
        matchers: [{type: word, words: [acme]}]
""")
TOKEN_LOGIN = template("""
    http:
      - raw:
          - "GET /form HTTP/1.1\\nHost: {{Hostname}}\\n\\n"
          - "POST /login HTTP/1.1\\nHost: {{Hostname}}\\n\\n{{user}}:{{key}}:{{token}}"
        attack: pitchfork
        payloads: {user: [ann, bob, cy], key: [k1, k2, k3]}
        matchers: [{type: word, part: body_2, words: [acme]}, {type: word, words: [acme]}]
        matchers-condition: and
        extractors: [{type: regex, name: token, internal: true, part: body, regex: ['t\\d']}]
""")


def accepting(*logins):
    return {"/form": "t7", "/login": lambda request: "acme" if request.body.startswith(logins) else "no"}


TRIALS = {
    "every match": everywhere(block(ACME, f"{{{RELEASE}}}"), "acme v1 v2 v1", "1 2"),
    "no match of the extractor": everywhere(block(ACME, f"{{{RELEASE}}}"), "acme", ""),
    "only an extractor": everywhere(block("", f"{{{RELEASE}}}"), "v3 v4", "3 4"),
    "only a named extractor": everywhere(
        block("", f"{{name: release, {RELEASE}}}"), "v3", "extractor:release 3"
    ),
    "only a named extractor, silent": everywhere(block("", f"{{name: release, {RELEASE}}}"), "acme"),
    "a visible and an internal extractor": everywhere(
        block("", f"{{{RELEASE}}}, {{name: build, internal: true, {BUILD}}}"), "v3 b1", "3"
    ),
    "a named extractor": everywhere(NAMED_RELEASE, "acme v1 v2", "extractor:release 1 2"),
    "a named extractor that finds nothing": everywhere(NAMED_RELEASE, "acme", ""),
    "a named extractor with no match": everywhere(NAMED_RELEASE, "v1"),
    "two named extractors": everywhere(TWO_NAMED, "acme v1 b2", "extractor:release 1", "extractor:build 2"),
    "one of two named extractors": everywhere(TWO_NAMED, "acme b2", "extractor:build 2"),
    "a named extractor hides another": everywhere(NAMED_AND_NOT, "acme v1 b2", "extractor:release 1"),
    "the other shows without it": everywhere(NAMED_AND_NOT, "acme b2", "2"),
    "a named extractor with two patterns": everywhere(
        block(ACME, r"{type: regex, name: ids, regex: ['v\d', 'b\d']}"), "acme b2", "extractor:ids b2"
    ),
    "named matchers": everywhere(
        block(f"{OLD}, {BETA}", f"{{name: release, {RELEASE}}}"),
        "old beta v1",
        "matcher:old 1",
        "matcher:Beta 2 1",
    ),
    "names under and": everywhere(block(f"{OLD}, {BETA}", more="matchers-condition: and"), "old beta", ""),
    "one name twice": everywhere(
        block(f"{OLD}, {{type: word, name: old, words: [aged]}}"), "old aged", "matcher:old"
    ),
    "a name that is a keyword": everywhere(
        block("{type: word, name: header, words: [a]}"), "a", "matcher:header"
    ),
    "a named matcher hides the others": everywhere(SOME_NAMED, "old acme v1", "matcher:old 1"),
    "a matcher with no name": everywhere(SOME_NAMED, "acme v1", "1"),
    "a matcher's name wins": everywhere(BOTH_NAMED, "old acme v1", "matcher:old 1"),
    "then an extractor's": everywhere(BOTH_NAMED, "acme v1", "extractor:release 1"),
    "then none": everywhere(BOTH_NAMED, "acme", ""),
    "outdated": everywhere(OUTDATED, "v4", "matcher:outdated 4"),
    "up to date": everywhere(OUTDATED, "v6", "extractor:release 6"),
    "several versions are none": everywhere(OUTDATED, "v3 v4", "extractor:release 3 4"),
    "kval, json and dsl": everywhere(
        block(
            ACME, "{type: kval, kval: [server]}, {type: json, json: [.n]}, {type: dsl, dsl: ['status_code']}"
        ),
        page('{"acme": 1, "n": 7}', Server="kiln"),
        "200 7 kiln",
    ),
    "a JSON array": everywhere(
        block(ACME, "{type: json, json: ['.acme[] | .id']}"), '{"acme": [{"id": "x"}, {"id": 2}]}', "2 x"
    ),
    "a sum in jq": everywhere(JQ_SUM, '{"acme": {"v": "7"}}', "Release 7!"),
    "a sum in jq, on no JSON": everywhere(JQ_SUM, "acme", ""),
    "a repeated header": everywhere(
        block(ACME, "{type: kval, kval: [x_powered_by]}"),
        page("acme", X_Powered_By=["kiln", "oven"]),
        "kiln oven",
    ),
    "each path": Trial(
        block(ACME, f"{{{RELEASE}}}", paths=THREE_PATHS), {"/a": "acme v1", "/c": "acme v3"}, ["1", "3"]
    ),
    "the first path": Trial(
        block(ACME, more="stop-at-first-match: true", paths=THREE_PATHS), {"*": "acme"}, [""]
    ),
    "a template that stops": everywhere(
        block(ACME, paths=THREE_PATHS) + "\nstop-at-first-match: true", "acme", ""
    ),
    "an extractor does not stop": everywhere(
        block("", f"{{{RELEASE}}}", "stop-at-first-match: true", THREE_PATHS), "v1", "1", "1", "1"
    ),
    "names for each path": Trial(
        block(f"{OLD}, {BETA}", paths=THREE_PATHS),
        {"/a": "old", "/b": "old beta"},
        ["matcher:old", "matcher:old", "matcher:Beta 2"],
    ),
    "requests that differ twice over": everywhere(
        template("""
            http:
              - raw:
                  - "POST /a HTTP/1.1\\nHost: {{Hostname}}\\n\\n1"
                  - "POST /b HTTP/1.1\\nHost: {{Hostname}}\\n\\n2"
                matchers: [{type: word, words: [acme]}]
        """),
        "acme",
        "",
        "",
    ),
    "a label with its value": everywhere(LABELLED, "acme v7.", "Release 7"),
    "a label without its value": everywhere(LABELLED, "acme", ""),
    "a row that needs a domain name": Trial(BY_DOMAIN, {"*": "acme"}, ["meta:file=a"], same_requests=False),
    "evidence of a response that does not match": Trial(
        TWO_ANSWERS, {"/a": page("t1", Server="one"), "/b": page("acme", Server="two")}, ["two"]
    ),
    "each row": Trial(
        LOGIN, accepting(b"ann", b"cy"), ["meta:key=k1 meta:user=ann", "meta:key=k3 meta:user=cy"]
    ),
    "the first row": Trial(
        LOGIN + "    stop-at-first-match: true",
        accepting(b"bob"),
        ["meta:key=k2 meta:user=bob"],
        same_requests=False,
    ),
    "the only row": Trial(LOGIN.replace(", bob, cy", ""), accepting(b"ann"), ["meta:key=k1 meta:user=ann"]),
    "each row of a sequence": Trial(
        TOKEN_LOGIN,
        accepting(b"ann:k1:t7", b"cy:k3:t7"),
        ["meta:key=k1 meta:user=ann", "meta:key=k3 meta:user=cy"],
    ),
    "the row of a sequence": Trial(
        TOKEN_LOGIN + "    stop-at-first-match: true", accepting(b"bob:k2:t7"), ["meta:key=k2 meta:user=bob"]
    ),
}
# These agree on their servers, but not on every server.
WITH_NOTES = (
    "a label with its value",
    "a label without its value",
    "a JSON array",
    "a sum in jq",
    "a sum in jq, on no JSON",
    "each row of a sequence",
    "evidence of a response that does not match",
)


def changes(text):
    notes = [each for each in analyse(text, "sample.yaml").diagnostics if each.code == "import-change"]
    changing = [note for note in notes if note.help.startswith("the finding can change")]
    # test_corners.py has the notes on how an empty or repeated value is printed.
    return [note.message for note in changing if "in how that value is printed" not in note.help]


def test_both_versions_print_the_same_lines():
    assert not (faults := faults_in(TRIALS)), "\n".join(faults)


@pytest.mark.parametrize("name", [name for name in TRIALS if name not in WITH_NOTES])
def test_what_is_kept_draws_no_note(name):
    assert changes(TRIALS[name].text) == []


@pytest.mark.parametrize("name", TRIALS)
def test_evidence_does_not_cost_the_conversion_to_xray(name):
    assert not has_errors(analyse(imported_text(TRIALS[name].text), targets=["xray"]).diagnostics)


def with_info(more):
    return block(ACME).replace("severity: info", f"severity: info, {more}")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (
            template("""
                http:
                  - raw: ["GET /a HTTP/1.1\\n\\n", "POST /b HTTP/1.1\\n\\n"]
                    matchers: [{type: word, words: [acme]}]
                  - raw: ["POST /undo HTTP/1.1\\n\\n"]
            """),
            "no finding of its own",
        ),
        (block(ACME, "{type: kval, kval: [cname]}"), "evidence is left out"),
        (block(ACME, "{type: regex, name: x, group: 1, regex: ['a(.*)']}"), "only if the value is not empty"),
        (block(ACME, "{type: regex, regex: ['{{randstr}}.']}"), "only the first match"),
        (block(ACME, "{type: json, json: ['.[].id']}"), "walks only an array"),
        (block('{type: word, name: " a\\tb", words: [a]}'), "the name becomes `a b`"),
        (block(ACME, more="payloads: {Name: [a, b]}", paths=("/{{Name}}",)), "cannot have that key"),
        (
            block(ACME, more="payloads: {key: [a, b]}, stop-at-first-match: true", paths=("/", "/{{key}}")),
            "the quickest",
        ),
        (
            template("""
                tcp:
                  - host: ["{{Hostname}}"]
                    inputs: [{data: "HI {{user}}", read: 4}, {data: GO, read: 4}]
                    payloads: {user: [ann, bob]}
                    matchers: [{type: word, words: [acme]}]
            """),
            "a row ends here",
        ),
        (
            template("""
                tcp:
                  - host: ["{{Hostname}}"]
                    inputs: [{data: HI, read: 1024, name: hello}, {data: GO}]
                    matchers: [{type: word, words: [acme]}]
                    extractors: [{type: regex, name: id, internal: true, part: hello, regex: ['t[0-9]']}]
            """),
            "from a named read",
        ),
        (
            block(
                ACME,
                more="payloads: {key: [a, b]}, threads: 1, stop-at-first-match: true",
                paths=("/{{key}}", "/x/{{key}}"),
            ),
            "each row with all requests",
        ),
        (block(ACME, f"{{name: id, {RELEASE}}}, {{name: id, {BUILD}}}"), "those of the last"),
        (with_info("metadata: {a: {b: c}}"), "is nested"),
        (with_info("metadata: {weight: 0.5}"), "becomes text"),
        (with_info("classification: {cvss-score: 11}"), "fits no field"),
    ],
)
def test_what_is_not_kept_draws_a_note(text, phrase):
    (message,) = changes(text)
    assert phrase in message


@pytest.mark.parametrize(("written", "score"), [("0.97", 0.97), ("1", 1), ("5.0e-05", 0.00005), (".5", 0.5)])
def test_a_score_keeps_its_value(written, score):
    assert imported_rule(with_info(f"classification: {{epss-score: {written}}}")).info.epss_score == score


@pytest.mark.parametrize("reference", ["https://example.com/a b", "ftp://example.com/notes.txt"])
def test_an_unusual_reference_is_kept(reference):
    text = with_info(f"reference: ['{reference}']")
    assert (imported_rule(text).info.references, changes(text)) == ((reference,), [])


def test_rows_that_cannot_be_told_apart_show_what_they_share():
    users, keys = ", ".join(["ann"] * 18), ", ".join(f"k{number}" for number in range(18))
    text = TOKEN_LOGIN.replace("GET /form", "@once\\nGET /form").replace("ann, bob, cy", users)
    text = text.replace("k1, k2, k3", keys).replace("part: body_2, ", "")
    assert steps_text(text).endswith("report meta(user)")
    assert any("differ by row" in message for message in changes(text))


def test_rows_that_await_one_callback_show_what_they_share():
    text = block(
        "{type: word, part: interactsh_protocol, words: [dns]}",
        more="attack: clusterbomb, payloads: {user: [ann], key: [k1, k2]}",
        paths=("/{{user}}/{{key}}?u={{interactsh-url}}",),
    )
    assert steps_text(text).endswith("report meta(user)")
    assert any("differ by row" in message for message in changes(text))


def test_evidence_that_is_left_out_does_not_cost_the_rest():
    text = block(ACME, "{type: dsl, dsl: [matched, content_type]}")
    assert "= content_type" in steps_text(text)
    assert changes(text) == ["this evidence is left out: `matched` cannot be imported"]


def test_a_row_that_needs_a_domain_name_counts_on_one():
    outcome = evaluate(imported_rule(BY_DOMAIN), site({"/shop.zip": "acme"}), Scan("http://www.shop.test"))
    assert outcome.fired


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (LABELLED, "`seen` is the first text that is found"),
        (
            template("""
                http:
                  - {id: home, path: ["{{BaseURL}}/a"]}
                  - {path: ["{{BaseURL}}/b"], extractors: [{type: kval, kval: [home_server]}]}
            """),
            "is taken from the other block",
        ),
        (with_cel('response.headers["X-Acme"] != ""'), "fails on an absent header"),
    ],
)
def test_a_doubtful_value_draws_a_note(text, phrase):
    assert any(phrase in message for _, _, message in findings(text, "note"))


def test_the_rows_of_a_sequence_share_its_steps():
    assert "steps attempt for each user, key in [" in imported_text(TOKEN_LOGIN)


def test_a_step_does_not_repeat_the_tests_of_its_findings():
    assert steps_text(block(f"{OLD}, {BETA}")) == (
        'http page { GET "/a" finding old { match body contains "old" } '
        'finding "Beta 2" { match body contains "beta" } }'
    )
