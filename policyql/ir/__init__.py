"""The typed rule, which backends, lints and the evaluator read. Use as `from policyql import ir`."""

from policyql.functions.types import Type, Value
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Concat,
    Constant,
    Expression,
    Item,
    Logic,
    Member,
    Not,
    Quantified,
    Received,
    Search,
    Variable,
)
from policyql.ir.rule import (
    Branch,
    Capture,
    Clause,
    Condition,
    Finding,
    Header,
    HttpRequest,
    Info,
    Input,
    Let,
    Loop,
    Match,
    Repeat,
    Reply,
    Request,
    Rule,
    Run,
    Step,
    TcpRequest,
    Test,
    TlsRequest,
)

__all__ = [
    "Arithmetic", "Branch", "Call", "Capture", "Clause", "Compare", "Concat", "Condition", "Constant",
    "Expression", "Finding", "Header", "HttpRequest", "Info", "Input", "Item", "Let", "Logic", "Loop",
    "Match", "Member", "Not", "Quantified", "Received", "Repeat", "Reply", "Request", "Rule", "Run", "Search",
    "Step", "TcpRequest", "Test", "TlsRequest", "Type", "Value", "Variable",
]  # fmt: skip
