"""A template in the making."""

from collections import ChainMap, Counter

from policyql.backends.nuclei import script
from policyql.backends.nuclei.scope import Binding, Extractors, Place, Scope
from policyql.backends.target import Document


class Draft:
    def __init__(self) -> None:
        self.flow = script.Script()
        self.blocks: dict[str, list[Document]] = {"http": [], "tcp": [], "javascript": []}
        # Inputs, lets, and the captures of the steps so far.
        self.bindings: dict[str, Binding] = {}
        # For those captures, the code that gives their text.
        self.evidence: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def scope(self, place: Place, loop: dict[str, Binding] | None = None) -> Scope:
        """For a new block."""
        return Scope(place, ChainMap(loop or {}, self.bindings), Extractors(self._counts))

    def prelude(self, name: str, extractors: Extractors, wait: int = 0) -> list[str]:
        """Statements that compute values and sleep, through a javascript block, which sends nothing."""
        seconds, rest = divmod(wait, 1000)
        lines = [self.flow.helper("pause", str(rest)) + ";"] if rest else []
        # Such a block copies every variable under its id, except those whose names start with a protocol.
        # With any other id, each run would double their number.
        name = f"javascript-{name}"
        block: Document = {"id": name, "code": "true"}
        if seconds:
            block["matchers"] = [{"type": "dsl", "dsl": [f"wait_for({seconds})"], "internal": True}]
        if extractors.documents:
            block["extractors"] = extractors.documents
        if seconds or extractors.documents:
            self.blocks["javascript"].append(block)
            lines.append(f"javascript({script.literal(name)});")
        return lines
