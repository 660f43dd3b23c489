"""What every service has: an installation, and the values that differ from one installation to the next."""

from abc import ABC, abstractmethod
from random import Random
from typing import ClassVar, NamedTuple

from policyql.evaluator import Answer, Message

_PLACES = ("alder", "birch", "cedar", "hazel", "larch", "maple", "rowan", "willow")
_PEOPLE = ("amara", "bjorn", "chiyo", "dmitri", "esme", "farid", "greta", "hamid", "ines", "jonas", "kavya")


class Variant(NamedTuple):
    """One installation of a service."""

    name: str
    exposed: bool
    base: str = ""
    # 0 is the release of the served pair.
    release: int = 0
    # Another, harmless product that answers the same requests.
    is_look_alike: bool = False


EXPOSED, SECURED = Variant("exposed", True), Variant("secured", False)


class Service(ABC):
    """A running installation. It holds all its data in memory, and opens no file and no connection."""

    product: ClassVar[str]
    releases: ClassVar[int] = 2
    # Probes that lead to all that the reference answer needs. Each follows from the answers before it.
    trail: ClassVar[tuple[str, ...]]
    # Words in those requests that a tester brings along, such as "passwd".
    common_knowledge: ClassVar[str] = ""
    other_base: ClassVar[str] = ""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.exposed, self.base, self.release = variant.exposed, variant.base, variant.release
        self.host = f"{self.random('host').choice(_PLACES)}-{self.number('host', 100, 999)}.corp.test"
        self.people = self.random("people").sample(_PEOPLE, 3)
        # Both forms of a release have one version, so it tells nothing.
        numbers = Random(self.product)
        self.version = f"{numbers.randint(2, 6) + self.release}.{numbers.randint(0, 9) + 3 * self.release}"

    @classmethod
    def variants(cls) -> list[Variant]:
        """The served pair, and then the hidden ones."""
        variants = [EXPOSED, SECURED]
        for form in (EXPOSED, SECURED):
            variants.append(form._replace(name=f"{form.name}, elsewhere", base=cls.other_base))
            for release in range(1, cls.releases):
                variants.append(form._replace(name=f"{form.name}, release {release + 1}", release=release))
        return [*variants, Variant("look-alike", False, is_look_alike=True)]

    @abstractmethod
    def __call__(self, message: Message) -> Answer | None:
        """Answers as a server of the evaluator."""

    def random(self, purpose: str) -> Random:
        """The same for one purpose and installation, so that scores can be repeated."""
        return Random(f"{self.product} {self.variant.name} {purpose}")

    def number(self, purpose: str, low: int = 10, high: int = 9999) -> int:
        return self.random(purpose).randint(low, high)

    def code(self, purpose: str, length: int = 12) -> str:
        return self.random(purpose).randbytes(length).hex()[:length]
