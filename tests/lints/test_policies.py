"""The lints on findings, groups, lists, dialogues, TLS, clean-ups and definitions."""

import re

import pytest

from policyql import effort
from policyql.diagnostics.catalog import entries
from policyql.lints import LINTS, ON_WEAK_EVIDENCE
from policyql.pipeline import analyse
from tests.lints.helpers import codes, lint, rule, step
from tests.support import ROOT

STRONG = 'body contains "Grafana"'
NO_CSP = 'match not has_header("Content-Security-Policy")'


def checked(text, **files):
    """What `check` says, with the files that the text may use."""
    found = analyse(text, "r.pql", lint=True, loader=lambda name: files[name.split(".")[0]]).diagnostics
    assert not [str(each) for each in found if each.severity == "error"]
    return [each for each in found if each.code != "unused-name"]


def marked(items, severity="medium"):
    """Each lint, with the text that it points at."""
    text = rule(items, severity)
    lines = text.split("\n")
    return [(f.code, lines[f.line - 1][f.column - 1 : f.end_column - 1]) for f in checked(text)]


@pytest.mark.parametrize("page", ["findings", "reuse", "requests"])
def test_the_examples_of_the_manual_are_clean(page):
    examples = re.findall(r"(?s)```pql\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"))
    assert examples
    assert [str(found) for text in examples for found in checked(text)] == []


def test_each_finding_is_a_route_of_its_own():
    findings = f"""finding a {{ match {STRONG} }}
        finding b {{ match body contains "admin" }}
        finding c {{ match body contains "login" }}"""
    weak = [("common-words", 'body contains "admin"'), ("common-words", 'body contains "login"')]
    assert marked(step(findings)) == weak
    assert marked(step(f"match {STRONG}\n{findings.replace('Grafana', 'Loki')}")) == []


@pytest.mark.parametrize(
    ("of_rule", "own", "expected"),
    [
        ("high", "low", ""),
        ("low", "medium", "absence-only"),
        ("low", "low", ""),
        ("high", "high", "absence-only"),
    ],
)
def test_a_finding_is_judged_by_its_own_severity(of_rule, own, expected):
    assert codes(step(f"finding f {{ severity: {own} {NO_CSP} }}"), of_rule) == expected
    assert codes(step(f"{NO_CSP} finding f {{ severity: {own} }}"), of_rule) == expected
    earlier = step(NO_CSP, name="first")
    assert codes(earlier + step(f"finding f {{ severity: {own} }}"), of_rule) == expected
    assert codes(step(f"finding f {{ severity: {own} }}") + earlier, of_rule) == expected


def test_a_route_with_no_name_has_the_severity_of_the_rule():
    steps = step(f"finding f {{ severity: low {NO_CSP} }}", name="a") + step(NO_CSP, name="b")
    assert codes(steps + "condition: a or b", "medium") == "absence-only"
    assert codes(steps + "condition: a and b", "medium") == ""


def test_a_severe_finding_needs_more_than_a_banner():
    findings = """finding a { match header("Server") contains "Jetty" }
        finding b { severity: high match header("Server") contains "Zope" }"""
    assert marked(step(findings), "info") == [
        ("severity-from-fingerprint", 'header("Server") contains "Zope"')
    ]


