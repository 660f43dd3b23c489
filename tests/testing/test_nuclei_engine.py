import pytest

from policyql.backends.nuclei import versions
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.engine import Case, NucleiError, run_on_nuclei
from policyql.engines.nuclei.process import version_of
from policyql.pipeline import analyse
from tests.engines.programs import engine, put_on_path

CALLS_BACK = r"""
  http fetch { GET "/fetch?url=\(callback_url)" match called_back() }
  test "calls" fires { on GET "/fetch" when request_query contains callback_host { callback: true } }
  test "does not call" silent { otherwise {} }
"""


def cases(*bodies):
    analyses = [analyse(f'rule same {{ name: "A" severity: info {body} }}') for body in bodies]
    assert all(analysis.rules for analysis in analyses), [analysis.diagnostics for analysis in analyses]
    read_file = {"icon": b"\x00\xff"}.__getitem__
    return [Case(rule, test, read_file) for each in analyses for rule in each.rules for test in rule.tests]


def verdicts(*bodies):
    return [(verdict.status, verdict.reason) for verdict in run_on_nuclei(cases(*bodies))]


@pytest.fixture
def only_nuclei(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path, "nuclei")


def test_everything_that_a_test_can_say_is_served(only_nuclei):
    found = verdicts(
        r"""input user = "guest" let nonce = random_string(8) let n = random_int(1, 9999)
        http a { POST "/\(user)" body: "\(nonce)\(n)" match body == md5(nonce) + string(n) }
        test "default" fires {
          on POST "/guest" when request_body startswith nonce { body: md5(nonce) + string(n) }
        }
        test "given" fires {
          base: "/app" input user = "ann" on POST "/app/ann" { body: md5(nonce) + string(n) }
        }
        test "echo" silent { otherwise { body: request_body } }""",
        r"""http a { GET "/" capture icon = body capture size = length(body) capture fine = status == 200 }
        report icon, size, fine
        test "values" fires {
          otherwise { body: file("icon") } expect icon == "\x00\xff" and size == 2 and fine
        }
        test "drop" silent { otherwise { drop: true } }""",
        """http a { GET "/" match elapsed >= 1s } test "slow" fires { otherwise { delay: 1s } }""",
        """tcp a { tls: true send: "a" match body == "b" }
        test "tls" fires { on tcp when request_body == "a" { body: "b" } }""",
    )
    assert found == [("passed", "")] * 7


def test_a_body_is_encoded_as_the_reply_s_headers_say(only_nuclei):
    gzip, chunked = 'header "Content-Encoding": "gzip"', 'header "Transfer-Encoding": "chunked"'
    short, long = 'header "Content-Length": "3"', 'header "Content-Length": "999"'
    pasted = [
        gzip,
        chunked,
        short,
        long,
        'header "Content-Encoding": "deflate"',
        f"{gzip} {chunked}",
        f"{gzip} {short}",
        f"{gzip} {long}",
    ]
    tests = (
        f'test "t{n}" fires {{ otherwise {{ {headers} body: "whole" }} }}' for n, headers in enumerate(pasted)
    )
    assert verdicts(f'http a {{ GET "/" match body == "whole" }} {" ".join(tests)}') == [
        ("passed", "")
    ] * len(pasted)


def test_each_failure_says_what_nuclei_did(only_nuclei):
    found = verdicts(
        """http a { GET "/" match status == 200 capture text = body } report text
        test "a" fires { otherwise { status: 404 } }
        test "b" silent { otherwise { body: "x" } }
        test "c" fires { otherwise { body: "x" } expect text == "y" }""",
        """http a { GET "/a?x=" match status == 200 } test "d" fires { on GET "/a?x=" {} }""",
        """http a { GET "/" match int(body) * 1000 > 1 } test "e" silent {}""",
    )
    assert found == [
        ("failed", "nuclei reported nothing"),
        ("failed", "nuclei reported a finding"),
        ("failed", "an `expect` is false: nuclei reported `text=x`"),
        ("failed", "nuclei reported nothing, unlike the built-in engine"),
        ("failed", "the rule does not compile: this number may pass 2^53, beyond which nuclei rounds"),
    ]


def test_nuclei_is_never_led_to_another_server(only_nuclei):
    with Loopback() as loopback:
        elsewhere = loopback.open()
        away = f'status: 302 header "Location": "{elsewhere.url()}/b"'
        found = verdicts(
            f'http a {{ GET "/a" redirects: true match status == 200 }}'
            f' test "a" silent {{ on GET "/a" {{ {away} }} }}',
            # nuclei drops the `=`, so only the real scan meets this redirect.
            f'http a {{ GET "/a?x=" redirects: true match status == 200 }}'
            f' test "b" silent {{ on GET "/a?x" {{ {away} }} }}',
            f'http a {{ GET "/a" match status == 302 }} test "c" fires {{ otherwise {{ {away} }} }}',
            f'http a {{ GET "/a" redirects: same_host match status == 302 }}'
            f' test "d" fires {{ otherwise {{ {away} }} }}',
            r"""http a { GET "/a" redirects: true match status == 200 }
            test "e" fires { on GET "/b" {} otherwise { status: 302 header "Location": "\(target_url)/b" } }
            """,
        )
    assert [status for status, _ in found] == ["not_run", "not_run", "passed", "passed", "passed"]
    assert elsewhere.received == []


def test_callbacks_use_a_local_server(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path, "nuclei", "interactsh-server")
    assert verdicts(CALLS_BACK) == [("passed", "")] * 2


def test_callbacks_are_not_run_without_one(only_nuclei):
    found = verdicts(CALLS_BACK)
    assert [status for status, _ in found] == ["not_run"] * 2
    assert "`interactsh-server` on PATH" in found[0][1]


