"""What a model's text may do with the new constructs, and what only the operator can grant."""

import json
from pathlib import Path

import pytest

from policyql.llm import custom_tool, handle_call, services
from policyql.llm.examples import FINDINGS, REUSE
from policyql.llm.extraction import find_rule, rule_in_arguments, rule_in_input
from policyql.llm.grants import granted
from policyql.llm.tools import RuleCompiler
from tests.llm.scripted import GOOD, custom_call, scripted
from tests.support import run_cli

POLICY = """rule no-csp {
  name: "Pages have no content security policy"
  severity: low
  policy: true

  http home {
    GET "/"
    match status == 200 and not has_header("Content-Security-Policy")
  }

  test "none" fires { otherwise {} }
  test "set" silent { otherwise { header "Content-Security-Policy": "default-src 'self'" } }
}
"""
LIBRARY = """use "parts/inner.pql" as inner

# PRIVATE remark
let logins = [["admin", "PRIVATE"]]
let consoles = lines("consoles.txt")

define before(text: string, fixed: string) = version(text) < version(fixed)
define words(path: string) = lines(path)
define faulty(n: int) = inner.sized(n)
define be_policy() { policy: true }
define from_disk() { otherwise { body: file("secret.txt") } }
define wipe() { http wipe { DELETE "/all" cleanup: true } }
define console() {
  http console for path in consoles {
    GET path
    capture release = extract(body, `acme_console_build=([0-9.]+)`)
  }
}
"""
INNER = """define sized(n: int) = pack_int(1, n) # PRIVATE remark
define later() = lines("later.txt")
"""
USER = """use "lib/acme.pql" as acme

rule acme-console {
  name: "Acme's console is public"
  severity: info

  run acme.console()

  report release

  test "public" fires { on GET "/console" { body: "acme_console_build=1.2" } }
  test "hidden" silent { otherwise { status: 403 } }
}
"""
NAMED = ["lib/acme.pql"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = {
        "policyql.toml": "",
        "lib/acme.pql": LIBRARY,
        "lib/consoles.txt": "/console\n",
        "lib/parts/inner.pql": INNER,
        "lib/parts/later.txt": "a\n",
        "lib/other.pql": 'let word = "PRIVATE"\n',
        "secret.txt": "PRIVATE\n",
    }
    for name, text in files.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path / "project")


def author(*words, replies):
    with scripted(*map(custom_call, replies)) as server:
        return run_cli("author", *words, "--base-url", server.url, "--turns", 1), server.requests


def test_a_policy_needs_the_operators_word():
    ok, text = handle_call(POLICY)
    assert not ok
    assert "`policy: true`, which the operator has not allowed" in text
    assert not services.check(POLICY, "nuclei").yaml
    assert not RuleCompiler().compile(POLICY)["ok"]
    assert handle_call(POLICY, "nuclei", allow_policy=True).ok
    assert "decoy" in handle_call(POLICY.replace("policy: true", "policy: false"), allow_policy=True).text
    assert "has not allowed it" in custom_tool()["description"]
    assert "The operator allows it" in custom_tool(task="a page", allow_policy=True)["description"]
    with pytest.raises(ValueError, match="allow_policy"):
        handle_call(POLICY, allow=["policy"])


@pytest.mark.parametrize(
    ("definitions", "item"),
    [
        ("", "policy: 1 == 1"),
        ("let yes = true", "policy: yes"),
        ("define exempt() { policy: true }", "run exempt()"),
        ('use "lib/acme.pql" as acme', "run acme.be_policy()"),
    ],
)
def test_a_policy_is_seen_however_it_is_written(definitions, item):
    text = f"{definitions}\n{POLICY.replace('policy: true', item)}"
    assert "has not allowed" in handle_call(text, libraries=NAMED).text
    assert handle_call(text, libraries=NAMED, allow_policy=True).ok


@pytest.mark.parametrize("item", ["policy: true", 'allow: ["status-only"]'])
def test_no_inner_block_can_waive_anything(item):
    in_finding = FINDINGS.replace("severity: medium", item)
    in_group = REUSE.replace("run sign_in", f"{item} run sign_in")
    in_definition = f"define waive() {{ {item} }}\n" + GOOD.replace("medium", "medium run waive()")
    assert [text for text in (in_finding, in_group, in_definition) if services.check(text).ok] == []


def test_author_takes_a_flag_and_a_batch_key_for_policies():
    assert author("no CSP", replies=[POLICY])[0].exit_code == 1
    result, [request] = author("no CSP", "--allow-policy", replies=[POLICY])
    assert (result.exit_code, result.stdout) == (0, POLICY)
    assert "policy" in request["tools"][0]["format"]["definition"]
    keys = [{"allow_policy": True}, {}, {"allow_policy": False}, {"allow_policy": "yes"}]
    Path("tasks.jsonl").write_text("\n".join(json.dumps({"description": "no CSP"} | key) for key in keys))
    for flag, unmarked in ([], "gave_up"), (["--allow-policy"], "accepted"):
        result, _ = author("--batch", "tasks.jsonl", "--no-cache", *flag, replies=[POLICY] * 3)
        statuses = [json.loads(line)["status"] for line in result.stdout.splitlines()]
        assert statuses == ["accepted", unmarked, "gave_up"]
        assert 'tasks.jsonl:4: error: "allow_policy" is true or false' in result.stderr


