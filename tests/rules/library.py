"""The rules under rules/, analysed once for all the tests of this folder."""

from functools import cache

from policyql.backends import load_target
from policyql.diagnostics import Report, has_errors
from policyql.engines.loopback.server import protocol_for
from policyql.source import Source
from tests.support import ROOT, typed_rule

FOLDER = ROOT / "rules"
PATHS = {path.stem: path for path in sorted(FOLDER.rglob("*.pql"))}
WRITTEN_ONLY = "written replies only"


@cache
def rule_named(name):
    return typed_rule(PATHS[name].read_text(encoding="utf-8"))


def speaks_tcp(name):
    return protocol_for(rule_named(name)) == "tcp"


def software_claimed(name):
    return dict(rule_named(name).info.metadata)["tested-on"]


def output_for(rule, scanner):
    target, report = load_target(scanner), Report(Source("", ""))
    document = target.lower(rule, report)
    assert not has_errors(report.diagnostics), report.diagnostics
    return target.render(document)


@cache
def compiled(name, scanner):
    return output_for(rule_named(name), scanner)
