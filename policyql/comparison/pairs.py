"""Two versions of a rule, with the same random values and inputs."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from policyql import ir
from policyql.backends import load_target
from policyql.comparison.draws import lets_like, pinned
from policyql.comparison.versions import Part, Version
from policyql.diagnostics import Report
from policyql.evaluator import Scan
from policyql.importers.yaml.document import Scalar, Value, YamlMapping
from policyql.importers.yaml.loading import load_documents
from policyql.ir.rewrite import map_steps
from policyql.pipeline import emit
from policyql.source import Source
from policyql.testing.solver import inputs_for

# What describes a rule to a reader, and is no part of what it finds.
_PROSE = ("name", "author", "description", "impact", "remediation", "tags", "references", "intrusive")


class Pinned(NamedTuple):
    part: Part
    # Its lets, under the names by which they draw, and its rule with what they drew.
    lets: tuple[ir.Let, ...]
    rule: ir.Rule | None


class Side(NamedTuple):
    # "old" or "new".
    label: str
    version: Version
    pinned: list[Pinned]

    @property
    def rules(self) -> list[ir.Rule]:
        return [each.rule for each in self.pinned if each.rule]


class Pair:
    """With `plain`, random values are such that they can be written into a template."""

    def __init__(self, old: Version, new: Version, seed: int = 0, plain: bool = False) -> None:
        self.seed = seed
        model = next(iter((*old.rules, *new.rules)), None)
        self.old = Side("old", old, [_pinned(part, model, seed, plain) for part in old.parts])
        self.new = Side("new", new, [_pinned(part, model, seed, plain) for part in new.parts])
        self.sides = (self.old, self.new)
        self.rules = [*self.old.rules, *self.new.rules]
        self.notes = [*old.notes, *new.notes]
        self.inputs = {name: value for rule in self.rules for name, value in _inputs(rule).items()}

    def scan(self, url: str) -> Scan:
        return Scan(url, self.inputs, self.seed)

    def other(self, side: Side) -> Side:
        return self.new if side is self.old else self.old

    @cached_property
    def yaml(self) -> str:
        """All the YAML of both sides."""
        return "\n".join(part.yaml for side in self.sides for part in side.version.parts)

    @cached_property
    def has_payloads(self) -> bool:
        """Whether a template has payloads, which nuclei may send all at once."""
        return "payloads:" in self.yaml

    @cached_property
    def has_same_rules(self) -> bool:
        """Whether the rules, or the imports, are written alike apart from ids, prose and `parallel:`."""
        old, new = ([_essence(rule) for rule in side.version.rules] for side in self.sides)
        return old == new and not (self.old.version.fault or self.new.version.fault)

    @cached_property
    def has_same_sections(self) -> bool:
        """Whether two templates are the same data, apart from their ids and `info`."""
        old, new = ([_sections(part.yaml) for part in side.version.parts] for side in self.sides)
        return old == new

    def proof_of_identity(self) -> str:
        """Why the two cannot differ, if that is so without running them."""
        old, new = self.old.version, self.new.version
        if not (old.is_yaml or new.is_yaml):
            return "they are the same rule" if self.has_same_rules else ""
        if old.is_yaml and new.is_yaml:
            return "they are the same text" if _texts(old) == _texts(new) else ""
        rules, templates = (new, old) if old.is_yaml else (old, new)
        language = templates.parts[0].language
        is_a_target = language in ("nuclei", "xray")
        if rules.rules and is_a_target and _texts(templates) == _compiled(rules.rules[0], language):
            return "the YAML is what the rule compiles to"
        return ""

    def changed_prose(self) -> Iterator[str]:
        if self.old.rules and self.new.rules:
            old, new = self.old.rules[0].info, self.new.rules[0].info
            yield from (field for field in _PROSE if getattr(old, field) != getattr(new, field))
            before, after = (_parallel_fields(side.rules[0]) for side in self.sides)
            if before != after:
                yield "parallel"


def _pinned(part: Part, model: ir.Rule | None, seed: int, plain: bool) -> Pinned:
    if part.rule is None or model is None:
        return Pinned(part, (), None)
    lets = lets_like(part.rule, model)
    return Pinned(part, lets, pinned(part.rule, lets, seed, plain))


def _inputs(rule: ir.Rule) -> dict[str, bytes]:
    """A value for each input that needs one: that of a firing test, if there is one."""
    tested = dict(each for test in reversed(rule.tests) if test.fires for each in test.inputs)
    return {name: tested.get(name, value) for name, value in inputs_for(rule).items()}


def _essence(rule: ir.Rule) -> ir.Rule:
    blank = ir.Info("", rule.info.severity)
    fields = {field: getattr(blank, field) for field in (*_PROSE, "allow", "policy")}
    condition = map_steps(rule.condition, _in_turn)
    return rule.replace(id="", tests=(), info=rule.info.replace(**fields), condition=condition)


def _in_turn(step: ir.Step) -> ir.Step:
    return step.replace(loop=step.loop.replace(at_once=1)) if step.loop else step


def _parallel_fields(rule: ir.Rule) -> list[int | None]:
    return [loop.at_once for loop in rule.loops if loop.at_once != 1]


def _sections(text: str) -> list[dict[str, object]]:
    documents = [each for each in load_documents(text) if isinstance(each, YamlMapping)]
    return [{k: _data(v) for k, v in each.values.items() if k not in ("id", "info")} for each in documents]


def _data(value: Value) -> object:
    if isinstance(value, Scalar):
        return value.text
    if isinstance(value, YamlMapping):
        return {key: _data(item) for key, item in value.values.items()}
    return list(map(_data, value.items))


def _texts(version: Version) -> list[str]:
    return sorted(_without_heading(part.yaml) for part in version.parts)


def _compiled(rule: ir.Rule, target: str) -> list[str]:
    outputs = emit(rule, load_target(target), Report(Source("", rule.id)), validate=False)
    return sorted(_without_heading(output.text) for output in outputs)


def _without_heading(text: str) -> str:
    """Drops the comment that `compile -o` starts a file with."""
    return re.sub(r"\A(?:#.*\n)*", "", text)
