"""Each mistake in several spellings, beside the correct rules that are nearest to it."""

import pytest

from benchmarks.corpus.entries import find_entries
from benchmarks.corpus.fixes import fix_figures
from policyql.pipeline import analyse
from policyql.testing import run_rule
from tests.lints.helpers import codes, lint, rule, step

MARK = 'match body contains "acme_worker_pool"'
HTML = 'match status == 200 and content_type icontains "text/html" and body contains "<svg/onload=go(1)>"'
MULTIPART = 'header "Content-Type": "multipart/form-data; boundary=b"'
CVE = 'cve: ["CVE-2099-0002"]\n'
PASSWD = 'match body contains "root:x:0:0:"'
FETCH = r'GET "/fetch?from=\(callback_url)"'


def upload(program, marker):
    store = step(f'body: "<?php {program}"', 'PUT "/p.php"', "store")
    return 'tags: ["rce"]\nlet n = random_string(12)\n' + store + step(marker, 'GET "/p.php"')


# For each code, rules that draw it and rules that do not.
LINTS = {
    "header-name-case": (
        [step('match headers contains "ETag: acme"'), step("match headers matches `(?m)^x-acme-id: 7`")],
        [
            step('match headers contains "X-Acme-Id: ABC"'),
            step('match lower(headers) contains "x-acme-id:"'),
            step("match headers matches `(?im)^x-acme-id:`"),
            step('match headers contains any ["X-ACME-ID:", "X-Acme-Id:"]'),
        ],
    ),
    "cookie-attribute-case": (
        [step('match any(header_all("Set-Cookie")) not contains "; secure"')],
        [
            step('match lower(header("Set-Cookie")) not contains "secure"'),
            step('match body contains "Secure"'),
        ],
    ),
    "header-anchor": (
        [
            step("match headers matches `(?i)^server: acme`"),
            step('match headers startswith "Server: acme"'),
            step("match headers matches `(?m)^Server: acme$`"),
        ],
        [
            step("match headers matches `^HTTP/1.1 200 Acme`"),
            step("match headers matches `^acme|Server: acme`"),
            step('match header("Server") matches `^acme$`'),
        ],
    ),
    "followed-redirect": (
        [step(f"redirects: true match status in [301, 302] {MARK}")],
        [step(f"redirects: true match status in [200, 302] {MARK}"), step(f"match status == 302 {MARK}")],
    ),
    "excludes-nothing": (
        [step(f'{MARK} match headers not contains "text/html" or headers not contains "image/png"')],
        [
            step(f'{MARK} match headers not contains any ["text/html", "image/png"]'),
            step(f'{MARK} match headers not contains all ["text/html", "acme"]'),
        ],
    ),
    "bare-percent": (
        [step(MARK, 'GET "/%u002e/x"')],
        [
            step(MARK, 'GET "/%2e/x"'),
            step(MARK, 'GET "/?q=100%"'),
            step(f"verbatim: true {MARK}", 'GET "/%"'),
        ],
    ),
    "multipart-line-ends": (
        [step(rf'{MULTIPART} body: "--b\n\nx\n--b--" {MARK}', 'POST "/"')],
        [step(rf'{MULTIPART} body: crlf("--b\n\nx\n--b--") {MARK}', 'POST "/"')],
    ),
    "form-without-type": (
        [step(f'body: "q=1" {MARK}', 'POST "/"')],
        [step(f'form: {{ "q": 1 }} {MARK}', 'POST "/"'), step(f'body: "<a b=1/>" {MARK}', 'POST "/"')],
    ),
    "markup-sent-raw": (
        [step(HTML, 'GET "/?q=<svg/onload=go(1)>"')],
        [step(HTML, 'GET "/<svg/onload=go(1)>"'), step(HTML, 'GET "/?q=%3Csvg/onload=go(1)%3E"')],
    ),
    "callback-only": (
        [
            step('match status == 200 and called_back("dns")', FETCH),
            CVE + step('match called_back("http")', FETCH),
        ],
        [
            step(f"{MARK} match called_back()", FETCH),
            step('match called_back("http")', FETCH),
            step("match status == 500 and called_back()", FETCH),
        ],
    ),
    "callback-by-redirect": (
        [step("redirects: true match called_back()", FETCH)],
        [step("redirects: same_host match called_back()", FETCH)],
    ),
    "file-or-page": (
        [step(MARK, 'GET "/logs/app.log"'), step("match body matches `(?m)^ACME_KEY=`", 'GET "/.env"')],
        [
            step(MARK, 'GET "/status"'),
            step(f'{MARK} match body not icontains "<html"', 'GET "/app.log"'),
            step("match body matches `^ACME_KEY=`", 'GET "/.env"'),
            step(f'{MARK} and body contains "acme_queue_depth"', 'GET "/app.log"'),
        ],
    ),
    "generic-probe": (
        [CVE + step(PASSWD, 'GET "/static/../../etc/passwd"')],
        [step(PASSWD, 'GET "/../etc/passwd"'), CVE + step(PASSWD, 'GET "/?option=com_acme&f=../etc/passwd"')],
    ),
    "product-as-proof": (
        [CVE + 'tags: ["acme"]\n' + step('match body contains "Acme Server"', 'GET "/x"')],
        [
            CVE + 'tags: ["acme"]\n' + step(f'{MARK} and body contains "Acme"', 'GET "/x"'),
            'tags: ["acme"]\n' + step('match body contains "Acme"', 'GET "/x"'),
        ],
    ),
    "source-as-output": (
        [upload(r"print('\(n)');", "match body contains n")],
        [
            upload(r"print('\(n)');", "match body == n"),
            upload(r"echo md5('\(n)');", "match body contains md5(n)"),
        ],
    ),
    "no-control-request": (
        [step(f'header "X-Real-IP": "127.0.0.1" {MARK}')],
        [
            step("match status == 403", name="closed") + step(f'header "X-Real-IP": "127.0.0.1" {MARK}'),
            step('header "X-Real-IP": "127.0.0.1" match body contains "acme_access_token"'),
        ],
    ),
}

