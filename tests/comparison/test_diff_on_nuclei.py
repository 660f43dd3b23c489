"""`policyql diff --engine nuclei`, where a template runs as it is written."""

import pytest

from policyql.comparison.notes import Topic, notes_on
from policyql.comparison.requests import Wire
from policyql.evaluator import TcpMessage
from policyql.pipeline import analyse
from tests.comparison.samples import RULE, diff, outcomes, passes
from tests.engines.programs import put_on_path
from tests.support import run_cli


def template(name, block, more=""):
    return f"id: {name}\ninfo: {{name: Acme, author: policyql, severity: high}}\n{more}http:\n{block}"


PLAIN = """\
  - path: ["{{BaseURL}}/about?mark={{randstr}}"]
    matchers: [{type: word, name: brand, words: ["Acme Console"]}]
    extractors: [{type: regex, group: 1, regex: ['build (\\d+)']}]
"""
TWO_BLOCKS = """\
  - {path: ["{{BaseURL}}/a"], matchers: [{type: word, words: [Alpha]}]}
  - {path: ["{{BaseURL}}/b"], matchers: [{type: status, status: [418]}], headers: {X-Mode: "{{randstr}}"}}
"""
BOTH_ANSWERS = """\
  - path: ["{{BaseURL}}/a", "{{BaseURL}}/b"]
    matchers: [{type: dsl, dsl: ["status_code_1 == 418 && status_code_2 == 420"]}]
"""
CALLING = """\
  - path: ["{{BaseURL}}/fetch?url={{interactsh-url}}"]
    matchers: [{type: word, part: interactsh_protocol, words: [dns]}]
"""
UNIMPORTABLE = """\
  - path: ["{{BaseURL}}/about"]
    matchers: [{type: dsl, dsl: ['contains(body, "Acme") && len(zlib(body)) > 0']}]
"""
ABOUT = 'rule {} {{ name: "Acme" severity: high http a {{ GET "/about" match body contains "{}" }} }}'


def imported(text):
    return run_cli("import", "-", input=text).stdout


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """All the pairs go through one run of the command, since nuclei is slow to start."""
    faithful = {"plain": PLAIN, "calling": CALLING, "two-blocks": TWO_BLOCKS, "both": BOTH_ANSWERS}
    pairs = {
        name: (template(name, block), imported(template(name, block))) for name, block in faithful.items()
    }
    for name, block, right, wrong in [
        ("word", PLAIN, "Acme Console", "Acme Portal"),
        ("name", PLAIN, "brand", "maker"),
        ("value", PLAIN, r"(\d+)", r"(\d)"),
        ("noted-but-damaged", BOTH_ANSWERS, "418", "419"),
    ]:
        rule = imported(template(name, block))
        assert right in rule
        pairs[name] = (template(name, block), rule.replace(right, wrong))
    leaving = (
        '  - {path: ["{{BaseURL}}/about", "http://127.0.0.1:1/"], matchers: [{type: word, words: [Acme]}]}'
    )
    pairs["leaving"] = (template("leaving", leaving), ABOUT.format("leaving", "Acme"))
    pairs["by-hand"] = (template("by-hand", UNIMPORTABLE), ABOUT.format("by-hand", "Acme"))
    pairs["by-hand-wrong"] = (template("by-hand-wrong", UNIMPORTABLE), ABOUT.format("by-hand-wrong", "Acm"))
    old = {f"{name}.yaml": pair[0] for name, pair in pairs.items()} | {"acme.pql": RULE}
    new = {f"{name}.pql": pair[1] for name, pair in pairs.items()} | {
        "acme.pql": RULE.replace("debug", "off")
    }
    folder = tmp_path_factory.mktemp("diff")
    with pytest.MonkeyPatch.context() as monkeypatch:
        put_on_path(monkeypatch, folder / "bin", "nuclei", "interactsh-server")
        monkeypatch.setattr("policyql.cli.comparing._PAIRS_PER_BATCH", 6)
        status, found = diff(folder, old, new, "--engine", "nuclei", "--jobs", "2")
    assert status == 1
    return {result["rule"]: result | {"text": new[f"{result['rule']}.pql"]} for result in found}


