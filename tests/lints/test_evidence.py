import pytest

from tests.lints.helpers import codes, lint, rule, step

MARK = 'body contains "acme_role"'
NONCE = "let nonce = random_string(12)\n"


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("status == 200", "status-only"),
        ("200 == status", "status-only"),
        ("status in [200, 302]", "status-only"),
        ("not status == 404", "status-only"),
        ('string(status) startswith "2"', "status-only"),
        (f"status == 200 or {MARK}", "status-only"),
        (f"not (status != 200 and not {MARK})", "status-only"),
        ('status == 200 and content_type contains "application/json"', "status-only"),
        ('headers icontains "content-type: text/html"', "status-only"),
        ("length(body) > 100", "status-only"),
        ("length(body) == 1234567", "status-only"),
        ('body != ""', "status-only"),
        ('has_header("Server")', "status-only"),
        ('has_header("X-Frame-Options")', "status-only"),
        ('header("Content-Security-Policy") contains "unsafe-eval"', ""),
        ('body contains "/wp-content/"', ""),
        ('body contains any ["viewport", "acme_role"]', "common-words"),
        ('body contains "Command executed successfully"', "common-words"),
        (f"status == 200 and {MARK}", ""),
        (f"(status == 200 or status == 500) and {MARK}", ""),
        (f"({MARK}) == true", ""),
        (f"({MARK}) == false", "absence-only"),
        ('has_header("X-Acme-Build")', ""),
        ('content_type contains "application/vnd.acme"', ""),
        ("favicon_hash(body) == -1234567890", ""),
        ('md5(body) == "0123456789abcdef0123456789abcdef"', ""),
        ('body not contains "Please authenticate"', "absence-only"),
        ('status == 200 and not body icontains "denied"', "absence-only"),
        ('body == ""', "absence-only"),
        ('not has_header("X-Frame-Options")', "absence-only"),
        (f'{MARK} and not body contains "denied"', ""),
        ('body contains "admin"', "common-words"),
        ('lower(body) contains all ["admin", "login", "password"]', "common-words"),
        ('body contains any ["acme_role", "Success"]', "common-words"),
        ('body contains "Internal Server Error"', "common-words"),
        ('body contains "<html>"', "common-words"),
        ('body contains "49"', "common-words"),
        ("body matches `[a-z]{6}`", "common-words"),
        ('body contains "<?php"', ""),
        ('body contains "local.ERROR"', ""),
        ('body contains all ["<name>", "<password>"]', ""),
        ("body matches `\\[(font|file)s\\]`", ""),
        ("body matches `(?i)acme_role|error`", "common-words"),
        ("body matches `[Aa]dmin`", "common-words"),
        ('title in ["Acme Console", "Login"]', "common-words"),
        ('json(".status") == "ok"', "common-words"),
        ('json(".acme_mode") == "ok"', ""),
        ('body contains all ["acme_role", "admin"]', ""),
        ('body contains all ["uid=", "gid="]', "common-words"),
        ('title startswith "Index of /"', ""),
        ('body startswith "PK\\x03\\x04"', ""),
        ('header("Server") contains "IIS"', ""),
        ("body matches `AKIA[0-9A-Z]{16}`", ""),
        ("body matches `root:.*:0:0:`", ""),
        ("body matches `root:[x*]:0:0`", ""),
        ("body matches `root:.*:[0-9]*:[0-9]*:`", "wide-regex"),
        ("body matches `acme_role|`", "wide-regex"),
        (f"{MARK} and body matches `.*`", "wide-regex"),
        ('version(header("Server")) < version("2.4")', "version-without-product"),
        ('version(json(".version")) < version("2.4")', "version-without-product"),
        ('version(extract(body, `Version: (\\d+\\.\\d+\\.\\d+)`)) < version("2")', "version-without-product"),
        ('version(header("X-Acme-Build")) < version("2.4")', ""),
        ('version(extract(body, `Acme/(\\S+)`)) < version("2.4")', ""),
        (f'{MARK} and version(json(".version")) < version("2.4")', ""),
    ],
)
def test_one_line(test, expected):
    assert codes(step(f"match {test}")) == expected


@pytest.mark.parametrize(
    ("request_lines", "test", "is_echoed"),
    [
        ('GET "/?q=\\(nonce)"', "body contains nonce", True),
        ('GET "/?q=\\(nonce)"', "upper(body) contains upper(nonce)", True),
        ('GET "/?q=\\(nonce)"', "title contains nonce", True),
        ('GET "/?q=\\(nonce)"', "headers contains nonce", True),
        ('GET "/?q=\\(nonce)"', "extract(body, `q=(\\w+)`) == nonce", True),
        ('GET "/\\(md5(nonce))"', "body contains md5(nonce)", True),
        ('GET "/?q=acme%5Frole+list"', 'body contains "acme_role list"', True),
        ('GET "/?q=" + url_encode("acme|" + nonce)', 'body contains "acme|\\(nonce)"', True),
        ('GET "/ACME_ROLE"', 'body icontains "acme_role"', True),
        ('GET "/acme_role/17"', "body matches `acme_role/[0-9]+`", True),
        ('POST "/" body: nonce', "body contains nonce", True),
        ('GET "/" header "X-Probe": nonce', "body contains nonce", True),
        ('GET "/?q=\\(nonce)"', 'body contains all [nonce, "success"]', True),
        ('GET "/?q=\\(nonce)"', 'body contains all [nonce, "UTC"]', False),
        ('GET "/acme/files/"', 'body contains all ["Index of", "/acme/files"]', False),
        ('GET "/ACME_ROLE"', MARK, False),
        ('GET "/?q=\\(nonce)"', "body contains md5(nonce)", False),
        ('GET "/?q=\\(nonce)"', "body contains upper(nonce)", False),
        ('GET "/?q=\\(base64(nonce))"', "body contains nonce", False),
        ('GET "/?q=\\(nonce)"', f"body contains nonce and {MARK}", False),
        ('GET "/?q=\\(nonce)"', "trim(body) == nonce", False),
        ('TRACE "/" header "X-Probe": nonce', "body contains nonce", False),
        ('GET "/%0d%0aX-Probe:\\(nonce)"', 'header("X-Probe") == nonce', False),
        ('GET "/" header "Origin": nonce', 'header("Access-Control-Allow-Origin") == nonce', False),
    ],
)
def test_reflection(request_lines, test, is_echoed):
    assert codes(NONCE + step(f"match {test}", request_lines)) == "reflected-evidence" * is_echoed