def test_findings_that_capture_one_name_are_kept_apart():
    findings = """finding a { capture v = json(".kind") match v == "Grafana" }
        finding b { capture v = extract(body, `[?]([a-z]+)`) match v == "zqxjkvbw" }"""
    assert marked(step(findings, 'GET "/?zqxjkvbw"')) == [("reflected-evidence", 'v == "zqxjkvbw"')]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('match any(json_all(".a[].b")) == "Grafana"', ""),
        ('match "Grafana" in json_all(".a[].b")', ""),
        (
            'match any(json_all(".data[].id")) in ["Grafana", "1"]',
            codes(step('match json(".data.id") == "1"')),
        ),
        ('match header("X-Acme-Node") in json_all(".nodes[]")', ""),
        ('match any(header_all("Server")) contains "a"', "common-words"),
        ('match any(header_all("Set-Cookie")) not icontains "httponly"', "absence-only"),
        ('match any(header_all("X-Acme-Node")) not contains "x"', ""),
        ('match all(header_all("Server")) not contains "Grafana"', "absence-only"),
        ('match not any(header_all("Server")) contains "Grafana"', "absence-only"),
        ('match not all(header_all("Server")) not contains "Grafana"', ""),
        ('match all(header_all("Server")) contains "Grafana"', "empty-list-passes"),
        ('match not any(header_all("Server")) != "Grafana"', "empty-list-passes"),
        ('capture s? = header_all("Server") match all(s) contains "Grafana"', "empty-list-passes"),
        ('capture s = header_all("Server") match all(s) contains "Grafana"', ""),
        ('capture s? = header_all("Server") match count(s) > 0 and all(s) contains "Grafana"', ""),
        ('match has_header("server") and all(header_all("Server")) contains "Grafana"', ""),
        (f'match {STRONG} and all(header_all("Server")) contains "Jetty"', ""),
        ("capture all_keys = extract_all(body, `AKIA[A-Z0-9]{16}`)", ""),
        ("capture numbers = extract_all(body, `[0-9]+`)", codes(step("capture n = extract(body, `[0-9]+`)"))),
        ('match count(json_all(".acme_vaults[].id")) > 2', ""),
        ('match count(json_all(".[].id")) > 2', "common-words"),
        ('match count(json_all(".acme_vaults[].id")) == 0', "absence-only"),
        ('match count(header_all("Set-Cookie")) == 3', "status-only"),
        (f'match {STRONG} and count(header_all("Via")) >= 0', "dead-logic"),
        (f'match {STRONG} and any(header_all("Via")) == ""', "dead-logic"),
        (f"match {STRONG} capture x = extract_all(body, `[error]: (.+)`)", "accidental-class"),
        ('match any(header_all("Server")) contains "Grafana .* x"', "regex-in-literal"),
        ('match any(header_all("Server")) contains "Server: Grafana"', "wrong-part"),
        ('match html_decode(title) contains "admin"', "common-words"),
        ('match html_decode(title) contains "Grafana"', ""),
        (f'match sha512(body) == "{"ab" * 64}"', ""),
        (f'match hmac_sha256("k", body) == "{"AB" * 32}"', "dead-logic"),
        ("match unpack_int(substr(body, 0, 4)) == 7", ""),
        ("match unpack_int(substr(body, 0, 4)) > 7", "status-only"),
    ],
)
def test_lists_and_new_built_ins(lines, expected):
    assert codes(step(lines)) == expected


def test_an_item_is_tried_on_an_echo():
    test = 'match any(extract_all(body, `[a-z]+`)) == "zqxjkvbw"'
    assert codes(step(test, 'GET "/?q=zqxjkvbw"')) == "reflected-evidence"
    located = 'match any(header_all("Location")) contains "evil.example"'
    assert codes(step(located, 'GET "/?next=https://evil.example"')) == "unanchored-redirect"


@pytest.mark.parametrize("form", ["http b for id in ids { %s }", "steps g for id in ids { http b { %s } }"])
@pytest.mark.parametrize(
    ("capture", "test", "expected"),
    [
        ('ids = json_all(".[].id")', STRONG, ""),
        ('ids = json_all(".[].id")', "status == 200", "common-words"),
        ('ids? = json_all(".acme_vaults[].id")', "status == 200", ""),
        ('ids = json_all(".[].id")', "body contains id", "reflected-evidence"),
        ('ids = json_all(".[].id")', 'id == "Grafana"', ""),
        ('ids = json_all(".[].id")', 'id == "Grafana" and id == "Loki"', "dead-logic"),
    ],
)
def test_a_walk_over_a_list(form, capture, test, expected):
    assert codes(step(f"capture {capture}") + form % f'GET "/\\(id)" match {test}') == expected


def test_two_walks_have_items_of_their_own():
    walks = [f'http {name} for x in xs {{ GET "/" match x == "Acme{name}" }}' for name in "ab"]
    assert codes(step('capture xs = json_all(".[]")') + " ".join(walks)) == ""


@pytest.mark.parametrize("loop", ["for", "for each"])
def test_a_group_is_as_weak_as_its_weakest_row(loop):
    def group(rows):
        steps = step("match status == 200", name="a") + step("match body contains m")
        return f"steps g {loop} m in [{rows}] {{ {steps} }}"

    assert marked(group('"Grafana", "Jenkins"')) == []
    assert marked(group('"Grafana", "admin", "login"')) == [("common-words", "body contains m")]


def test_rows_do_not_contradict_each_other():
    inner = step(f"capture n = status match n == code and {STRONG}")
    assert codes(f"steps g for code in [200, 404] {{ {inner} }}") == ""
    negated = f"steps g for p in [`/a`, `/b`] {{ {step('match status == 200', 'GET p')} }} condition: not g"
    assert codes(negated) == "status-only"


