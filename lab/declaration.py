"""What a file in `lab/products/` declares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache

from lab.address import Address
from lab.discovery import declared_in
from lab.sandbox import Sandbox
from lab.sources import Source


@dataclass(frozen=True, eq=False)
class Instance:
    """One way to run a product."""

    # Such as "exposed", "secured", "vulnerable" or "patched". It names the recordings.
    state: str
    _: KW_ONLY
    # The rules that must fire. A mapping also gives a pattern that each one's evidence must match, whole.
    fires: Collection[str] | Mapping[str, str] = ()
    # The rules whose silence is recorded. If nothing fires, the default is all the product's rules.
    secures: Collection[str] = ()
    # Other rules that are right to fire here. They need not, and are not recorded.
    also: Collection[str] = ()
    # These replace the product's.
    source: Source | None = None
    start: Callable[[Sandbox], Address] | None = None


@dataclass(frozen=True, eq=False)
class Product:
    name: str
    source: Source
    start: Callable[[Sandbox], Address]
    instances: Sequence[Instance]
    _: KW_ONLY
    # Other software that `start` runs.
    needs: Sequence[Source] = ()
    # For a product that opens a port on every interface whatever it is told. It runs only in isolation.
    listens_everywhere: bool = False

    @property
    def rules(self) -> list[str]:
        return sorted({rule for instance in self.instances for rule in instance.fires})

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys([*map(self.source_of, self.instances), *self.needs]))

    def source_of(self, instance: Instance) -> Source:
        return instance.source or self.source

    def verdicts(self, instance: Instance) -> dict[str, bool]:
        """The rules that are recorded on the instance, and whether each fires."""
        silent = instance.secures or ([] if instance.fires else self.rules)
        return dict.fromkeys(silent, False) | dict.fromkeys(instance.fires, True)


@cache
def all_products() -> dict[Product, str]:
    """Each product, with the name of the module that declares it."""
    return {product: module for module, product in declared_in("lab.products", Product)}
