"""Evidence that settles a lint's doubt, beside the nearest rule in which the doubt stays."""

import pytest

from policyql.formatter import format_tree
from policyql.pipeline import analyse
from tests.lints.helpers import codes, step

NONCE = "let n = random_string(12)\n"
RUN = r'GET "/run?c=print%20\(n)"'
MARKER = "match body contains n"
HTML = 'match content_type icontains "text/html" and body contains "<svg/onload=go(1)>"'
RAW = 'GET "/?q=<svg/onload=go(1)>"'
ENCODED = 'GET "/?q=%3Csvg/onload=go(1)%3E"'
PRODUCT = 'match body contains "acme_worker_pool"'
CVE = 'cve: ["CVE-2099-0002"]\n'
MENU = step('match body contains "User settings"')


def echo_check(guard):
    return NONCE + step(f"{MARKER} match {guard}", RUN)


def file_check(words):
    return step(f"{PRODUCT} match body contains all {words}", 'GET "/app.conf"')


# The code, a rule that draws it, and one that does not.
CASES = [
    *(
        (
            "reflected-evidence",
            echo_check(f"body not contains {partial}"),
            echo_check(r'body not contains any ["print \(n)", "print%20\(n)"]'),
        )
        for partial in (r'"print \(n)"', r'"print%20\(n)"', '"/run"')
    ),
    (
        "reflected-evidence",
        echo_check('content_type contains "text/plain"'),
        echo_check('content_type contains "image/png"'),
    ),
    ("xss-without-context", step(HTML, ENCODED), step(f"{HTML} {PRODUCT}", ENCODED)),
    ("markup-sent-raw", CVE + step(HTML, RAW), CVE + step(f"{HTML} {PRODUCT}", RAW)),
    ("markup-sent-raw", step(f"{HTML} {PRODUCT}", RAW), CVE + step(f"{HTML} {PRODUCT}", RAW)),
    (
        "common-words",
        step('match body not contains "Denied"', name="control") + MENU,
        step('match body not contains "User settings"', name="control") + MENU,
    ),
    (
        "common-words",
        step('match body contains all ["HOST", "PORT", "user", "name"]'),
        step('match body contains "HOST PORT user name"'),
    ),
    ("file-or-page", file_check('["port", "pool"]'), file_check('["port", "pool", "queue"]')),
]


@pytest.mark.parametrize(("code", "doubtful", "settled"), CASES)
def test_a_lint_is_quiet_once_its_doubt_is_settled(code, doubtful, settled):
    assert code in codes(doubtful).split()
    assert code not in codes(settled).split()


def drawn(text, name):
    return {found.code for found in analyse(text, name, lint=True).diagnostics}


TEMPLATE = """
id: choice
info: {name: Choice, author: acme, severity: info}
http:
  - path: ["{{BaseURL}}/"]
    matchers: [{type: word, words: %s}]
"""


@pytest.mark.parametrize(
    ("words", "is_doubtful"),
    [
        ("[Acme Gateway sign-in, Acmegate console]", False),
        ("[Acme Gateway sign-in, not found]", True),
        ("[Acme Gateway sign-in, acmegate]", True),
    ],
)
def test_alternatives_need_no_condition_if_each_is_an_unusual_phrase(words, is_doubtful):
    assert ("unstated-or" in drawn(TEMPLATE % words, "choice.yaml")) == is_doubtful


POC = """
name: poc-yaml-acme-search
transport: http
rules:
  search:
    request: {method: POST, path: /search, body: q=all&page=1}
    expression: response.body.bcontains(b"acme_worker_pool")
expression: search()
detail: {author: acme}
"""


def test_an_untyped_form_is_left_to_xray_but_not_to_the_imported_rule():
    assert drawn(POC, "acme-search.yml") == set()
    imported = format_tree(analyse(POC, "acme-search.yml").tree)
    assert "form-without-type" in drawn(imported, "acme-search.pql")