@pytest.mark.parametrize(
    ("lines", "severity", "expected"),
    [
        ('read a send: "USER x\\r\\n" read b match b startswith "230"', "high", ""),
        ('read a send: "USER x\\r\\n" read b match a startswith "220"', "medium", "common-words"),
        ('read a send: "QUIT\\r\\n" read b match a contains "vsFTPd"', "high", "severity-from-fingerprint"),
        ('send: "zqxjkvbw" read a match a startswith "zqxjkvbw"', "medium", "reflected-evidence"),
        ('read a send: "zqxjkvbw" read b match a startswith "zqxjkvbw"', "medium", ""),
        ("read a send: md5(a) read b match b == sha1(a)", "medium", ""),
        ("read a", "medium", "status-only"),
        ('read a send: "FLUSHALL\\r\\n" read b match b contains "Grafana"', "low", "undeclared-state-change"),
    ],
)
def test_dialogues(lines, severity, expected):
    assert codes(f"tcp t {{ port: 21 {lines} }}", severity) == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", "status-only"),
        ('max_version: "1.1"', ""),
        ("match cert_days_left < 30", ""),
        ("match cert_subject == cert_issuer", ""),
        ("match target_hostname not in cert_names", ""),
        ('match cert_issuer contains "Kubernetes"', ""),
        ('match cert_issuer contains "CA"', "common-words"),
        ('match any(cert_names) endswith ".acme.internal"', ""),
        ('match cipher contains "RC4"', ""),
        ('match tls_version in ["1.0", "1.1"]', ""),
        ('match version(tls_version) < version("1.2")', ""),
        ('max_version: "1.1" match version(tls_version) < version("1.2")', ""),
    ],
)
def test_handshakes(lines, expected):
    assert codes(f"tls t {{ {lines} }}") == expected


@pytest.mark.parametrize(
    ("lines", "help"),
    [
        ('match tls_version == "tls12"', 'write `"1.2"`'),
        ('match tls_version icontains "TLSv1.0"', 'write `"1.0"`'),
        ('match tls_version != "1.4"', "`1.0`, `1.1`, `1.2` or `1.3`"),
        ('min_version: "1.2" match tls_version == "1.0"', "from 1.2 to 1.3"),
        ('min_version: "1.2" match version(tls_version) < version("1.2")', "from 1.2 to 1.3"),
        ('match cipher == "ECDHE-RSA-AES128-SHA"', "IANA"),
        ('match cert_sha256 startswith "AB:CD"', "lower-case hex"),
    ],
)
def test_what_a_handshake_never_gives(lines, help):
    [found] = lint(rule(f"tls t {{ {lines} }}"))
    assert found.code == "dead-logic"
    assert help in found.help


@pytest.mark.parametrize(("text", "expected"), [("<html>", ""), ("a", ""), ("uid=.* x", "regex-in-literal")])
def test_what_the_target_sent_back(text, expected):
    assert codes(step(f'match callback_request contains "{text}"', 'GET "/?u=\\(callback_url)"')) == expected


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ("finding gone { match status == 404 }", ["gone"]),
        ("finding same { match status == 200 }", ["status == 200"]),
        (f"finding same {{ match {STRONG} }}", [STRONG]),
        ("finding wider { match status < 400 }", ["status < 400"]),
        (f"finding opposite {{ match not {STRONG} }}", ["opposite"]),
        ("finding f { match 1 == 2 }", ["1 == 2"]),
        ('finding f { match title == "a" and title == "b" }', ['title == "a" and title == "b"']),
        ('finding a { match title == "a" } finding b { match title != "a" }', []),
        ('finding f { match status == 200 and title == "a" }', []),
        ("finding named {}", []),
    ],
)
def test_dead_findings(findings, expected):
    found = marked(step(f"match status == 200 and {STRONG}\n{findings}"))
    assert found == [("dead-logic", text) for text in expected]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ('DELETE "/notes/1"', "undeclared-state-change"),
        ('GET "/logout"', ""),
        ('GET "/{{BaseURL}}"', "nuclei-placeholder"),
    ],
)
def test_a_clean_up_is_a_request_like_any_other(sent, expected):
    assert codes(step(f"match {STRONG}") + step("cleanup: true", sent, "tidy")) == expected


