"""Checks a backend's document against its JSON Schema."""

from collections.abc import Callable
from functools import cache

from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for

from policyql.backends.target import Document, Target


def schema_faults(document: Document, target: Target) -> list[str]:
    if target.schema is None:
        return []
    errors = (best_match([error]) or error for error in _validator(target.schema).iter_errors(document))
    return [f"{error.json_path}: {error.message[:200]}" for error in errors]


@cache
def _validator(load_schema: Callable[[], Document]) -> Validator:
    schema = load_schema()
    return validator_for(schema)(schema)
