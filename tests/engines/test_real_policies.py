"""Policies against real servers: each rule is run by `policyql try`, and by nuclei on `policyql compile`."""

import json
import re
import subprocess

import pytest

from policyql.engines.loopback.server import HOST
from policyql.engines.nuclei.batch import BatchResult
from policyql.engines.nuclei.process import run_offline
from tests.engines.django_site import django_admin
from tests.engines.programs import engine, nginx, system_output, system_program, vsftpd
from tests.engines.relay import relay
from tests.support import POLICYQL, ROOT

HEADER_POLICY = """
  policy: true
  http home {
    GET "/"
    match status == 200
    finding no-csp { severity: medium match not has_header("Content-Security-Policy") }
    finding no-nosniff { match header("X-Content-Type-Options") != "nosniff" }
    finding script-readable-cookie {
      severity: high
      match any(header_all("Set-Cookie")) not icontains "httponly"
    }
    finding version-shown {
      severity: info
      capture release = extract(header("Server"), `/([0-9.]+)`)
      report release
    }
  }
"""
GUEST_LOGIN = r"""
  tcp login {
    port: 21
    read greeting
    send: "USER anonymous\r\n"
    read prompt
    send: "PASS guest\r\n"
    read verdict
    match prompt startswith "331" and verdict startswith "230"
    capture product = extract(greeting, `^220 \((\w+)`)
  }
  report product
"""
EXPIRY = """
  policy: true
  tls certificate {
    capture days = cert_days_left
    capture subject = cert_subject
    capture hosts = cert_names
    match days < 30
  }
  report days, subject, hosts
"""
FORM = """
  http page {
    GET "/admin/login/"
    capture token = extract(body, `name="csrfmiddlewaretoken" value="(\\w+)"`)
  }
"""
SUBMIT = """{
  POST "/admin/login/"
  form: { "csrfmiddlewaretoken": token, "username": "admin", "password": password, "next": "/admin/" }
  match status == 302 and header("Location") == "/admin/"
  match any(header_all("Set-Cookie")) contains "sessionid="
}"""
EACH_PASSWORD = 'for password in ["admin", "letmein", "p&ss w=rd"]'
FRESH_TOKENS = f"steps login {EACH_PASSWORD} {{ {FORM} http submit {SUBMIT} }} report password"
ONE_TOKEN = f"{FORM} http submit {EACH_PASSWORD} {SUBMIT} report password"


def policyql(*words):
    done = subprocess.run(
        [*POLICYQL, *map(str, words)], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def with_try(path, target):
    findings = json.loads(policyql("try", path, target, "--format", "json"))["findings"]
    return [(each["name"], each["severity"], evidence_of(each["reported"])) for each in findings]


def evidence_of(reported):
    lists = {name: value if isinstance(value, list) else [value] for name, value in reported.items()}
    return {f"{name}={item}" for name, items in lists.items() for item in items}


def with_nuclei(path, target):
    """Gives nuclei the folder of templates, as a user does."""
    folder = path.with_name("templates")
    policyql("compile", path, "--target", "nuclei", "-o", folder)
    files = {template.name: template.read_text() for template in folder.rglob("*.yaml")}
    lines, log = run_offline(engine("nuclei"), files, [target], ["-t", ",".join(files)])
    assert f"Templates loaded for current scan: {len(files)}" in log
    return [(each.name, each.severity, set(each.evidence)) for each in BatchResult(lines).printed]


@pytest.fixture(params=[with_try, with_nuclei], ids=["try", "nuclei"])
def scan(request, tmp_path):
    """Gives the name, severity and evidence of each finding, by name."""

    def run(items, target):
        path = tmp_path / "policy.pql"
        path.write_text(f'rule policy {{ name: "A policy" severity: low {items} }}')
        return sorted(request.param(path, target), key=lambda finding: finding[0] or "")

    return run


def test_a_header_policy_names_each_breach(scan, tmp_path):
    banner = subprocess.run(
        [system_program("nginx"), "-v"], capture_output=True, text=True, check=True
    ).stderr
    cookies = 'add_header Set-Cookie "id=1; HttpOnly"; add_header Set-Cookie "theme=dark";'
    with nginx(tmp_path, f"{cookies} return 200 hello;") as url:
        assert scan(HEADER_POLICY, url) == [
            ("no-csp", "medium", set()),
            ("no-nosniff", "low", set()),
            ("script-readable-cookie", "high", set()),
            ("version-shown", "info", {"release=" + re.search(r"/([0-9.]+)", banner)[1]}),
        ]


def test_a_header_policy_leaves_out_what_has_been_put_right(scan, tmp_path):
    nearly = 'server_tokens off; add_header Set-Cookie "id=1; HttpOnly"; return 200 hello;'
    nearly += "add_header Content-Security-Policy \"default-src 'self'\";"
    with nginx(tmp_path, nearly) as url:
        assert scan(HEADER_POLICY, url) == [("no-nosniff", "low", set())]
    with nginx(tmp_path, f"{nearly} add_header X-Content-Type-Options nosniff;") as url:
        assert scan(HEADER_POLICY, url) == []


@pytest.mark.parametrize(
    ("password", "findings"), [("guest", [(None, "low", {"product=vsFTPd"})]), ("another", [])]
)
def test_a_dialogue_gets_past_an_ftp_greeting_within_a_second(scan, tmp_path, password, findings):
    with vsftpd(tmp_path, password) as port, relay(port) as timed:
        assert scan(GUEST_LOGIN, f"{HOST}:{timed.port}") == findings
    [seconds] = timed.durations
    assert seconds < 1


def certificate_directives(folder, days):
    """openssl counts from this second, so one more day leaves `days` whole ones."""
    key, certificate = folder / f"{days}.key", folder / f"{days}.pem"
    options = f"req -x509 -newkey rsa:2048 -nodes -days {days + 1} -subj /O=Acme/CN=shop.test"
    names = "subjectAltName=DNS:shop.test,DNS:www.shop.test"
    system_output("openssl", *options.split(), "-addext", names, "-keyout", key, "-out", certificate)
    return f'ssl_certificate "{certificate}"; ssl_certificate_key "{key}"; return 200;'


def test_ten_days_left_are_told_from_ninety(scan, tmp_path):
    soon, later = certificate_directives(tmp_path, 10), certificate_directives(tmp_path, 90)
    evidence = {"days=10", "subject=CN=shop.test, O=Acme", "hosts=shop.test", "hosts=www.shop.test"}
    with nginx(tmp_path, soon, "https") as url:
        assert scan(EXPIRY, url) == [(None, "low", evidence)]
    with nginx(tmp_path, later, "https") as url:
        assert scan(EXPIRY, url) == []
        assert "days=90" in scan(EXPIRY.replace("< 30", "< 100"), url)[0][2]


@pytest.fixture(scope="module")
def admin_site(tmp_path_factory):
    with django_admin(tmp_path_factory.mktemp("django"), "admin", "p&ss w=rd") as url:
        yield url


def test_a_login_with_a_one_time_token_is_found_on_its_last_row(scan, admin_site):
    assert scan(FRESH_TOKENS, admin_site) == [(None, "low", {"password=p&ss w=rd"})]


def test_that_login_is_missed_with_one_token_for_all_rows(scan, admin_site):
    assert scan(ONE_TOKEN, admin_site) == []
