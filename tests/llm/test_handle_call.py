import builtins
import io
import socket
import subprocess
import sys
import time

import pytest

import policyql
from policyql.llm import handle_call, review, services
from tests.llm.scripted import GOOD, MISTYPED, SLOPPY, UNTESTED
from tests.support import ROOT

ECHOED = r"""rule echoed {
  name: "Search echoes its input"
  severity: high
  let nonce = random_string(12)
  http search { GET "/search?q=\(nonce)" match body contains nonce }
  test "echoes" fires { otherwise { body: nonce } }
  test "empty" silent {}
}
"""
MISSING_HEADER = """rule no-frame-header {
  name: "Pages can be framed"
  severity: info
  http home { GET "/" match not has_header("X-Frame-Options") }
  test "missing" fires { otherwise {} }
  test "present" silent { otherwise { header "X-Frame-Options": "DENY" } }
}
"""


def rejection(text, *arguments, **options):
    reply = handle_call(text, *arguments, **options)
    assert not reply.ok
    assert reply.text.startswith("Rejected")
    assert len(reply.text) < 3000
    return reply.text


def with_items(items):
    return GOOD.replace("  http config", f"{items}\n  http config")


def test_accepts_a_sound_rule():
    ok, text = handle_call(GOOD)
    assert ok
    assert text.startswith("Accepted: `git-config` passes 2 tests and is silent on")


def test_an_error_comes_with_its_line_and_remedy():
    [error] = policyql.check(MISTYPED)
    text = rejection(MISTYPED)
    assert f"line 7: error[{error.code}]: {error.message}" in text
    assert '| match status == "200"' in text
    assert error.help in text


def test_needs_a_test_of_each_kind():
    assert "fires { ... }" in rejection(UNTESTED)
    only_fires = GOOD[: GOOD.index('  test "page')] + "}\n"
    assert "silent { ... }" in rejection(only_fires)
    assert "fires { ... }" not in rejection(only_fires)


def test_a_failed_test_shows_the_request_and_the_false_clause():
    text = rejection(GOOD.replace('{ body: "[core]', '{ body: "[kore]'))
    assert 'test "published" failed' in text
    assert "/.git/config" in text
    assert "false" in text


def test_lints_and_decoys_reject_a_rule_that_passes_its_own_tests():
    assert "warning[status-only]" in rejection(SLOPPY)
    assert "warning[reflected-evidence]" in rejection(ECHOED)
    assert rejection(ECHOED).count("decoy `") == 1


def test_only_the_operator_can_waive():
    from policyql.diagnostics.catalog import silenceable

    waived = MISSING_HEADER.replace(
        "severity: info", f"severity: info allow: {silenceable()}".replace("'", '"')
    )
    assert policyql.check(waived) == []
    assert "only the operator" in rejection(waived)
    assert "only the operator" in rejection(waived, allow=silenceable())
    assert "decoy `" in rejection(MISSING_HEADER, allow=["absence-only"])
    assert handle_call(MISSING_HEADER, allow=silenceable()).ok
    assert not services.check(waived).ok


def test_a_required_input_does_not_hide_a_rule_from_the_decoys():
    text = SLOPPY.replace("  http page", "  input key\n  http page").replace(
        'GET "/admin"\n', 'GET "/admin?\\(key)"\n'
    )
    assert "decoy `" in rejection(text.replace("fires {", 'fires { input key = "k"'), allow=["status-only"])


def test_the_operators_mistakes_raise():
    with pytest.raises(ValueError, match="did you mean `status-only`"):
        handle_call(GOOD, allow=["status-onyl"])
    with pytest.raises(ValueError, match="not a lint or a decoy"):
        handle_call(GOOD, allow=["type-mismatch"])
    with pytest.raises(ValueError, match="unknown target"):
        handle_call(GOOD, "nmap")


def test_a_target_adds_what_it_cannot_do():
    text = (ROOT / "benchmarks/authoring/tasks/20-version-range.pql").read_text()
    assert handle_call(text, "nuclei").ok
    assert "xray" in rejection(text, ["nuclei", "xray"])


