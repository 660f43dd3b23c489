"""What a rule's recordings prove. `tested-on` and every published figure come from here."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from lab.declaration import Instance, Product
from policyql import ir

WRITTEN_ONLY = "written replies only"
PREFIX = "lab: "
_TEST_NAME = re.compile(rf"{PREFIX}(?P<product>[^,]+) (?P<version>[^\s,]+), (?P<state>.+)")


class Recorded(NamedTuple):
    """What the head of a recording says: `test "lab: Redis 7.0.15, exposed" fires`."""

    product: str
    version: str
    state: str
    fires: bool

    @property
    def test_name(self) -> str:
        return f"{PREFIX}{self.product} {self.version}, {self.state}"


def declared(product: Product, instance: Instance, fires: bool) -> Recorded:
    return Recorded(product.name, product.source_of(instance).version, instance.state, fires)


def recorded_in(test: ir.Test) -> Recorded | None:
    """None for a written test."""
    found = _TEST_NAME.fullmatch(test.name)
    return found and Recorded(found["product"], found["version"], found["state"], test.fires)


def recordings_of(rule: ir.Rule) -> list[Recorded]:
    return [each for each in map(recorded_in, rule.tests) if each]


def proved_on(recordings: list[Recorded]) -> set[str]:
    """The products on which the rule both fired and was silent."""
    exposed = {each.product for each in recordings if each.fires}
    return exposed & {each.product for each in recordings if not each.fires}


def is_proved_on_two_releases(recordings: list[Recorded]) -> bool:
    """Whether it was silent on a release of a product, and fired only on others."""
    vulnerable = {(each.product, each.version) for each in recordings if each.fires}
    patched = {(each.product, each.version) for each in recordings if not each.fires} - vulnerable
    return any(product in proved_on(recordings) for product, _ in patched)


def tested_on(recordings: Iterable[Recorded]) -> str:
    ordered = sorted(recordings, key=lambda each: (each.product.lower(), not each.fires, each.version))
    proved = proved_on(ordered)
    releases = (
        f"{each.product} {each.version}{'' if each.product in proved else _half(each)}" for each in ordered
    )
    return ", ".join(dict.fromkeys(releases)) or WRITTEN_ONLY


def _half(recorded: Recorded) -> str:
    return " (exposed only)" if recorded.fires else " (secured only)"
