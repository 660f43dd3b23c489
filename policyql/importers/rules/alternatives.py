"""Folds requests that are alternatives to each other into one step with a `for`."""

from collections.abc import Iterator, Sequence

from policyql.importers.rules.draft import DraftLoop, DraftRequest, HttpDraft, RuleDraft
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import STRING, loop_variable, text_value
from policyql.importers.yaml.document import to_text


def merge_alternatives(
    requests: Sequence[DraftRequest], draft: RuleDraft, each: bool = False
) -> Iterator[tuple[int, DraftRequest, DraftLoop | None]]:
    """One step for each run of http requests that differ in just one value, with the index where it starts.

    With `each`, they may differ in several, since only a loop can give a finding for every request.
    Each result must become the draft's next step before another is asked for.
    """
    start = 0
    while start < len(requests):
        first = requests[start]
        end, columns = _run_from(start, requests, each)
        if isinstance(first, HttpDraft) and columns:
            rows = [tuple(request.values[column] for column in columns) for request in requests[start:end]]
            variables = tuple(_variable_for(first, column, draft.next_step) for column in columns)
            values = first.values
            for column, variable in zip(columns, variables, strict=True):
                values[column] = variable
            yield start, first.with_values(values), DraftLoop(variables, rows, first.span, each)
        else:
            yield start, first, None
        start = end


def _run_from(start: int, requests: Sequence[DraftRequest], each: bool) -> tuple[int, list[int]]:
    """Where the run of similar requests ends, and the values in which they differ."""
    end = start + 1
    columns: set[int] = set()
    while end < len(requests) and (differing := _differences(requests[start], requests[end])) is not None:
        if not each and (not differing or len(columns | differing) > 1):
            break
        columns |= differing
        end += 1
    # Requests that are all alike stay apart.
    return (end, sorted(columns)) if columns else (start + 1, [])


def _differences(first: DraftRequest, second: DraftRequest) -> set[int] | None:
    """The indexes in `values` of the strings in which two http requests differ; None if more does."""
    if not (isinstance(first, HttpDraft) and isinstance(second, HttpDraft)):
        return None
    labels, values = _labels(first), first.values
    if first.method != second.method or labels != _labels(second):
        return None
    columns = {index for index, (a, b) in enumerate(zip(values, second.values, strict=True)) if a != b}
    can_vary = all(
        values[index].type is STRING and labels[index] != "redirects" and labels.count(labels[index]) == 1
        for index in columns
    )
    return columns if can_vary else None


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