def test_a_scanners_habit_is_told_but_does_not_reject():
    reply = handle_call(
        GOOD.replace('GET "/.git/config"\n', 'GET "/.git/config" redirects: same_host\n'), "xray"
    )
    assert reply.ok
    assert "warning[" in reply.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no rule"),
        ("# nothing", "no rule"),
        (GOOD + GOOD.replace("git-config", "other"), "one rule at a time"),
        (GOOD + "rule broken {", "error["),
        (f"```pql\n{GOOD}```", "fence"),
        (policyql.compile(GOOD), "YAML"),
        ("\ud800", "surrogate"),
        ("\x00\x1b[2J", "error["),
        (GOOD + "#" * 70_000, "longer than"),
        (with_items("let a = " + "(" * 20_000 + "1" + ")" * 20_000), "too-deep"),
        (with_items("\n".join(f"let a{n} = b{n}" for n in range(40))), "and 35 more"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_other_text_is_rejected_briefly(text, words):
    assert words in rejection(text)
    assert rejection(text).replace("\n", "").isprintable()


def test_reads_no_file_and_opens_no_connection(tmp_path, monkeypatch):
    (tmp_path / "secret.txt").write_text("[core] repositoryformatversion")
    reading = GOOD.replace('"[core]\\n\\trepositoryformatversion = 0\\n"', 'file("secret.txt")')
    # The first call imports modules and loads the parser's tables.
    handle_call(ECHOED + "\n")
    for owner, name in [(builtins, "open"), (io, "open"), (socket, "socket"), (socket, "getaddrinfo")]:
        monkeypatch.setattr(owner, name, lambda *arguments, **options: pytest.fail(f"used {arguments}"))
    assert "`file()` cannot be used" in rejection(reading)
    assert handle_call(GOOD + "\n\n").ok


def doubling(seed, times):
    return f"let a0 = {seed}\n" + "".join(f"let a{n + 1} = a{n} + a{n}\n" for n in range(times))


HEAVY_PATTERN = "`[ab]*a[ab]{900}c`"
COSTLY = {
    "doubled value": with_items(doubling("random_string(8)", 60)),
    "doubled constant": with_items(doubling('"ab"', 60)),
    "hashed often": with_items(
        doubling("random_string(8)", 20) + "".join(f"let h{n} = md5(a20)\n" for n in range(999))
    ),
    "constant hashed often": with_items(
        doubling('"ab"', 21) + "".join(f"let h{n} = md5(a21)\n" for n in range(2000))
    ),
    "pattern on a value": with_items(
        doubling('random_string(4096, "ab")', 7) + f"let m = a7 matches {HEAVY_PATTERN}"
    ),
    "pattern on a constant": with_items(
        doubling('hex(sha256("a"))', 15) + "let m = a15 matches `[36]*3.{900}x`"
    ),
    "many suggestions": with_items("".join(f"let a{n} = b{n}\n" for n in range(3000))),
    "large patterns": with_items(
        "".join(f"let a{n} = target_host matches `\\pL{{300}}{n}`\n" for n in range(999))
    ),
    "long loop": GOOD.replace("http config", f"http config for n in [{'1,' * 9000}]"),
    "loop times tests": GOOD.replace("http config", f"http config for n in [{'1,' * 5000}]").replace(
        '  test "published"', "".join(f'test "{n}" silent {{}}\n' for n in range(2000)) + 'test "published"'
    ),
    "loop times replies": GOOD.replace("http config", f"http config for n in [{'1,' * 9000}]").replace(
        "silent {", "silent {" + 'on PUT "/" {}\n' * 3000
    ),
}


@pytest.mark.parametrize("name", COSTLY)
def test_work_is_bounded(name):
    started = time.process_time()
    text = rejection(COSTLY[name])
    assert any(words in text for words in ("too much work", "too-large", "3,000 problems"))
    assert time.process_time() - started < 10


def test_a_long_but_ordinary_rule_is_within_the_bound():
    paths = ", ".join(f'"/site{n}/.git/config"' for n in range(100))
    looping = GOOD.replace("http config {", f'http config for p in [{paths}, "/.git/config"] {{')
    assert handle_call(looping.replace('GET "/.git/config"\n', "GET p\n"), ["nuclei", "xray"]).ok


def test_unchanged_text_is_not_judged_again(monkeypatch):
    first = handle_call(GOOD, "nuclei")
    monkeypatch.setattr(review, "analyse", lambda *arguments, **options: pytest.fail("judged again"))
    assert handle_call(GOOD, "nuclei") == first


def test_works_without_the_sdks():
    code = """
import sys
sys.modules.update(dict.fromkeys(["openai", "mcp", "pydantic", "llguidance", "metagpt"]))
from policyql.llm import custom_tool, handle_call, guide
from tests.support import run_cli
assert handle_call(guide.ONE_REQUEST).ok and custom_tool()["type"] == "custom"
assert run_cli("tool").exit_code == 0
for words, extra in [(["author", "x"], "policyql[llm]"), (["mcp"], "policyql[mcp]")]:
    result = run_cli(*words)
    assert result.exit_code == 2 and extra in result.stderr, result.stderr
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
