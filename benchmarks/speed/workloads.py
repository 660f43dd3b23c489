"""Generates comparable rules for both compilers: about 25 lines, with metadata, a regex and word lists."""

import random
import uuid
from collections.abc import Callable
from pathlib import Path


def _words(chance: random.Random, count: int) -> list[str]:
    return ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz_", k=14)) for _ in range(count)]


def policyql_rule(number: int, copies: int = 1) -> str:
    """A rule with `copies` times the steps and tests of a typical one."""
    chance = random.Random(number)
    steps, tests = [], []
    for copy in range(copies):
        path, first, second, third, product = _words(chance, 5)
        steps.append(f"""\
  http page_{copy} {{
    GET "/{path}/status"
    header "Accept": "text/plain"
    match status == 200 and body contains all ["{first}", "{second}"]
    match body not icontains "{third}"
    capture release = extract(body, `{product}/([0-9.]+)`)
  }}
""")
        tests.append(f"""\
  test "open {copy}" fires {{
    on GET "/{path}/status" {{ body: "{first} {second} {product}/2.4" }}
  }}
  test "locked {copy}" silent {{ otherwise {{ body: "{first} {product}/2.4" }} }}
""")
    return f"""\
rule generated-{number} {{
  name: "Status page {number} is public"
  severity: medium
  author: "benchmark"
  description: "The status page of product {number} answers without a login."
  tags: ["exposure", "status"]
  references: ["https://example.com/advisories/{number}"]

{"".join(steps)}
  condition: {" or ".join(f"page_{copy}" for copy in range(copies))}
  report release

{"".join(tests)}}}
"""


def sigma_rule(number: int) -> str:
    chance = random.Random(number)
    path, first, second, third, product = _words(chance, 5)
    return f"""\
title: Status page {number} is requested
id: {uuid.UUID(int=chance.getrandbits(128), version=4)}
status: test
author: benchmark
description: The status page of product {number} answers without a login.
tags:
  - attack.discovery
  - attack.t1082
references:
  - https://example.com/advisories/{number}
logsource:
  category: webserver
detection:
  selection:
    cs-method: GET
    cs-uri-stem: /{path}/status
    sc-status: 200
    cs-uri-query|contains|all:
      - {first}
      - {second}
    cs-user-agent|re: '{product}/([0-9.]+)'
  filter:
    cs-uri-query|contains: {third}
  condition: selection and not filter
level: medium
"""


def write_rules(folder: Path, generate: Callable[[int], str], suffix: str, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        (folder / f"rule-{number}{suffix}").write_text(generate(number), encoding="utf-8")
    return folder
