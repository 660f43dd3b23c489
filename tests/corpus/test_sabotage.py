"""The side-by-side run passes a faithful import, and catches each kind of wrong one."""

import pytest

from benchmarks.corpus.entries import find_entries
from benchmarks.corpus.equivalence import compare_imports

TEMPLATE = """\
id: acme-console
info: {name: Acme console, author: policyql, severity: high}
variables:
  seed: "{{rand_int(100000, 999999)}}"
flow: http(1) && http(2)
http:
  - method: GET
    path: ["{{BaseURL}}/about"]
    matchers:
      - {type: word, internal: true, words: ["Acme Console", "Acme Portal"]}
    extractors:
      - {type: regex, name: token, internal: true, group: 1, regex: ['csrf=([a-z]+)']}
  - raw:
      - |
        POST /digest?mark={{randstr}} HTTP/1.1
        Host: {{Hostname}}
        X-Token: {{token}}

        text={{seed}}
    matchers-condition: and
    matchers:
      - {type: word, condition: and, words: ["digest ready", "{{md5(seed)}}"]}
      - {type: word, negative: true, words: ["demo mode"]}
      - {type: status, status: [201]}
"""
POC = """\
name: poc-yaml-acme-console
transport: http
set:
  seed: randomInt(100000, 999999)
  mark: randomLowercase(8)
rules:
  about:
    request: {method: GET, path: /about, follow_redirects: false}
    expression: response.body.bcontains(b"Acme Console") || response.body.bcontains(b"Acme Portal")
    output:
      found: '"csrf=(?P<token>[a-z]+)".bsubmatch(response.body)'
      token: found["token"]
  digest:
    request:
      method: POST
      path: /digest?mark={{mark}}
      headers: {X-Token: "{{token}}"}
      body: text={{seed}}
    expression: >-
      response.status == 201 && response.body.bcontains(b"digest ready")
      && response.body.bcontains(bytes(md5(string(seed)))) && !response.body.bcontains(b"demo mode")
expression: about() && digest()
detail: {author: policyql}
"""
# By name: text of the imported rule, and what a faulty importer writes in its place.
FAULTS = {
    "faithful": ("rule ", "rule "),
    "word-dropped": ('"digest ready"', '""'),
    "word-shortened": ('"digest ready"', '"digest read"'),
    "word-lengthened": ('"digest ready"', '"digest ready!"'),
    "alternative-dropped": ('"Acme Portal"', '"Acme Console"'),
    "exclusion-dropped": ('"demo mode"', '"never served"'),
    "status-dropped": ("status == 201", "status > 0"),
    "status-widened": ("status == 201", "status in [201, 202]"),
    "case-ignored": ("body contains any", "body icontains any"),
    "wrong-part": ("body contains any", "headers contains any"),
    "wrong-digest": ("md5(", "sha1("),
    "redirects-followed": ('GET "/about"', 'GET "/about" redirects: true'),
    "base-path-ignored": ('GET "/about"', 'GET "/about" root: true'),
    "header-renamed": ('"X-Token"', '"X-Other"'),
    "body-changed": ("text=", "test="),
}


@pytest.mark.parametrize("original", [TEMPLATE, POC], ids=["nuclei", "xray"])
def test_only_the_faithful_import_passes(original, tmp_path):
    for name in FAULTS:
        (tmp_path / f"{name}.yaml").write_text(original.replace("acme-console", name))

    def sabotage(text):
        [(right, wrong)] = [fault for name, fault in FAULTS.items() if f"rule {name} " in text]
        assert right in text
        return text.replace(right, wrong)

    results = {
        name[:-5]: result for name, result in compare_imports(find_entries(tmp_path), sabotage=sabotage)
    }
    outcomes = {name: result.outcome for name, result in results.items()}
    assert outcomes == dict.fromkeys(FAULTS, "different") | {"faithful": "same"}
    assert not any(result.is_announced for name, result in results.items() if name != "faithful")
    assert results["faithful"].counts.firing >= 2
    assert results["faithful"].counts.near_misses >= 4
