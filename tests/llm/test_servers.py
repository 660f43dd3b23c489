"""Real nginx and Redis judge a scripted model's drafts, through each protocol and each real SDK."""

import json
import re
import sys
from pathlib import Path

import pytest

from policyql.engines.loopback.programs import free_ports
from policyql.llm import budget, grammars, handle_call, handle_probe, probe_tool
from policyql.llm.grants import granted
from policyql.llm.protocols import PROTOCOLS
from policyql.llm.selection import choose_fragments
from tests.engines.programs import nginx, system_output
from tests.llm.engine import matcher, refused_at
from tests.llm.pairs import calling, draft, real_pairs, results_in, script_for
from tests.llm.scripted import GOOD, response, scripted
from tests.llm.test_examples import run_example, run_metagpt
from tests.llm.test_mcp import talk
from tests.support import ROOT, run_cli

PRODUCTS = ["nginx", "redis"]


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    with real_pairs(tmp_path_factory.mktemp("servers")) as started:
        yield started


def author(script, *options):
    with scripted(*script) as model:
        return run_cli("author", "--base-url", model.url, *options), model.requests


@pytest.mark.parametrize(
    ("protocol", "product"),
    [*((each, "nginx") for each in PROTOCOLS), ("responses", "redis"), ("vllm", "redis")],
)
def test_bad_drafts_come_back_and_the_right_one_is_saved(pairs, protocol, product):
    pair = pairs[product]
    result, requests = author(
        script_for(protocol, pair), "a door", *pair.flags, "--protocol", protocol, "--turns", 4
    )
    assert result.exit_code == 0, result.stderr
    pair.check(results_in(requests[-1]), result.stdout)
    assert "probe 1 of 12" in result.stderr
    # A time in milliseconds would keep the cache from ever answering.
    assert not re.search(r"after \d+ms", json.dumps(requests))
    assert "evidence: servers" in result.stderr
    assert pair.exposed.removesuffix("/ops").rpartition("/")[2] not in json.dumps(requests)
    if tools := requests[0].get("tools"):
        assert re.findall(r'"name": "(\w+)"', json.dumps(tools)) == ["submit_rule", "send_request"]
        assert requests[0]["tool_choice"] == "required"
    if protocol in ("vllm", "llamacpp"):
        assert " probe " in str(requests[0].get("grammar") or requests[0]["structured_outputs"])


@pytest.mark.parametrize(("name", "product"), [("openai_sdk", "nginx"), ("openai_agents", "redis")])
def test_the_examples(pairs, name, product):
    pair = pairs[product]
    words = [{"type": "output_text", "text": "Done.", "annotations": []}]
    last = response(
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": words}
    )
    with scripted(*script_for("responses", pair), last) as model:
        done = run_example(
            sys.executable, f"{name}_servers.py", pair.exposed, pair.secured,
            OPENAI_BASE_URL=model.url, OPENAI_API_KEY="none",
        )  # fmt: skip
    assert done.returncode == 0, done.stderr
    pair.check(results_in(model.requests[4]), done.stdout)


@pytest.mark.parametrize("product", PRODUCTS)
def test_mcp(pairs, product):
    pair = pairs[product]

    async def conversation(client, call):
        probed = (await client.call_tool("send_request", {"request": pair.probe})).structured_content
        *rejected, accepted = [await call("test", text) for text in pair.drafts]
        pair.check([each["text"] for each in (probed, *rejected)], accepted["rule"])
        assert accepted["evidence"] == "servers"
        assert "proved-on" in (await call("compile", accepted["rule"]))["yaml"]
        assert not (await call("compile", accepted["rule"].replace("A door", "Another door")))["ok"]
        assert (
            "No probes are left" in (await client.call_tool("send_request", {"request": ""})).content[0].text
        )

    talk(conversation, *pair.flags, "--probes", "1")


def test_metagpt(pairs):
    site = pairs["nginx"]
    code = f"""from policyql.llm.tools import RuleCompiler, check_rule, send_request
print(send_request({site.probe!r})["ok"], check_rule({site.product_only!r})["ok"])
print(RuleCompiler().compile({site.right!r})["evidence"])"""
    arguments = json.dumps([[pair[:2] for pair in pairs.values()], code])
    with scripted(*(reply for pair in pairs.values() for reply in script_for("text", pair))) as model:
        run_metagpt(ROOT / "tests/llm/metagpt_on_servers.py", model, arguments)
    result = json.loads(Path("result.json").read_text())
    prompts = [request["messages"][-1]["content"] for request in model.requests]
    for first, pair, rule in zip((1, 6), pairs.values(), result["rules"], strict=True):
        pair.check(prompts[first : first + 4], rule)
    assert result["names"] == ["check_rule", "RuleCompiler", "send_request"]
    assert re.findall(r"\w+", result["printed"]) == ["True", "False", "servers"]


@pytest.mark.parametrize("protocol", ["responses", "chat", "function", "xml"])
def test_parallel_calls_get_their_own_results_and_probes_have_a_cap(pairs, protocol):
    pair = pairs["nginx"]
    look, other = ("send_request", pair.probe), ("send_request", "GET /none HTTP/1.1")
    script = [calling(protocol, look, other, ("submit_rule", pair.wrong_marker))]
    script += [calling(protocol, look), calling(protocol, look)]
    options = ("--protocol", protocol, "--turns", 3, "--probes", 2)
    result, requests = author(script, "a door", *pair.flags, *options)
    assert (result.exit_code, len(requests)) == (1, 3)
    told = results_in(requests[-1])
    assert len(told) == (2 if protocol == "xml" else 4)
    assert re.search("(?s)> GET /status.*> GET /none.*Rejected.*No probes are left", "\n".join(told))