def test_a_named_library_is_usable_and_reads_its_own_files():
    assert "There is none" in handle_call(USER).text
    for libraries in (NAMED, "lib/acme.pql", [Path("lib/acme.pql").absolute()], ["./lib/../lib/acme.pql"]):
        assert handle_call(USER, "nuclei", libraries=libraries).ok
    Path("lib/consoles.txt").write_text("/moved\n")
    assert not handle_call(USER, "nuclei", libraries=NAMED).ok


def test_the_prompt_has_a_librarys_signatures_and_nothing_else_of_it():
    description = custom_tool(task="a page", libraries=NAMED)["description"]
    for line in (
        'use "lib/acme.pql" as acme',
        "- acme.logins: list of rows (string, string)",
        "- acme.before(text: string, fixed: string), a function",
        "- acme.console(), for `run`; holds steps; captures release",
    ):
        assert f"\n{line}\n" in description
    assert "PRIVATE" not in description
    assert "inner" not in description
    assert run_cli("tool", "--format", "prompt", "--library", *NAMED).stdout.count("- acme.before(") == 1


@pytest.mark.parametrize("stem", ["in", "body", "2024 Tools", "tools"])
def test_any_library_gets_a_name_that_the_rule_can_use(stem):
    Path(f"{stem}.pql").write_text("let n = 1\n")
    description = custom_tool(libraries=[f"{stem}.pql"])["description"]
    [line] = [line for line in description.splitlines() if line.startswith('use "')]
    assert handle_call(f"{line}\n{GOOD}", libraries=[f"{stem}.pql"]).ok


@pytest.mark.parametrize("libraries", [[], NAMED])
@pytest.mark.parametrize(
    "form",
    [
        'use "@.pql" as other',
        'let part = "@"\nuse "\\(part).pql" as other',
        'let words = lines("@.txt")',
        'define words() = lines("@.txt")',
        'define reply() { otherwise { body: file("@.txt") } }',
    ],
)
def test_no_other_file_is_served_and_none_is_known_to_exist(form, libraries):
    names = ["absent", "secret", "lib/other", "lib/consoles", "lib/parts/inner", "../project/lib/other"]
    texts = [f"{form.replace('@', name)}\n{GOOD}" for name in names]
    [reply] = {handle_call(text, libraries=libraries) for text in texts}
    assert not reply.ok
    assert "PRIVATE" not in reply.text


def test_a_library_is_no_way_to_other_files():
    def answer(path):
        text = USER.replace("severity: info", f'severity: info tags: acme.words("{path}")')
        return handle_call(text, libraries=NAMED).text.replace(path, "")

    assert answer("secret.txt") == answer("absent.txt")
    assert "not part of a library" in answer("secret.txt")
    reply = handle_call(USER.replace("otherwise { status: 403 }", "run acme.from_disk()"), libraries=NAMED)
    assert not reply.ok
    assert "PRIVATE" not in reply.text


def test_a_fault_inside_a_library_shows_none_of_its_lines():
    text = USER.replace("severity: info", "severity: info description: acme.faulty(99)")
    checked = services.check(text, grants=granted(False, NAMED))
    assert not checked.ok
    assert "PRIVATE" not in repr(checked)
    assert "inner.pql" not in repr(checked)


def test_a_fault_in_the_texts_own_definition_shows_its_line():
    text = "define sized(n: int) = pack_int(1, n)\n" + GOOD.replace("medium", "medium description: sized(99)")
    text = text.replace("pack_int(1, n)", "pack_int(1, n + 0)")
    assert "written on line 1: define sized" in handle_call(text).text


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("absent.pql", None, "there is no such file"),
        ("secret.txt", None, "is not a `.pql` file"),
        ("bad.pql", "let a = nothing\n", "bad.pql:1:9: error"),
        ("bad.pql", "define (", "bad.pql:1:"),
        ("bad.pql", 'let a = lines("../outside.txt")\n', "outside the project"),
        ("a:b.pql", "let a = 1\n", "not a relative path"),
        ("rule.pql", "let a = 1\n", "the model's own text"),
        pytest.param(
            "big.pql", f'let a = "{"a" * 2**20}"\nlet b = upper(a + a + a + a)\n', "too large", id="large"
        ),
    ],
)
def test_a_bad_library_is_the_operators_error(name, content, words):
    if content:
        Path(name).write_text(content)
    with pytest.raises(ValueError, match=words):
        handle_call(GOOD, libraries=[name])
    result, requests = author("a page", "--library", name, replies=[])
    assert (result.exit_code, requests) == (2, [])
    assert run_cli("mcp", "--library", name).exit_code == 2


