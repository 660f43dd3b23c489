"""The rules under rules/, each analysed once."""

import hashlib
from functools import cache
from pathlib import Path

from lab.errors import LabError
from policyql import ir
from policyql.diagnostics import has_errors
from policyql.pipeline import Analysis, analyse
from policyql.project import loader_for

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "rules"
# Shared definitions, which hold no rule.
DEFINITIONS = FOLDER / "lib"
PATHS = {path.stem: path for path in sorted(FOLDER.rglob("*.pql")) if not path.is_relative_to(DEFINITIONS)}


def analysed(path: Path, text: str, *targets: str) -> Analysis:
    analysis = analyse(text, str(path), targets=targets, loader=loader_for(path))
    if has_errors(analysis.diagnostics):
        raise LabError("\n".join(map(str, analysis.diagnostics)))
    if [rule.id for rule in analysis.rules] != [path.stem]:
        raise LabError(f"{path.name} must hold one rule, whose id is {path.stem}")
    return analysis


@cache
def analysis_of(name: str) -> Analysis:
    """With the output for nuclei."""
    return analysed(PATHS[name], PATHS[name].read_text(encoding="utf-8"), "nuclei")


def rule_named(name: str) -> ir.Rule:
    return analysis_of(name).rules[0]


def step_kinds(name: str) -> set[str]:
    return {step.request.kind.name for step in rule_named(name).steps}


def digest() -> str:
    """Changes with what any rule sends or matches, and not with its description or its tests."""
    logic = [(name, rule_named(name).lets, rule_named(name).condition) for name in PATHS]
    return hashlib.sha256(repr(logic).encode()).hexdigest()
