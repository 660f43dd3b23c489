"""The typed rule, which backends, lints and the evaluator read. Use as `from policyql import ir`."""

from policyql.functions.types import Type, Value
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Concat,
    Constant,
    Expression,
    Logic,
    Member,
    Not,
    Search,
    Variable,
)
from policyql.ir.rule import (
    Branch,
    Capture,
    Condition,
    Header,
    HttpRequest,
    Info,
    Input,
    Let,
    Loop,
    Match,
    Reply,
    Request,
    Rule,
    Run,
    Step,
    TcpRequest,
    Test,
)

__all__ = [
    "Arithmetic", "Branch", "Call", "Capture", "Compare", "Concat", "Condition", "Constant", "Expression",
    "Header", "HttpRequest", "Info", "Input", "Let", "Logic", "Loop", "Match", "Member", "Not", "Reply",
    "Request", "Rule", "Run", "Search", "Step", "TcpRequest", "Test", "Type", "Value", "Variable",
]  # fmt: skip