def test_a_faithful_import_is_the_same(results):
    names = ("plain", "calling", "two-blocks")
    assert outcomes([results[name] for name in names]) == dict.fromkeys(names, "same")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[("word", "verdict"), ("name", "matcher-name"), ("value", "values"), ("acme", "request")],
        *[("noted-but-damaged", "verdict"), ("by-hand-wrong", "verdict")],
    ],
)
def test_a_difference_comes_with_a_test(results, name, kind):
    result = results[name]
    assert result["outcome"] == "different"
    assert "announced" not in result
    assert kind in [each["kind"] for each in result["differences"] if "announced_by" not in each]
    assert passes(result["text"], result["test"]) == (result["fails_on"] == "old")


def test_what_a_note_announced_is_shown_as_announced(results):
    result = results["both"]
    assert result["announced"]
    assert all(each["announced_by"] for each in result["differences"])


def test_a_template_that_could_leave_the_server_is_not_run(results):
    assert results["leaving"]["outcome"] == "unknown"
    assert "could reach past the test's server" in results["leaving"]["reason"]


def test_a_template_that_cannot_be_steered_is_never_called_the_same(results):
    assert results["by-hand"]["outcome"] == "unknown"
    assert "only one side could be steered" in results["by-hand"]["reason"]


def test_without_nuclei_the_usage_is_wrong(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "a.pql").write_text(RULE)
    result = run_cli("diff", tmp_path / "a.pql", tmp_path / "a.pql", "--engine", "nuclei")
    assert result.exit_code == 2
    assert "there is no `nuclei` on PATH" in result.stderr


def test_a_further_read_is_no_request():
    turns = [TcpMessage(data, 21, False, turn=turn) for turn, data in enumerate([b"", b"HI", b""], 1)]
    assert Wire(None).sent(turns) == turns[:2]


FIRST_RESPONSE = """\
  - path: ["{{BaseURL}}/login", "{{BaseURL}}/home"]
    redirects: true
    matchers:
      - {type: dsl, dsl: ['status_code_1 == 302 && location_1 == "/next" && contains(body_2, "Acme")']}
"""
EMPTIED = """\
  - raw:
      - "GET /user HTTP/1.1\\nHost: {{Hostname}}\\n\\n"
      - "GET /form HTTP/1.1\\nHost: {{Hostname}}\\n\\n"
      - "POST /login HTTP/1.1\\nHost: {{Hostname}}\\n\\nuser={{alias}}"
    matchers: [{type: dsl, dsl: ['body_2 == "alias=" && contains(body_3, "Acme")']}]
    extractors: [{type: regex, name: alias, internal: true, group: 1, regex: ['alias=([a-z]*)']}]
"""


def unsafe(length, body):
    return f"""\
  - raw: ["POST /a HTTP/1.1\\nHost: {{{{Hostname}}}}\\nContent-Length: {length}\\n\\n{body}\\n\\n"]
    unsafe: true
    matchers: [{{type: word, words: [Acme]}}]
"""


def test_notes_on_redirects_and_kept_values_announce_requests(tmp_path, monkeypatch):
    old = {"first": template("first", FIRST_RESPONSE), "emptied": template("emptied", EMPTIED)}
    old |= {"padded": template("padded", unsafe(2, "ab")), "blank": template("blank", unsafe(0, ""))}
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei", "interactsh-server")
    _, found = diff(
        tmp_path,
        {f"{name}.yaml": text for name, text in old.items()},
        {f"{name}.pql": imported(text) for name, text in old.items()},
        *("--engine", "nuclei", "--jobs", "1"),
    )
    notes = {
        (result["rule"], each["kind"]): " ".join(each["announced_by"])
        for result in found
        for each in result["differences"]
    }
    assert "follows no redirect" in notes["first", "request skipped"]
    assert "keeps its value" in notes["emptied", "request"]
    assert "line breaks after the body" in notes["padded", "request"]
    assert "line breaks after the body" in notes["blank", "request"]


def test_a_note_on_what_no_server_shows_announces_nothing():
    block = """\
  - path: ["{{BaseURL}}{{file}}"]
    payloads: {file: [/a, /b]}
    extractors: [{type: json, json: [.release]}]
"""
    notes = analyse(template("corners", block), "corners.yaml").diagnostics
    assert sorted(note.help.split()[1] for note in notes) == ["finding", "verdict"]
    assert notes_on(Topic.VERDICT, notes) == notes_on(Topic.FINDING, notes) == ()