@pytest.mark.parametrize("syntax", ["lark", "regex", "gbnf"])
def test_one_grammar_admits_a_rule_or_a_probe(pairs, syntax):
    grants = granted(exposed="127.0.0.1:1")
    fragments = choose_fragments((), grants=grants, admits_probe=True) | {grammars.PROBE}
    assert budget.estimated_load("regex" if syntax == "regex" else "lark", fragments) <= budget.MOST_LOAD
    start = matcher(syntax, fragments=fragments)
    for text in (GOOD, pairs["nginx"].probe, pairs["redis"].probe + "\n", "tls probe { }"):
        assert refused_at(start, text) is None
    assert refused_at(start, "Let me look.")


def test_a_changed_answer_is_a_new_request_and_an_unchanged_one_is_not(tmp_path):
    page = tmp_path / "page"
    page.write_text("acme_queue: open")
    right = draft('http page { GET "/page" match body contains "acme_queue: open" }')
    script = [
        calling("responses", ("send_request", 'GET "/page"')),
        calling("responses", ("submit_rule", right)),
    ]
    with nginx(tmp_path, f'root "{tmp_path}";') as exposed, nginx(tmp_path, "return 403;") as secured:
        line = {"description": "a queue", "exposed": exposed, "secured": [secured]}
        Path("tasks.jsonl").write_text(json.dumps(line))
        with scripted(*script, script[1]) as model:
            for asked, text in ((2, ""), (2, ""), (3, " since noon")):
                page.write_text(f"acme_queue: open{text}")
                result = run_cli("author", "--batch", "tasks.jsonl", "--base-url", model.url)
                record = json.loads(result.stdout)
                assert (record["evidence"], record["probes"], record["turns"]) == ("servers", 1, 1)
                assert len(model.requests) == asked


def test_a_server_that_does_not_answer_proves_nothing(pairs, tmp_path):
    pair = pairs["nginx"]
    [closed] = free_ports(1)
    result, requests = author(
        [], "a door", "--exposed", pair.exposed, "--secured", f"http://127.0.0.1:{closed}"
    )
    assert (result.exit_code, requests) == (2, [])
    assert "cannot reach the secured server" in result.stderr
    with nginx(tmp_path, "return 444;") as mute:
        reply = handle_call(pair.right, exposed=pair.exposed, secured=[pair.secured, mute])
    assert "A request to secured server 2 went unanswered, which proves nothing" in reply.text


def test_a_refused_handshake_is_an_answer(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    system_output(
        "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=acme", "-days", "5", "-keyout", key, "-out", certificate,
    )  # fmt: skip
    site = f'ssl_certificate "{certificate}"; ssl_certificate_key "{key}"; ssl_protocols TLSv1.%d;'
    rule = draft('tls hello { max_version: "1.2" match cert_days_left < 30 }')
    with nginx(tmp_path, site % 2, "https") as old, nginx(tmp_path, site % 3, "https") as new:
        servers = {"exposed": old.removeprefix("https://"), "secured": new}
        assert "| tls_version: 1.3" in handle_probe("tls probe { }", **servers).text
        reply = handle_call(rule, **servers)
    assert reply.evidence == "servers", reply.text


def test_recordings_replace_the_tests_and_the_proof_joins_the_metadata(pairs):
    pair = pairs["nginx"]
    text = pair.right.replace("medium", 'medium\n  metadata: { "vendor": "acme" }\n  test "lazy" silent { }')
    saved = handle_call(text, ["nuclei", "xray"], exposed=pair.exposed, secured=pair.secured).rule
    assert re.findall(r'test "(.*?)"', saved) == [
        "recorded on exposed server 1",
        "recorded on secured server 1",
    ]
    assert '"vendor": "acme"' in saved
    assert "Only PolicyQL writes `proved-on`" in handle_call(saved).text


def test_with_one_kind_of_server_the_model_writes_the_other_test(pairs):
    pair = pairs["nginx"]
    assert 'Add a `test "..." silent' in handle_call(pair.right, exposed=pair.exposed).text
    text = pair.right.replace("medium", 'medium test "denied" silent { otherwise { status: 403 } }')
    assert handle_call(text, exposed=pair.exposed).evidence == "exposed-only"


def test_the_tool_command(pairs):
    pair = pairs["redis"]
    first, second = json.loads(run_cli("tool", *pair.flags).stdout)
    assert "1 exposed host:port, 1 secured host:port" in first["description"]
    assert second == probe_tool()
    assert "| +PONG" in run_cli("tool", *pair.flags, "--send", pair.probe).stdout
    assert run_cli("tool", *pair.flags, "--send", "rule x {").exit_code == 1


@pytest.mark.parametrize(
    "address", ["", "acme", "ftp://127.0.0.1:21", "http://u:hunter2@127.0.0.1", "http://127.0.0.1/?k=hunter2"]
)
def test_a_bad_address_is_named_and_not_quoted(address):
    result = run_cli("tool", "--exposed", address)
    assert result.exit_code == 2
    assert "the address of an exposed server" in result.stderr
    assert "hunter2" not in result.stderr