@pytest.mark.parametrize(("low", "expected"), [(40000, ""), (4, "common-words")])
def test_a_product_of_random_numbers_must_be_long(low, expected):
    lets = f"let a = random_int({low}, {low * 2}) let b = random_int({low}, {low * 2})\n"
    assert codes(lets + step("match body contains string(a * b)", 'GET "/?e=\\(a)*\\(b)"')) == expected


@pytest.mark.parametrize(("path", "expected"), [("/notes", ""), ("/notes/\\(nonce)", "reflected-evidence")])
def test_text_stored_by_one_step_and_fetched_by_another(path, expected):
    store = step("", 'POST "/notes" body: nonce', "store")
    assert codes(NONCE + store + step("match body contains nonce", f'GET "{path}"')) == expected


@pytest.mark.parametrize(("code", "expected"), [(230, ""), (220, "common-words")])
def test_a_reply_code_counts_but_a_greeting_does_not(code, expected):
    assert codes(f'tcp a {{ port: 21 send: "PASS x\\r\\n" match body contains "{code} " }}') == expected


def test_a_tcp_echo():
    assert codes('tcp a { port: 7 send: "ACMEPING" match body == "ACMEPING" }') == "reflected-evidence"
    assert codes('tcp a { port: 7 send: "PING\\r\\n" match body startswith "+PONG" }') == ""


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("strong and weak", ""),
        ("strong or weak", "status-only"),
        ("strong and not weak", ""),
        ("weak and not strong", "absence-only"),
        ("not (strong or weak)", "absence-only"),
    ],
)
def test_routes_through_steps(condition, expected):
    steps = step(f"match {MARK}", name="strong") + step("match status == 200", name="weak")
    assert codes(f"{steps} condition: {condition}") == expected


def test_negating_an_absence_is_evidence():
    assert codes(step(f"match not {MARK}") + "condition: not main") == ""


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", "status-only"),
        ("capture role = extract(body, `acme_role=(\\w+)`)", ""),
        ("capture role? = extract(body, `acme_role=(\\w+)`)", "status-only"),
        ('capture role? = extract(body, `acme_role=(\\w+)`) match role != ""', ""),
        ("capture role? = extract(body, `acme_role=(\\w+)`) match length(role) > 0", ""),
        ("capture name = extract(body, `name=(\\w+)`)", "common-words"),
        ("capture page = body", "status-only"),
        ('capture page = lower(body) match page contains "acme_role"', ""),
        ('capture page = lower(body) match page contains "admin"', "common-words"),
    ],
)
def test_captures(lines, expected):
    assert codes(step(lines)) == expected


@pytest.mark.parametrize(
    ("test", "expected"),
    [("seen", ""), ("not seen", "absence-only"), ("seen or status == 200", "status-only")],
)
def test_a_bool_capture_carries_its_test_to_another_step(test, expected):
    assert codes(step(f"capture seen = {MARK}", name="first") + step(f"match {test}")) == expected


def test_a_captured_page_is_judged_against_its_own_request():
    first = step("capture page = body", 'GET "/?q=\\(nonce)"', "first")
    assert codes(NONCE + first + step("match page contains nonce")) == "reflected-evidence"


@pytest.mark.parametrize(
    ("last_row", "expected"),
    [
        ('["/c", "acme_c"]', ""),
        ('["/c", "admin"]', "common-words"),
        ('["/acme_c", "acme_c"]', "reflected-evidence"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
def test_each_row_of_a_loop_is_a_route(last_row, expected, count):
    rows = "".join(f'["/{n}", "acme_mark{n}"], ' for n in range(count)) + last_row
    assert codes(f"http a for path, mark in [{rows}] {{ GET path match body contains mark }}") == expected


@pytest.mark.parametrize(
    "lines",
    [
        'match status == 200 and not has_header("Strict-Transport-Security")',
        'match header("X-Content-Type-Options") != "nosniff"',
        'match not headers icontains "x-frame-options"',
        'capture server = header("Server")',
        'match header("Server") contains "nginx"',
        'match title contains "Grafana"',
        'match header("Server") matches `[0-9]\\.[0-9]`',
    ],
)
def test_fingerprints_and_missing_headers_can_be_written(lines):
    assert codes(step(lines), "info") == ""


def test_the_weak_alternative_is_underlined():
    text = rule(step(f'match status == 200 and ({MARK} or body contains "admin")'))
    [found] = lint(text)
    assert '"admin"' in text.splitlines()[found.line - 1][found.column - 1 : found.end_column - 1]
    assert "`admin`" in found.message


def test_a_sample_value_is_never_shown():
    [found] = lint(rule(NONCE + step('match body contains "<<\\(nonce)"', 'POST "/" body: "<<\\(nonce)"')))
    assert found.message.startswith("this value is in the request")
