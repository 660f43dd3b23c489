"""Folds requests that are alternatives to each other into one step with a `for`."""

from collections.abc import Iterator, Sequence

from policyql.importers.rules.draft import DraftLoop, DraftRequest, RuleDraft
from policyql.importers.values.terms import STRING, Term, loop_variable, text_value
from policyql.importers.yaml.document import to_text


def merge_alternatives(
    requests: Sequence[DraftRequest], draft: RuleDraft
) -> Iterator[tuple[int, DraftRequest, DraftLoop | None]]:
    """One step for each run of requests that differ in just one value, with the index where it starts.

    Each result must become the draft's next step before another is asked for.
    """
    start = 0
    while start < len(requests):
        first, end = requests[start], start + 1
        column = _only_difference(first, requests[end]) if end < len(requests) else None
        if column is None:
            yield start, first, None
        else:
            while end < len(requests) and _only_difference(first, requests[end]) == column:
                end += 1
            yield start, *_looped(requests[start:end], column, draft.step_count + 1)
        start = end


def _only_difference(first: DraftRequest, second: DraftRequest) -> int | None:
    if not first.path or first.method != second.method or _labels(first) != _labels(second):
        return None
    columns = [index for index, (a, b) in enumerate(zip(first.values, second.values, strict=True)) if a != b]
    if len(columns) != 1 or _labels(first)[columns[0]] == "redirects":
        return None
    return columns[0] if first.values[columns[0]].type is STRING else None


def _labels(request: DraftRequest) -> list[str]:
    """A name for each of the request's values."""
    return [
        "path",
        *(to_text(text_value(name)) for name, _ in request.headers),
        *(name for name, _ in request.fields),
    ]


def _looped(requests: Sequence[DraftRequest], column: int, number: int) -> tuple[DraftRequest, DraftLoop]:
    request = requests[0]
    label = _labels(request)[column]
    variable = loop_variable("payload" if label == "body" else label, number, request.span)
    values = [variable if index == column else value for index, value in enumerate(request.values)]
    rows: list[tuple[Term, ...]] = [(each.values[column],) for each in requests]
    return request.with_values(values), DraftLoop((variable,), rows, request.span)
