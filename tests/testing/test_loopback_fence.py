import pytest

from policyql.engines.loopback.fence import Fence
from policyql.engines.loopback.server import Endpoint
from policyql.evaluator import Answer, HttpMessage, Outcome
from tests.evaluator.running import redirect, rule_of


@pytest.mark.parametrize(
    ("answer", "withheld"),
    [
        (redirect(b"//far.test"), True),
        (Answer(302, (("X-A", b"a\r\nLocation: //far.test"),)), True),
        (redirect(b"//127.0.0.1:1/a"), False),
        (redirect(b"//far.test", 300), False),
        (redirect(b"//far.test\\"), False),
    ],
)
def test_an_unforeseen_redirect_is_withheld_if_a_scanner_would_leave_by_it(answer, withheld):
    rule = rule_of('http a { GET "/" redirects: true }')
    fence = Fence(lambda message: answer, rule, Outcome([], [], {}), Endpoint(1))
    assert (fence(HttpMessage("GET", b"/")), fence.crossed) == (None if withheld else answer, withheld)