DECOYS = {
    "session-redirect": (
        [step('match status == 302 and headers contains "PHPSESSID"')],
        [step('match headers contains "PHPSESSID" and header("Location") endswith "/acme/home"')],
    ),
    "header-echo": (
        [step('match headers contains "X-Probe: acme"', 'GET "/%0aX-Probe:%20acme"')],
        [step('match header("X-Probe") == "acme"', 'GET "/%0aX-Probe:%20acme"')],
    ),
    "firewall-lookup": ([step("match called_back()", FETCH)], [step('match called_back("http")', FETCH)]),
    "quoted-files": (
        [
            step('match body contains "[core]"', 'GET "/.git/config"'),
            step('match body contains all ["BEGIN RSA PRIVATE", "END RSA PRIVATE"]', 'GET "/tls.key"'),
        ],
        [step('match body startswith "[core]"', 'GET "/.git/config"')],
    ),
    "database-error": ([step("match body matches `ORA-[0-9]{5}`")], [step('match body contains "acme_sql"')]),
}


def cases(table):
    return [
        pytest.param(name, items, is_faulty, id=f"{name}-{'faulty' if is_faulty else 'sound'}-{number}")
        for name, (faulty, sound) in table.items()
        for is_faulty, rules in ((True, faulty), (False, sound))
        for number, items in enumerate(rules)
    ]


@pytest.mark.parametrize(("code", "items", "is_faulty"), cases(LINTS))
def test_a_lint_tells_the_mistake_from_its_neighbours(code, items, is_faulty):
    assert (code in codes(items, "high").split()) == is_faulty


@pytest.mark.parametrize(("name", "items", "is_faulty"), cases(DECOYS))
def test_a_decoy_tells_the_mistake_from_its_neighbours(name, items, is_faulty):
    analysis = analyse(rule(items, "high"))
    failed = [result.name for result in run_rule(analysis.rules[0], analysis.source) if result.failed]
    assert (name in failed) == is_faulty


@pytest.mark.parametrize(
    ("faulty", "repaired"),
    [
        ('header("Set-Cookie") not contains "Secure"', 'header("Set-Cookie") not icontains "Secure"'),
        ('headers contains "X-ACME-ID:"', 'headers icontains "X-ACME-ID:"'),
        ("headers matches `^X-Acme-Id:`", "headers matches `(?m)^X-Acme-Id:`"),
    ],
)
def test_the_offered_edit_repairs_the_rule(faulty, repaired):
    text = rule(step(f"match {faulty}"), "info")
    [found] = lint(text)
    edited = text[: found.fix.span.start] + found.fix.text + text[found.fix.span.end :]
    assert edited == text.replace(faulty, repaired)
    assert lint(edited) == []


def test_ruling_out_a_content_type_is_no_evidence():
    assert (
        codes(step('match body contains "true" and headers not contains "text/html"'), "low")
        == "common-words"
    )


CHAIN = """
id: chain
info: {name: Chain, author: acme, severity: high}
http:
  - raw:
      - |
        GET /start HTTP/1.1
        Host: {{Hostname}}
      - |
        GET /enter?t={{ticket}} HTTP/1.1
        Host: {{Hostname}}
    extractors: [{type: regex, name: ticket, internal: true, regex: ['t[0-9]{9}']}]
    matchers: [{type: word, part: PART, words: [Acmegate]}]
"""


def test_numbering_the_part_repairs_a_template_and_the_benchmark_counts_it(tmp_path):
    for folder, part in (("before", "body"), ("after", "body_2")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "chain.yaml").write_text(CHAIN.replace("PART", part))
    *figures, detail = fix_figures(find_entries(tmp_path), jobs=1, details=True)
    assert ["100" in line for line in figures] == [True, True, False]
    assert detail.endswith("preparation-reports; after the fix: nothing")
