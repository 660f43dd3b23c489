"""Seeded damage is of every kind, and is the same for the same seed."""

from random import Random

import pytest

from benchmarks.corpus.damage import damaged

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
id: acme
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
KINDS = {
    *("word", "pattern", "status", "and/or", "part", "negation", "dropped matcher", "added matcher"),
    *("path", "method", "body", "header", "redirects", "name", "extractor", "version bound"),
}


@pytest.mark.parametrize("text", [RULE, TEMPLATE], ids=["rule", "template"])
def test_there_is_one_copy_of_each_kind(text):
    copies = list(damaged(text, Random(1)))
    assert {copy.kind for copy in copies} == KINDS
    assert len({copy.text for copy in copies}) == len(KINDS)
    assert copies == list(damaged(text, Random(1))) != list(damaged(text, Random(2)))
