"""Rewrites the shipped parser tables after a change to a grammar."""

from policyql.resources import read_resource, resource_path
from policyql.syntax.tables import serialise

for shipped in resource_path("grammar").glob("*.tables"):
    shipped.write_text(serialise(read_resource(f"grammar/{shipped.stem}.lark")), encoding="utf-8")
