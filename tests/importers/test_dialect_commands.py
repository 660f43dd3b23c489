"""The commands that take YAML also take afrog's format and xray's v1."""

import pytest
from click.testing import CliRunner

from policyql.cli.main import main

MATCH = """expression: 'response.status == 200 && response.body.bcontains(b"acme_worker_pool")'"""
POCS = {
    "afrog": f"id: acme\nrules: {{r0: {{request: {{path: /a}}, {MATCH}}}}}\nexpression: r0()\n",
    "v1": f"name: poc-yaml-acme\ngroups: {{one: [{{method: GET, path: /a, {MATCH}}}]}}\n",
}


@pytest.mark.parametrize("format", POCS)
def test_from_tests_to_diff(format, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, [str(each) for each in arguments])
        return result.exit_code, result.output

    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    (old / "acme.yaml").write_text(POCS[format])
    assert run("add-tests", old)[0] == 0
    status, output = run("test", "--require-tests", old)
    assert (status, "1 rule; tests: " in output) == (0, True)
    assert run("import", old, "-o", new)[0] == 0
    assert "1 same" in run("diff", old, new)[1]
    (new / "acme.pql").write_text((new / "acme.pql").read_text().replace("== 200", "== 201"))
    assert "1 different" in run("diff", old, new)[1]
