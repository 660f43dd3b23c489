import pytest

from tests.lints.helpers import codes, step

TIMING = "timing-without-baseline"


@pytest.mark.parametrize(
    ("control", "test", "condition", "expected"),
    [
        ('match title contains "Acme"', "elapsed >= 6s", "control and main", TIMING),
        ('match title contains "Acme"', "not elapsed < 6s", "control and main", TIMING),
        ('match title contains "Acme"', "6s <= elapsed and elapsed < 8s", "control and main", TIMING),
        ("match elapsed > 3s", "elapsed > 6s", "control and main", TIMING),
        ("match elapsed < 2s or status == 200", "elapsed > 6s", "control and main", TIMING),
        ("match elapsed < 2s", "elapsed > 6s", "control and main", ""),
        ("match elapsed < 2s", "elapsed > 6s", "main and control", ""),
        ("match status == 200 and elapsed > 6s", "elapsed > 6s", "not control and main", ""),
        ("capture usual = elapsed", "elapsed - usual > 5s", "control and main", ""),
        ("capture usual = elapsed", "usual < 1s and elapsed > 5s", "control and main", ""),
    ],
)
def test_timing(control, test, condition, expected):
    assert (
        codes(step(control, name="control") + step(f"match {test}") + f"condition: {condition}") == expected
    )


XSS = 'GET "/?q=%3Cscript%3Ealert(1)%3C/script%3E" match body contains "<script>alert(1)</script>"'
HTML = 'content_type contains "text/html"'


@pytest.mark.parametrize(
    ("context", "is_enough"),
    [
        ("status == 200", False),
        (HTML, False),
        (f"status == 200 or {HTML}", False),
        (f"status != 404 and {HTML}", False),
        ('status == 200 and content_type contains "text/"', False),
        ('status == 200 and content_type contains any ["text/html", "json"]', False),
        (f"status == 200 and {HTML}", True),
        (f"status in [200, 404] and {HTML}", True),
        ('status < 300 and lower(headers) contains "text/html"', True),
        ('status == 200 and header("content-type") matches `^text/html`', True),
    ],
)
def test_xss(context, is_enough):
    assert codes(step(f"match {context}", XSS)) == ("" if is_enough else "xss-without-context")


def test_the_context_of_another_response_does_not_count():
    assert (
        codes(step(f"match status == 200 and {HTML}", name="home") + step("", XSS)) == "xss-without-context"
    )


def test_xss_of_one_product_names_it():
    lines = f"match status == 200 and {HTML}"
    assert codes('cve: ["CVE-2099-0001"]' + step(lines, XSS)) == "generic-probe xss-without-product"
    assert codes('cve: ["CVE-2099-0001"]' + step(f'{lines} and title contains "Acme"', XSS)) == ""


LOCATION = 'header("Location")'


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (f'{LOCATION} contains "away.example"', "unanchored-redirect"),
        (f'{LOCATION} contains "https://away.example"', "unanchored-redirect"),
        (f'{LOCATION} endswith "away.example"', "unanchored-redirect"),
        ('headers contains "away.example"', "unanchored-redirect"),
        ("headers matches `(?im)^location:.*away\\.example`", "unanchored-redirect"),
        (f"{LOCATION} matches `^(https://)?away\\.example$`", "unanchored-redirect"),
        (f'{LOCATION} startswith "https://away.example"', "redirect-host-prefix"),
        (f'{LOCATION} == "https://away.example"', ""),
        (f'{LOCATION} startswith "https://away.example/"', ""),
        (f'{LOCATION} startswith "https://" and {LOCATION} endswith "//away.example"', "unanchored-redirect"),
        (f"{LOCATION} matches `^(https?:)?//away\\.example([/?#]|$)`", ""),
        (f'{LOCATION} contains "/acme/welcome"', ""),
    ],
)
def test_redirects(test, expected):
    assert codes(step(f"match status == 302 and {test}", 'GET "/?to=https%3A%2F%2Faway.example"')) == expected


def test_a_redirect_to_a_random_host():
    let = 'let host = random_string(8) + ".example"\n'
    assert codes(let + step(f"match {LOCATION} contains host", 'GET "//\\(host)"')) == "unanchored-redirect"
    assert codes(let + step(f'match {LOCATION} == "//\\(host)"', 'GET "//\\(host)"')) == ""


@pytest.mark.parametrize("host", ["elsewhere.com", "elsewhere.de", "a.elsewhere.museum"])
def test_a_foreign_host_is_recognised_in_any_domain(host):
    check = step(
        f'match header("Location") startswith any ["https://{host}/", "{host}"]',
        f'GET "/?to=https://{host}/"',
    )
    assert codes(check) == "unanchored-redirect"
