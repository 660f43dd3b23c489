import pytest

from tests.lints.helpers import codes, lint, rule, step

MARK = 'match body contains "acme_role"'


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ('body contains "root:.*:0:0:"', "regex-in-literal"),
        ("body icontains `build \\d+`", "regex-in-literal"),
        ('body contains "uid=[0-9]+"', "regex-in-literal"),
        ("body contains `\\[fonts\\]`", "regex-in-literal"),
        ('body contains "^Acme"', "regex-in-literal"),
        ('body contains "Accept: */*"', ""),
        ("body matches `[core]`", "accidental-class"),
        ("body matches `[GET|POST] /`", "accidental-class"),
        ('extract(body, `\\\\[fonts\\\\]`) != ""', "accidental-class"),
        ("body matches `\\[core\\] [aeiou] [KMGT]B [dlrwx-] [a-z] [abcdef] [yes]+`", ""),
        ('body contains "expected response"', "stand-in-text"),
        ('body contains "Enter your name here."', ""),
        ('headers contains "<title>Acme"', "wrong-part"),
        ('body contains "HTTP/1.1 200 OK"', "wrong-part"),
        ('body contains "Set-Cookie: acme"', "wrong-part"),
        ('title contains "<title>Acme"', "wrong-part"),
        ('header("Server") contains "Server: Acme"', "wrong-part"),
        ('headers contains "Server: Acme"', ""),
        ('body contains `"mode":"open"`', "exact-json-spacing"),
        ('body contains any [`"mode":"open"`, `"mode": "open"`]', ""),
        ('body contains `"mode":`', ""),
    ],
)
def test_sought_text(test, expected):
    assert codes(step(f"{MARK} match {test}")) == expected


@pytest.mark.parametrize(
    ("request_lines", "expected"),
    [
        ('GET "/path/to/endpoint"', "stand-in-text"),
        ('GET "/vulnerable-endpoint"', "stand-in-text"),
        ('GET "/" header "Cookie": "id=YOUR_SESSION_HERE"', "stand-in-text"),
        ('GET "/todo"', ""),
        ('GET "/?u={{user}}"', "nuclei-placeholder"),
        ('GET "/?u=" + or_else(user, "{{user}}")', ""),
        ('GET "/?u={{md5(user)}}"', "nuclei-placeholder"),
        ('GET "/?u=§user§"', "nuclei-placeholder"),
        ('GET "/?u={{BaseURL}}"', "nuclei-placeholder"),
        ('GET "/?u={{randstr}}"', "nuclei-placeholder"),
        ('GET "/?u={{target_host}}"', "nuclei-placeholder"),
        ('GET "/?u={{7*7}}{{config}}"', ""),
        ('GET "/?u=${user}"', "nuclei-placeholder"),
        ('GET "/people/{user}"', "nuclei-placeholder"),
        ('POST "/" body: `{"name": "\\(user)"}`', "nuclei-placeholder"),
        ('POST "/" body: "${IFS} ${Hostname} query{user}"', ""),
        ('GET "/\\(target_url)/a"', "url-not-from-target"),
        ('GET "/" header "Host": "target.com"', "url-not-from-target"),
        ('GET "/" header "Referer": "http://192.168.1.7:8080/"', "url-not-from-target"),
        ('GET "/" header "Host": "localhost"', ""),
        ('GET "/\\(target_hostname).zip?next=\\(target_url)"', ""),
        ('DELETE "/users/1"', "undeclared-state-change"),
        ('GET "/?id=1;DROP%20TABLE+users"', "undeclared-state-change"),
        (
            'POST "/" body: `Content-Disposition: form-data; name="f"; filename="a.txt"`',
            "undeclared-state-change",
        ),
        ('POST "/account" body: `{"newPassword": "x"}`', "undeclared-state-change"),
        ('POST "/" body: "new_username=a&new_password=b"', "form-without-type"),
        ('POST "/login" form: { "user": "a", "password": "b" }', ""),
    ],
)
def test_requests(request_lines, expected):
    assert codes("input user\n" + step(MARK, request_lines)) == expected


def test_a_placeholder_for_a_constant_let_of_this_rule_only():
    uses = step(MARK, 'GET "/{{folder}}"')
    assert codes('let folder = "a"' + uses) == "nuclei-placeholder"
    assert lint(rule(uses) + rule('let folder = "a"' + step(MARK)).replace("sample", "other")) == []


def test_the_title_of_a_home_page_does_not_show_a_cve():
    home = step('match title contains "Acme"')
    assert codes(home, "high") == ""
    assert codes('cve: ["CVE-2099-0001"]' + home, "high") == "severity-from-fingerprint"


def test_declared_changes():
    flush = f'tcp a {{ port: 6379 send: "FLUSHALL\\r\\n" {MARK} }}'
    assert codes(flush) == "undeclared-state-change"
    assert codes(f"intrusive: true {flush}") == ""


SERVER = 'match header("Server") contains "Acme"'
OLD = 'match version(header("Server")) < version("2")'


@pytest.mark.parametrize(
    ("lines", "severity", "expected"),
    [
        (SERVER, "critical", "severity-from-fingerprint"),
        (f"{SERVER} and status == 200", "high", "severity-from-fingerprint"),
        (SERVER, "info", ""),
        (f"{SERVER} {MARK}", "high", ""),
        (f"{SERVER} {OLD}", "high", "version-from-banner"),
        (f"{SERVER} {OLD}", "medium", ""),
        (f"{SERVER} {OLD} {MARK}", "high", ""),
    ],
)
def test_banners(lines, severity, expected):
    assert codes(step(lines), severity) == expected


@pytest.mark.parametrize(("path", "expected"), [("/.env", "needless-content-type"), ("/api/users", "")])
def test_content_type_of_a_file(path, expected):
    assert codes(step(f'{MARK} and content_type contains "text/plain"', f'GET "{path}"')) == expected


@pytest.mark.parametrize(
    ("items", "repaired"),
    [
        (step('match body contains "root:.*:0:0:"'), 'body matches "root:.*:0:0:"'),
        (step(MARK, 'GET "/?h={{Hostname}}&x"'), '"/?h=\\(target_host)&x"'),
        (step(MARK, 'PUT "/a"'), "severity: medium\n  intrusive: true\n"),
    ],
)
def test_fixes_repair_the_rule_but_are_not_applied_unasked(items, repaired):
    text = rule(items)
    [found] = lint(text)
    fixed = text[: found.fix.span.start] + found.fix.text + text[found.fix.span.end :]
    assert repaired in fixed
    assert lint(fixed) == []
    assert not found.fix.safe
