"""A rule and a template with one of everything, and ways to compare files."""

import json
import shutil

from policyql.pipeline import analyse
from policyql.testing.playing import play
from tests.support import run_cli

RULE = r"""
rule acme {
  name: "Acme"
  severity: high
  http login {
    POST "/login"
    header "X-Mode": "debug"
    body: "user=admin"
    match status == 200 and body contains any ["Acme", "Emca"] and headers matches `build \d+`
    capture release = extract(body, `release ([\d.]+)`)
    finding old { match version(release) < version("2.4.1") }
  }
  report release
}
"""
TEMPLATE = r"""
id: acme.login.v2
info: {name: Acme, author: policyql, severity: high}
http:
  - method: POST
    path: ["{{BaseURL}}/login"]
    headers: {X-Mode: debug}
    body: user=admin
    matchers:
      - {type: word, name: brand, words: [Acme, Emca]}
      - {type: regex, name: build, regex: ['build \d+']}
      - {type: status, name: up, status: [200]}
      - {type: dsl, name: old, dsl: ['compare_versions(release, "< 2.4.1")']}
    extractors:
      - {type: regex, name: release, group: 1, regex: ['release ([\d.]+)']}
"""


def diff(folder, old, new, *options):
    """Each side maps file names to texts. Gives the exit status and the results."""
    for side, files in (("old", old), ("new", new)):
        shutil.rmtree(folder / side, ignore_errors=True)
        (folder / side).mkdir()
        for name, text in files.items():
            (folder / side / name).write_text(text)
    result = run_cli("diff", folder / "old", folder / "new", "--format", "json", *options)
    return result.exit_code, json.loads(result.stdout)["results"]


def outcomes(results):
    return {result["rule"]: result["outcome"] for result in results}


def passes(rule_text, test):
    """Whether the test, pasted in, checks and passes."""
    rules = analyse(rule_text.rstrip().removesuffix("}") + f"\n{test}}}\n").rules
    return bool(rules) and play(rules[0], rules[0].tests[-1], None).passed
