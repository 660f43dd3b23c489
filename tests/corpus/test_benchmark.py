"""The command on small folders of our own, and the originals that it must not run."""

import pytest
from click.testing import CliRunner

from benchmarks.corpus.__main__ import main
from benchmarks.corpus.equivalence import Compared, equivalence_figures
from benchmarks.corpus.loading import load_errors
from benchmarks.corpus.scanners import names_another_host
from policyql.comparison.differences import SKIPPED, VERDICT, Difference
from policyql.comparison.results import Counts, Result
from tests.engines.programs import engine
from tests.support import rule_with, typed_rule


def template(block):
    return f"id: sample\ninfo: {{name: Sample, author: policyql, severity: high}}\n{block}\n"


def getting(path, matcher='{type: word, words: ["Acme build 7"]}'):
    return template(f'http: [{{path: ["{path}"], matchers: [{matcher}]}}]')


@pytest.mark.parametrize(
    ("request_lines", "is_left_out"),
    [
        ('GET "/go?to=https%3A%2F%2Fa.example"', True),
        ('GET "/" header "Host": "a.example"', True),
        ('GET "/go?to=/home" header "Host": target_host', False),
    ],
)
def test_a_payload_that_names_another_host_is_not_sent(request_lines, is_left_out):
    assert names_another_host(typed_rule(rule_with(f"http a {{ {request_lines} }}"))) == is_left_out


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
    for file in tmp_path.iterdir():
        file.write_text(file.read_text().replace("id: sample", f"id: {file.stem}"))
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
        "1  it names another host in a URL or a `Host` header  [foreign.yaml]",
        "give the same findings, of those seen firing: 2 of 2",
        "give the same findings, and the same verdict on every server: 2 of 2",
        "differ, and no note says so: 0 of 2",
        "requests: 2 and 2",
        "gain a flow: 0 of 2",
        "damage found in a rule and its damaged copy, on the evaluator: 3 of 3",
        "damage found in a template and its damaged import, on nuclei: 2 of 3",
    ):
        assert line in result.output


def test_a_changed_verdict_lowers_only_the_stricter_figure():
    def differing_in(kind):
        return Compared(
            kind, Result(kind, "different", "", (Difference(kind, "a", "b"),), None, Counts(2, 1, 1))
        )

    lines = "\n".join(equivalence_figures(list(map(differing_in, [SKIPPED, VERDICT, "values"])), False))
    assert "the same findings, of those seen firing: 2 of 3" in lines
    assert "the same findings, and the same verdict on every server: 1 of 3" in lines


def test_a_folder_without_yaml_is_wrong_usage(tmp_path):
    result = CliRunner().invoke(main, [str(tmp_path), "import"])
    assert result.exit_code == 2
    assert "there is no YAML file" in result.output
