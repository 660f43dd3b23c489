"""What the translations of both scanners' functions share."""

from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible, derived
from policyql.importers.values.kinds import Term
from policyql.source import Span


class BaseCall:
    """A call whose arguments have been translated. It fails if any of them does."""

    def __init__(self, name: str, arguments: list[Fallible], draft: RuleDraft, span: Span) -> None:
        self.name = name
        self.arguments = arguments
        self.draft = draft
        self.span = span

    def builtin(self, function: str, *arguments: Term) -> Term:
        return terms.call(function, self.span, *arguments)

    def applied(self, function: str, *arguments: Term) -> Fallible:
        """The call as one built-in."""
        return self.result(self.builtin(function, *arguments))

    def literal(self, value: bytes) -> Term:
        return terms.text(value, self.span)

    def result(self, term: Term, *guards: Term) -> Fallible:
        """The call also fails unless the guards hold."""
        return derived(term, [*self.arguments, *(Fallible(term, guard) for guard in guards)])

    def decoded(self, function: str, encoded: Term) -> Fallible:
        """A scanner's decoder fails where a rule's gives the empty text."""
        plain = self.builtin(function, encoded)
        doubtful = encoded
        if function == "hex_decode":
            # What `hex` wrote is whole pairs of digits. It may hold the callback host, too.
            parts = [part for part in terms.parts_of(encoded) if not part.is_call("hex")]
            doubtful = terms.concat(parts, self.span)
        decodes = terms.is_filled(self.builtin(function, doubtful))
        is_valid = terms.any_of([decodes, terms.negation(terms.is_filled(doubtful))])
        return self.result(plain, is_valid)

    def whole_number(self, digits: Term) -> Fallible:
        """A scanner's conversion fails where a rule's gives 0."""
        if digits.is_call("string"):
            return self.result(digits.args[0])
        is_number = terms.search("matches", digits, self.literal(rb"^-?[0-9]+$"), self.span)
        return self.result(self.builtin("int", digits), is_number)
