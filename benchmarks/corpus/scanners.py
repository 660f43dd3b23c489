"""The scanners that the corpus is compared on, and the files that are never sent."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote_to_bytes

from policyql import ir
from policyql.comparison.findings import Printed
from policyql.comparison.pairs import Pinned
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei_scanner import NucleiScanner
from policyql.engines.side_by_side import File, Scanned, Scanner, Served
from policyql.ir.walk import constant_text, constant_texts, definitions
from tests.engines import xray
from tests.engines.programs import engine

# A host after `//`, as in `?next=http://a.example`.
_OTHER_HOST = rb"(?i)(?:(?:https?|ftp|ldap|rmi|gopher):|[=@])[/\\]{2,}(?:[\w-]+\.)+[a-z0-9]+\b(?![/.]*\.\.)"


class XrayScanner:
    """Our own runner, which connects only to its target. Its findings have no names or values to compare."""

    name = "xray"
    settings = None

    def original(self, text: str, pinned: Pinned, inputs: Mapping[str, bytes]) -> File:
        return File(text, inputs, is_original=True)

    def compiled(self, text: str, pinned: Pinned, inputs: Mapping[str, bytes]) -> File:
        return File(text, inputs)

    def scan(self, served: Sequence[Served], loopback: Loopback) -> list[Scanned]:
        with xray.XrayRunner() as runner:
            for each in served:
                each.play(runner.call_back)
            results = runner.run([xray.Job(each.file.text, each.target) for each in served])
        # An original may rely on CEL's errors; compiled output must have none.
        faults = [[] if each.file.is_original else r.faults for each, r in zip(served, results, strict=True)]
        return [
            Scanned([Printed()] if result.findings else [], result.error or "; ".join(own))
            for result, own in zip(results, faults, strict=True)
        ]


def scanner_named(name: str) -> Scanner:
    if name == "xray":
        engine("xray-runner")
        return XrayScanner()
    return NucleiScanner(str(engine("nuclei")), str(engine("interactsh-server")))


def names_another_host(rule: ir.Rule) -> bool:
    """Whether a URL or a `Host` header does. Nothing would go there, but such payloads are left unsent."""
    requests = [step.request for step in rule.all_steps if isinstance(step.request, ir.HttpRequest)]
    hosts = [each.value for request in requests for each in request.headers if each.name.lower() == "host"]
    paths = [request.path for request in requests]
    inserted = {part.name for path in paths for part in path.walk() if isinstance(part, ir.Variable)}
    urls = constant_texts(*paths, *(value for name, value in definitions(rule) if name in inserted))
    urls += [each.default or b"" for each in rule.inputs if each.name in inserted]
    is_in_url = any(re.search(_OTHER_HOST, unquote_to_bytes(unquote_to_bytes(url))) for url in urls)
    return is_in_url or any(constant_text(host) for host in hosts)
