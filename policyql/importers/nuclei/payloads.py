"""A block's `payloads`, as rows of values."""

from itertools import product
from math import prod
from typing import NamedTuple

from policyql import limits
from policyql.diagnostics import quoted
from policyql.importers.nuclei.blocks import REQUEST_KEYS, RequestBlock
from policyql.importers.nuclei.placeholders import render
from policyql.importers.nuclei.scope import Template, TemplateScope
from policyql.importers.nuclei.target import is_domain_name
from policyql.importers.refusal import RefusalError, malformed, too_complex, unsupported_request
from policyql.importers.rules.draft import DraftLoop
from policyql.importers.values import terms
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import TRUE, all_of, operands_of
from policyql.importers.yaml.document import Scalar, YamlMapping, to_text
from policyql.importers.yaml.untyped import as_printed
from policyql.source import Span

_USERS = (*REQUEST_KEYS, "matchers", "extractors")


class Payloads(NamedTuple):
    """A block with no payloads has one empty row."""

    names: list[str]
    rows: list[tuple[Term, ...]]
    # What must hold for the values to be filled in.
    ok: Term
    span: Span
    # The positions of the rows that nuclei can fill in only if the target has a domain name.
    need_domain: frozenset[int] = frozenset()
    # The values of each name, if the rows are every combination of several.
    ranges: tuple[list[Term], ...] = ()

    def loop(self, variables: list[Term], each: bool) -> DraftLoop:
        return DraftLoop(tuple(variables), self.rows, self.span, each, ranges=self.ranges)

    def by_need(self) -> list["Payloads"]:
        """The rows that suit any target, and then the others, with their need in `ok`."""
        if not self.need_domain:
            return [self]
        anywhere = [row for index, row in enumerate(self.rows) if index not in self.need_domain]
        others = [self.rows[index] for index in sorted(self.need_domain)]
        parts = [(anywhere, self.ok), (others, all_of([self.ok, is_domain_name(self.span)]))]
        return [Payloads(self.names, rows, ok, self.span) for rows, ok in parts if rows]


def read_payloads(block: RequestBlock, scope: TemplateScope) -> Payloads:
    written = block.written.mapping("payloads")
    span = block.written.span_of("payloads")
    lists: dict[str, list[Scalar]] = {}
    for name, key in written.keys.items():
        if isinstance(written.values.get(name), YamlMapping):
            raise unsupported_request(
                key.span, "payloads that depend on the scan's aggression cannot be imported"
            )
        if not _is_kept(name, block):
            scope.draft.note(key.span, f"the payload {quoted(name)} is left out: nothing uses it")
        elif isinstance(value := written.values.get(name), Scalar):
            lists[name] = _lines(value, scope.template)
        else:
            lists[name] = list(map(as_printed, written.scalars(name)))
    if not lists:
        return Payloads([], [()], TRUE, span)
    attack = block.written.choice("attack", ("batteringram", "pitchfork", "clusterbomb"))
    if attack == "batteringram" and len(lists) > 1:
        help = "add `attack: pitchfork` to pair the values, or `attack: clusterbomb` to cross them"
        raise malformed(span, "several payloads need an `attack` that combines them", help)
    if block.protocol == "http" and len(block.requests) == 1 and len(lists) > 1:
        lists = _without_unfilled(lists, attack, block, scope.template)
    count = (prod if attack == "clusterbomb" else min)([len(values) for values in lists.values()])
    if count > limits.LOOP_VALUES:
        raise too_complex(span, f"the payloads make more than {limits.LOOP_VALUES:,} requests")
    if count == 0:
        raise unsupported_request(span, "a payload with no values cannot be imported")
    columns = [[render(value, scope) for value in values[:count]] for values in lists.values()]
    rows = list(product(*columns) if attack == "clusterbomb" else zip(*columns, strict=True))
    guards = operands_of("and", all_of(value.ok for column in columns for value in column))
    # A row that needs a domain name must not hold up the others.
    has_domain = is_domain_name()
    need_domain = frozenset(
        index
        for index, row in enumerate(rows if has_domain in guards else ())
        if any(has_domain in operands_of("and", value.ok) for value in row)
    )
    ok = all_of(each for each in guards if each != has_domain)
    is_crossed = attack == "clusterbomb" and len(columns) > 1 and count > 1
    ranges = tuple([value.term for value in column] for column in columns) if is_crossed else ()
    table = [tuple(value.term for value in row) for row in rows]
    return Payloads(list(lists), table, ok, span, need_domain, ranges)


def _without_unfilled(
    lists: dict[str, list[Scalar]], attack: str, block: RequestBlock, template: Template
) -> dict[str, list[Scalar]]:
    """nuclei fills in no payload within another, and skips the rows that have one."""
    others = {name: lists.keys() - {name, *template.variables.names, *template.extracted} for name in lists}
    unfilled = {
        name: {
            index: value
            for index, value in enumerate(values)
            if "{{" in value.text and any(f"{{{{{other}}}}}" in value.text for other in others[name])
        }
        for name, values in lists.items()
    }
    if not any(unfilled.values()) or block.written.flag("skip-variables-check"):
        return lists
    in_any = {index for values in unfilled.values() for index in values}
    kept = {
        name: [
            value
            for index, value in enumerate(values)
            if index not in (unfilled[name] if attack == "clusterbomb" else in_any)
        ]
        for name, values in lists.items()
    }
    if not all(kept.values()):
        return lists
    for values in unfilled.values():
        for value in values.values():
            message = "nuclei fills in no payload within another, so it sends no row with this value"
            template.dead_end(value.span, message, "write the value out, or join the two in the request")
    return kept


def _is_kept(name: str, block: RequestBlock) -> bool:
    """nuclei drops an http payload whose name is nowhere in the JSON of the requests and operators."""
    if block.protocol != "http" or block.mentions(name, *_USERS):
        return True
    mappings = (block.written.mapping("headers"), *block.matchers, *block.extractors)
    return any(name in key for mapping in mappings for key in mapping.keys)


def parallel_setting(block: RequestBlock, span: Span) -> Term | None:
    """The value of `parallel:` for rows that nuclei sends side by side; None if `threads` is 1."""
    threads = block.written.integer("threads")
    if threads <= 0:
        return terms.switch(span)
    limited = min(threads, limits.LOOP_VALUES)
    return terms.number(limited, block.written.span_of("threads")) if threads > 1 else None


def _lines(value: Scalar, template: Template) -> list[Scalar]:
    """A payload that is one string is a list if it has several lines, and else the name of a file."""
    if "\n" in value.text:
        lines = value.text.split("\n")
    else:
        help = "a word list is read only from within the template tree; or list the values here"
        try:
            if template.read_word_list is None:
                raise OSError("only the command line reads files")
            data = template.read_word_list(value.text)
        except OSError as error:
            message = f"cannot read the word list {quoted(value.text)}: {error.strerror or error}"
            raise RefusalError("unreadable-helper", value.span, message, help) from None
        lines = [line for raw in to_text(data).split("\n") if (line := raw.removesuffix("\r"))]
    return [Scalar(line, False, value.span, "") for line in lines[: limits.LOOP_VALUES + 1]]
