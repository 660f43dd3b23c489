"""The command on small folders of our own, and the originals that it must not run."""

import pytest
import yaml
from click.testing import CliRunner

from benchmarks.corpus.__main__ import main
from benchmarks.corpus.loading import load_errors
from benchmarks.corpus.sides.confinement import why_not_run
from tests.engines.programs import engine


def template(block):
    return f"id: sample\ninfo: {{name: Sample, author: policyql, severity: high}}\n{block}\n"


def getting(path, matcher='{type: word, words: ["Acme build 7"]}'):
    return template(f'http: [{{path: ["{path}"], matchers: [{matcher}]}}]')


@pytest.mark.parametrize(
    "block",
    [
        'http: [{path: ["http://a.example/"]}]',
        'http: [{path: ["{{RootURL}}{{next}}"]}]',
        'http: [{path: ["{{BaseURL}}/go?to=https%3A%2F%2Fa.example"]}]',
        'http: [{path: ["{{BaseURL}}/go?to={{to}}"], payloads: {to: ["http://a.example"]}}]',
        'http: [{path: ["{{BaseURL}}"], headers: {host: a.example}}]',
        'http: [{raw: ["GET / HTTP/1.1\\nHost: a.example"]}]',
        'http: [{raw: ["@timeout: 5s\\nGET http://localhost/ HTTP/1.1"]}]',
        'http: [{raw: ["@Host: {{Host}}:81\\nGET / HTTP/1.1"]}]',
        'variables: {BaseURL: "http://a.example"}\nhttp: [{path: ["{{BaseURL}}"]}]',
        'variables: {a: "{{resolve(Host)}}"}\nhttp: [{path: ["{{BaseURL}}"]}]',
        'tcp: [{host: ["{{Host}}:6379"]}]',
        'dns: [{name: "a.example"}]',
    ],
)
def test_what_may_leave_the_target_is_not_run(block):
    assert why_not_run(yaml.load(template(block), yaml.BaseLoader))


def test_a_load_catches_what_validation_misses():
    broken = getting("{{BaseURL}}", '{type: regex, regex: ["a(?=b)"]}')
    errors = load_errors("nuclei", [getting("{{BaseURL}}"), broken, getting("{{BaseURL}}/a")])
    assert [bool(error) for error in errors] == [False, True, False]


def test_every_part_is_reported(tmp_path):
    for program in ("nuclei", "interactsh-server", "xray-runner"):
        engine(program)
    (tmp_path / "sound.yaml").write_text(getting("{{BaseURL}}/about"))
    (tmp_path / "weak.yaml").write_text(getting("{{BaseURL}}/a", "{type: status, status: [200]}"))
    (tmp_path / "foreign.yaml").write_text(getting("{{BaseURL}}/go?to=http://a.example"))
    (tmp_path / "refused.yaml").write_text(template('dns: [{name: "{{FQDN}}"}]'))
    result = CliRunner().invoke(main, [str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    for line in (
        "crashed: 0",
        "imported: 3 of 4",
        "1  unimportable-protocol",
        "converted for xray and loaded: 3 of 4",
        'above "info": 1 of 3',
        "33.3%  warning status-only  [weak.yaml]",
        "seen firing and just missing: 2 of 3",
        "1  names another host in a URL  [foreign.yaml]",
        "differ from the original: 0 of 2",
    ):
        assert line in result.output


def test_a_folder_without_yaml_is_wrong_usage(tmp_path):
    result = CliRunner().invoke(main, [str(tmp_path), "import"])
    assert result.exit_code == 2
    assert "there is no YAML file" in result.output
