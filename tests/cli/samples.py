"""Small inputs for the tests of whole folders."""

from pathlib import Path

TEMPLATE = """\
id: acme-status
info: {name: Acme status page is open, author: example, severity: low}
http:
  - method: GET
    path: ["{{BaseURL}}/status"]
    matchers:
      - {type: word, words: [acme_worker_pool]}
"""
DNS = """\
id: acme-lookup
info: {name: Acme has an address, author: example, severity: info}
dns:
  - name: "{{FQDN}}"
    type: A
"""


def rule(rule_id, items=""):
    step = 'http page { GET "/status" match body contains "acme_worker_pool" }'
    return f'rule {rule_id} {{\n  name: "Acme"\n  severity: low\n  {step}\n{items}}}\n'


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name
