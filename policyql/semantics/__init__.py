"""From the syntax tree to the typed rule. Every error in a file is reported, not only the first."""

from policyql.semantics.definitions import Loader
from policyql.semantics.rules import check_file
from policyql.semantics.scope import report_too_large

__all__ = ["Loader", "check_file", "report_too_large"]