def test_encoded_bodies_are_searched_as_they_are_sent():
    for field in ("form", "json", "multipart"):
        lines = f'{field}: {{ "q": "zq xjkvbw" }} match body contains "zq xjkvbw"'
        assert codes(step(lines, 'POST "/"')) == "reflected-evidence"
    upload = f'multipart: {{ "f": {{ "filename": "a.txt", "body": "x" }} }} match {STRONG}'
    assert codes(step(upload, 'POST "/"')) == "undeclared-state-change"


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ("GET p match body contains p", "reflected-evidence"),
        ('GET "/" match header("Server") contains "<html>Acme\\(p)"', "wrong-part"),
        ('GET "/" match body contains "Acme\\(p).* x"', "regex-in-literal"),
        (f'GET "/{{{{p}}}}" match {STRONG}', "nuclei-placeholder"),
        (f"GET p match {STRONG} and status > 999", "dead-logic"),
    ],
)
def test_a_fault_in_a_definition_is_shown_once_for_each_use_and_has_no_fix(lines, code):
    library = f"define probe(p: string) {{ http a {{ {lines} }} }}"
    uses = [f'steps {name} for q in ["/zqxjk", "/wvbnm"] {{ run lib.probe(q) }}' for name in "gh"]
    found = checked('use "lib.pql" as lib\n' + rule("\n".join(uses)), lib=library)
    assert [(f.code, f.line, f.related[0].file, f.fix) for f in found] == [
        (code, n, "lib.pql", None) for n in (5, 6)
    ]


def test_two_uses_in_one_step_are_both_shown():
    text = "define has(word: string) = body contains word\n" + rule(
        step('match has("admin") or has("login")')
    )
    assert [found.code for found in checked(text)] == ["common-words"] * 2


@pytest.mark.parametrize("form", ["http a %s { %s }", "steps g %s { http a { %s } }"])
def test_a_finding_may_be_meant_for_some_rows_only(form):
    lines = f'GET "/\\(code)" match status == code and {STRONG} finding open {{ match status == 200 }}'
    assert marked(form % ("for each code in [200, 401]", lines)) == []
    assert marked(form % ("for each code in [403, 401]", lines)) == [("dead-logic", "open")]


def test_an_argument_may_switch_off_a_line_of_a_definition():
    definition = f"define page(strict: bool) {{ match {STRONG} match not strict or status == 200 }}\n"
    assert checked(definition + rule(step("run page(false)"))) == []


WEAK = {code for lint in ON_WEAK_EVIDENCE for code in LINTS[lint]}


@pytest.mark.parametrize("code", [code for listed in LINTS.values() for code in listed])
def test_a_policy_meets_all_lints_but_those_on_weak_evidence(code):
    found = lint(entries()[code].wrong.replace("severity:", "policy: true severity:", 1))
    assert (code in [each.code for each in found]) == (code not in WEAK)


def test_the_manual_lists_the_lints_that_a_policy_does_not_meet():
    section = (ROOT / "docs/lints.md").read_text(encoding="utf-8").split("## Policies")[1].split("\n\n")[1]
    assert set(re.findall(r"`([a-z-]+)`", section)) == WEAK


def test_a_policy_still_hears_of_a_pattern_that_matches_anything():
    assert codes("policy: true " + step("match title matches `a|`")) == "dead-logic"


def many(form, count, joiner=" "):
    return joiner.join(form.replace("@", str(n)) for n in range(count))


LARGE = {
    "findings": lambda n: step(
        many("match title != `t@`", n) + many(" finding f@ { match body contains `acme@` }", n)
    ),
    "steps with findings": lambda n: many(
        "http s@ { GET `/` finding f@ { severity: low match status == 200 } }", n
    ),
    "rows and tests": lambda n: (
        f"steps g for p in [{many('`/@`', n, ',')}] {{" + step(many("match title != `t@`", n), "GET p") + "}"
    ),
    "options": lambda n: step(f"match any(extract_all(body, `a+`)) in [{many('`acme@`', n, ',')}]"),
}


def lint_work(items):
    with effort.ceiling(10**12) as meter:
        analyse(rule(items))
        unlinted = meter.spent
    with effort.ceiling(10**12) as meter:
        codes(items)
        return meter.spent - unlinted


@pytest.mark.parametrize("form", LARGE)
def test_work_is_linear(form):
    assert lint_work(LARGE[form](240)) < 4.5 * lint_work(LARGE[form](60))


def test_nested_groups_do_not_multiply_the_work():
    def nested(depth):
        items = step(f"match {STRONG}", 'GET "/' + many("\\(p@)", depth, "") + '"')
        for level in range(depth):
            items = f"steps g for p{level} in [{many('`@`', 10, ',')}] {{ {items} }}"
        return items

    assert lint_work(nested(4)) < 30 * lint_work(nested(1))
