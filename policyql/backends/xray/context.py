"""What lowering one PoC keeps track of, and the names that come from the target or the callback server."""

from collections.abc import Collection
from typing import NamedTuple

from policyql import ir
from policyql.backends.xray.expressions import cel
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.regexp2 import GROUP, Translator, or_empty
from policyql.backends.xray.expressions.text import group_of
from policyql.backends.xray.refusal import UnsupportedError, within_limits
from policyql.backends.xray.variables import PocVariables
from policyql.backends.xray.work import WorkBudget
from policyql.diagnostics import Report, quoted
from policyql.functions.shapes import ALPHANUMERIC, HOST, SCHEME, made_of
from policyql.functions.steps import HTTP, StepKind

CALLBACK_SECONDS = 5
TARGET_NAMES = ("target_url", "target_scheme", "target_host", "target_hostname", "target_port")
# xray gives an IPv6 address without its brackets here.
_HOSTNAME = made_of(ALPHANUMERIC + b".-_:", 1)
_ENCODED_PATH = made_of(ALPHANUMERIC + b"%!$&'()*+,-./:;=@[]_~")._replace(stray_percent=False)
_SCHEME = Cel("request.url.scheme", "string", SCHEME)
_AUTHORITY = Cel("request.url.host", "string", HOST)


class RuleState(NamedTuple):
    """What all the PoCs of one rule share."""

    report: Report
    work: WorkBudget
    patterns: Translator
    # The words that the rule's own text holds between braces.
    literal_names: Collection[str]


class Context:
    def __init__(self, variables: PocVariables, kind: StepKind, shared: RuleState) -> None:
        self.variables = variables
        self.kind = kind
        self.report = shared.report
        self.work = shared.work
        self.patterns = shared.patterns
        # The variables for lets, inputs and earlier steps' captures, by the rule's own names.
        self.named: dict[str, Cel] = {}
        # By the identity of the call, since two that are spelled alike give different values.
        self._drawn: dict[int, Cel] = {}

    def drawn_once(self, call: ir.Call, value: Cel) -> Cel:
        """A variable for a random value. A guard spells its operand twice, and would draw it twice."""
        if id(call) not in self._drawn:
            self._drawn[id(call)] = self.variables.define(
                self.variables.fresh("random"), within_limits(value, call.span)
            )
        return self._drawn[id(call)]

    def target(self, call: ir.Call) -> Cel:
        """Computed in `set`: within a rule, `request` is the request just sent."""
        if self.kind is not HTTP:
            message = f"xray does not give a {self.kind.name} rule {quoted(call.function)}"
            raise UnsupportedError(call.span, message, "use an `input` for it")
        return self.variables.holding(_target(call.function), call.function)

    def callback_host(self) -> Cel:
        domain = Cel(f"{self._reverse().text}.domain", "string", made_of(ALPHANUMERIC + b".-", 1))
        return self.variables.holding(domain, "reverse_domain")

    def called_back(self) -> Cel:
        return cel.method(self._reverse(), "wait", cel.number(CALLBACK_SECONDS))

    def _reverse(self) -> Cel:
        return self.variables.holding(cel.call("newReverse", "object"), "reverse")


def _target(name: str) -> Cel:
    match name:
        case "target_scheme":
            return _SCHEME
        case "target_host":
            return _AUTHORITY
        case "target_hostname":
            return Cel("request.url.domain", "string", _HOSTNAME)
        case "target_port":
            port = Cel("request.url.port", "string")
            usual = cel.choice(
                cel.relation(_SCHEME, "==", cel.string("https")), cel.number(443), cel.number(80)
            )
            return cel.choice(cel.is_present(port), cel.call("int", "int", port), usual)
    # From the request line, since `request.url.path` may have been decoded.
    base = group_of(or_empty(rf"^[A-Z]+ (?P<{GROUP}>[^ ?]*?)/?[ ?]"), Cel("request.raw", "bytes"))
    return cel.concat([_SCHEME, cel.string("://"), _AUTHORITY, base.knowing(_ENCODED_PATH)])
