"""Folds requests that are alternatives to each other into one step with a `for`."""

from collections.abc import Iterator, Sequence

from policyql.importers.rules.draft import DraftLoop, DraftRequest, HttpDraft, RuleDraft
from policyql.importers.values.terms import STRING, Term, loop_variable, text_value
from policyql.importers.yaml.document import to_text


def merge_alternatives(
    requests: Sequence[DraftRequest], draft: RuleDraft
) -> Iterator[tuple[int, DraftRequest, DraftLoop | None]]:
    """One step for each run of http requests that differ in just one value, with the index where it starts.

    Each result must become the draft's next step before another is asked for.
    """
    start = 0
    while start < len(requests):
        first = requests[start]
        end, column = _run_from(start, requests)
        if isinstance(first, HttpDraft) and column is not None:
            rows: list[tuple[Term, ...]] = [(each.values[column],) for each in requests[start:end]]
            variable = _variable_for(first, column, draft.next_step)
            values = first.values
            values[column] = variable
            yield start, first.with_values(values), DraftLoop((variable,), rows, first.span)
        else:
            yield start, first, None
        start = end


def _run_from(start: int, requests: Sequence[DraftRequest]) -> tuple[int, int | None]:
    """Where the run of similar requests ends, and the value in which they differ; None for a run of one."""
    first, end = requests[start], start + 1
    column = _only_difference(first, requests[end]) if end < len(requests) else None
    while column is not None and end < len(requests) and _only_difference(first, requests[end]) == column:
        end += 1
    return end, column


def _only_difference(first: DraftRequest, second: DraftRequest) -> int | None:
    """The index in `values` of the one string in which two http requests differ."""
    if not (isinstance(first, HttpDraft) and isinstance(second, HttpDraft)):
        return None
    if first.method != second.method or _labels(first) != _labels(second):
        return None
    columns = [index for index, (a, b) in enumerate(zip(first.values, second.values, strict=True)) if a != b]
    if len(columns) != 1 or _labels(first)[columns[0]] == "redirects":
        return None
    return columns[0] if first.values[columns[0]].type is STRING else None


def _labels(request: HttpDraft) -> list[str]:
    """A name for each of the request's values."""
    return [
        "path",
        *(to_text(text_value(name)) for name, _ in request.headers),
        *(name for name, _ in request.fields),
    ]


def _variable_for(request: HttpDraft, column: int, step: int) -> Term:
    label = _labels(request)[column]
    return loop_variable("payload" if label == "body" else label, step, request.span)