def test_no_nuclei(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NucleiError, match="no `nuclei` on PATH"):
        run_on_nuclei([])


@pytest.mark.parametrize("version", ["2.9.15", "3.1.0", "3.9.9", "3.12.0", "4.10.0"])
def test_a_version_outside_the_range_is_named(version, monkeypatch, tmp_path):
    program = tmp_path / "nuclei"
    program.write_text(f"#!/bin/sh\necho '[INF] Nuclei Engine Version: v{version}' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NucleiError, match=rf"v{version} is not supported.* v3\.10\.0 to v3\.11\.x"):
        run_on_nuclei([])


def test_the_real_binary_tells_its_version():
    assert version_of(engine("nuclei")) in versions.tested_versions()


POLICY = """
  policy: true
  http home {
    GET "/"
    match status == 200
    capture site = header("X-Site")
    finding no-csp { severity: high match not has_header("Content-Security-Policy") }
    finding release { capture release = extract(body, `v([0-9.]+)`) report bare(release) }
    finding "Some users" { severity: low capture users = extract_all(body, `@([a-z]+)`) report users }
  }
  report site
"""
PAGE = 'otherwise { header "X-Site": "a=b" body: "v1.2 @zoe @al @zoe" }'


def test_findings_are_named_and_each_has_its_own_evidence(only_nuclei):
    assert verdicts(
        f"""{POLICY}
        test "all" fires {{
          {PAGE} findings: ["release", "no-csp", "Some users"]
          expect release == "1.2" and site == "a=b" expect users == ["zoe", "al", "zoe"]
        }}
        test "count" fires {{ {PAGE} findings: 3 }}
        test "none" silent {{ otherwise {{ status: 404 }} }}
        test "too many" fires {{ {PAGE} findings: ["release"] }}"""
    ) == [
        *[("passed", "")] * 3,
        ("failed", "nuclei reported `Some users` (low), `no-csp` (high), `release` (info)"),
    ]


def test_each_row_is_a_finding(only_nuclei):
    found = verdicts(
        """http a for each path in ["/a", "/b", "/c"] { GET path match status == 200 } report path
        test "two" fires { on GET "/a" {} on GET "/c" {} findings: 2 expect path == "/a" expect path == "/c" }
        test "one" fires { on GET "/a" {} on GET "/c" {} findings: 1 }
        test "other" fires { on GET "/a" {} expect path == "/b" }"""
    )
    assert found == [
        ("passed", ""),
        ("failed", "nuclei reported 2 findings"),
        ("failed", "an `expect` is false: nuclei reported `path=/a`"),
    ]


def test_dialogues_and_handshakes_are_served(only_nuclei):
    found = verdicts(
        """tcp a { port: 1 read hello send: md5(hello) read first read second match second == "in" }
        report first
        test "in" fires {
          on tcp when request_turn == 1 { body: "nonce" }
          on tcp when request_body == md5("nonce") { body: "wait" }
          on tcp { body: "in" }
          expect first == "wait"
        }
        test "mute" silent { on tcp when request_turn > 1 { body: "in" } }
        test "dropped" silent { on tcp when request_turn == 2 { drop: true } on tcp { body: "in" } }""",
        """tls old { max_version: "1.1" capture agreed = tls_version }
        tls any_version { capture suite = cipher capture days = cert_days_left capture hosts = cert_names }
        http page { GET "/" match status == 200 }
        condition: (old or any_version) and page
        report agreed, suite, days, hosts
        test "old" fires { on tls {} on tls { tls_version: "1.0" } otherwise {} expect agreed == "1.0" }
        test "new" fires {
          on tls { cipher: "TLS_AES_256_GCM_SHA384" cert_days_left: -2 cert_names: ["b.test", "a.test"] }
          otherwise {}
          expect suite contains "256_GCM" and days == -2 and hosts == ["b.test", "a.test"]
        }
        test "no tls" silent { otherwise {} }""",
    )
    assert found == [("passed", "")] * 6


def test_a_handshake_that_no_real_server_can_give_is_skipped(only_nuclei):
    chosen = f'cert_sha256: "{"ab" * 32}"'
    found = verdicts(
        f"""tls a {{ match cert_sha256 startswith "abababab" or cert_sha256 startswith "00000000" }}
        test "chosen" fires {{ on tls {{ {chosen} }} }}
        test "default" fires {{ on tls {{}} }}""",
        f"""tls a {{ match cipher contains "NULL" or cert_days_left < 0 or cert_subject == "Acme" }}
        test "cipher" fires {{ on tls {{ tls_version: "1.2" cipher: "TLS_RSA_WITH_NULL_SHA" }} }}
        test "name" fires {{ on tls {{ cert_subject: "Acme" }} }}
        test "days" fires {{ on tls {{ cert_days_left: -99999 }} }}
        test "fingerprint not read" fires {{ on tls {{ cert_days_left: -1 {chosen} }} }}""",
    )
    assert [status for status, _ in found] == [*["not_run"] * 5, "passed"]
    causes = ["`cert_sha256`", "`cert_sha256`", "`cipher`", "`Acme`", "-99999 days", ""]
    assert all(cause in reason for cause, (_, reason) in zip(causes, found, strict=True))


def test_what_the_target_sends_back_is_served(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path, "nuclei", "interactsh-server")
    assert (
        verdicts(
            """http a { GET "/?u=\\(callback_url)" match callback_request endswith "root:x" }
        test "leaks" fires { otherwise { callback_body: "root:x" } }
        test "only calls" silent { otherwise { callback: true } }"""
        )
        == [("passed", "")] * 2
    )