@pytest.mark.parametrize("folder", [".", "lib", "rules/new"])
def test_a_saved_rule_compiles_from_where_it_is(folder):
    result, _ = author("the console", "--library", *NAMED, "-o", folder, replies=[USER])
    assert result.exit_code == 0
    for command in (["test"], ["compile", "-t", "nuclei"]):
        assert run_cli(*command, f"{folder}/acme-console.pql").exit_code == 0


def test_a_folder_that_cannot_reach_the_library_is_refused_before_asking():
    result, requests = author("the console", "--library", *NAMED, "-o", "../elsewhere", replies=[])
    assert (result.exit_code, requests) == (2, [])
    assert "outside the project" in result.stderr
    assert not Path("../elsewhere").exists()


def test_a_rule_with_definitions_is_renamed_and_keeps_its_waivers():
    weak = "define common() { severity: low }\n" + POLICY.replace(
        "severity: low\n  policy: true", "run common()"
    )
    weak = weak.replace(
        'status == 200 and not has_header("Content-Security-Policy")', 'body contains "\\\\d+_acme_id"'
    )
    weak = weak.replace("otherwise {}", r"otherwise { body: `\d+_acme_id` }")
    weak = weak.replace("silent {", "silent { otherwise { status: 403 }")
    Path("tasks.jsonl").write_text('{"id": "chosen", "description": "a page"}')
    words = ["--batch", "tasks.jsonl", "--no-cache", "-o", "out", "--allow", "regex-in-literal"]
    assert author(*words, replies=[weak])[0].exit_code == 0
    saved = Path("out/chosen.pql").read_text()
    assert saved.startswith("define common()")
    assert "rule chosen {" in saved
    assert 'allow: ["regex-in-literal"]' in saved


WRITES = {
    "definition": ('define wipe() { http wipe { DELETE "/all" } }', "run wipe()"),
    "group": ("", 'steps s for n in [1, 2] { http wipe { DELETE "/\\(n)" } }'),
    "cleanup": ("", 'http wipe { DELETE "/all" cleanup: true }'),
    "library": ('use "lib/acme.pql" as acme', "run acme.wipe()"),
    "dialogue": ("", 'tcp wipe { port: 1 read hello send: "FLUSHALL\\r\\n" read done }'),
    "form": ("", 'http wipe { POST "/" form: { "q": "DROP TABLE users" } }'),
    "json": ("", 'http wipe { POST "/account" json: { "new_password": "x" } }'),
    "multipart": ("", 'http wipe { POST "/" multipart: { "f": { "filename": "a.txt", "body": "a" } } }'),
    "findings": ("", 'http wipe { DELETE "/" finding gone { match status == 204 } }'),
}


@pytest.mark.parametrize("way", WRITES)
def test_a_change_to_the_target_must_be_declared(way):
    definitions, step = WRITES[way]
    text = f"{definitions}\n" + GOOD.replace('  test "published"', f'  {step}\n  test "published"')
    found = services.check(text, grants=granted(False, NAMED)).diagnostics
    assert "undeclared-state-change" in [each.code for each in found]


@pytest.mark.parametrize(
    "text",
    [
        FINDINGS.replace(' and body contains "acme_console_setup"', "").replace(
            'body contains "acme_debug=on"', "true"
        ),
        REUSE.replace(' and body contains "acme_session_id"', ""),
    ],
    ids=["one weak finding", "a weak definition in a group"],
)
def test_weak_evidence_meets_the_decoys(text):
    assert "decoy `" in handle_call(text, allow=["status-only"]).text


def test_tests_are_required_wherever_the_rule_is_written():
    start = REUSE.index('  test "default"')
    unused = f"define never_run() {{\n{REUSE[start:]}{REUSE[:start]}}}\n"
    assert "Add a `test" in handle_call(unused).text
    assert "holds no rule" in handle_call("let a = 1\n").text


def test_a_rule_of_several_files_names_them():
    result = RuleCompiler("xray").compile(FINDINGS)
    assert "compiles to 2 files for xray" in result["text"]
    assert len(result["files"]) == 2
    assert "---\n".join(result["files"].values()) == result["yaml"]
    assert RuleCompiler("xray").compile(GOOD).keys() == {"ok", "text", "yaml"}


AFTER = GOOD + '\ndefine late() {\n  match true\n}\n\nlet a = "b"\n'


@pytest.mark.parametrize("text", [REUSE, USER, AFTER])
@pytest.mark.parametrize(
    "wrapper",
    [
        "@",
        "Here it is, let x = y be so.\n@Done.",
        "Use this:\n```pql\n@```\n  It works.",
        "<submit_rule>@</submit_rule>",
    ],
)
def test_definitions_stay_with_their_rule(text, wrapper):
    reply = wrapper.replace("@", text)
    assert find_rule(reply) == rule_in_input(reply) == text


@pytest.mark.parametrize("text", [REUSE, USER])
def test_definitions_are_found_in_broken_arguments(text):
    for arguments in ({"rule": text}, {"source": text}, json.dumps({"rule": text})[:-2]):
        assert rule_in_arguments(arguments) == text
