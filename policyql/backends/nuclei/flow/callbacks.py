"""One callback host for a whole rule, although each of nuclei's markers gives a new one.

An interactsh host is 20 characters that name the scan, 13 random ones, and the server's domain. The flow
draws 13 of its own, and every use puts them into a marker's host. nuclei listens only for the marker's
own host, so early callbacks are kept until the last step says to listen for the shared one.
"""

from policyql.backends.nuclei.expressions.calls import PROTOCOL
from policyql.backends.nuclei.expressions.quoting import CALLBACK_MARKER, call, choice, quote, substitution
from policyql.backends.nuclei.expressions.scope import (
    CALLBACK,
    EMPTY_MARKER,
    PRINTS,
    DslBinding,
    DslPlace,
    DslScope,
    Recipe,
)
from policyql.backends.nuclei.flow import script
from policyql.functions import shapes

# No name in a rule has a capital, so this cannot clash.
_NONCE = "NONCE"
_NONCE_LENGTH = 13
_NONCE_ALPHABET = "ybndrfg8ejkmcpqxot1uwisza345h769"


def share_host(flow: script.FlowScript) -> dict[str, DslBinding]:
    nonce = flow.helper("randomString", str(_NONCE_LENGTH), script.literal(_NONCE_ALPHABET))
    flow.setup.append(script.assign(_NONCE, nonce))
    return {
        CALLBACK: DslBinding("", shapes.CALLBACK_HOST, Recipe(_shared_host)),
        EMPTY_MARKER: DslBinding(substitution(CALLBACK_MARKER, ".+", ""), shapes.made_of(b"")),
    }


def listen(scope: DslScope) -> None:
    """nuclei listens for the host in each variable whose name starts like a marker's."""
    scope.extractors.compute("interactsh-url-shared", scope.read(CALLBACK))


def forget_failures(prints: str, scope: DslScope) -> None:
    """Empties `error` on the callback for which the DSL `prints` holds.

    If any request of a flow fails, nuclei puts that into the `error` of every block when the flow ends, and
    then drops a finding that a callback brings later. Any other callback must give no internal value.
    """
    # nuclei also listens after an http request that failed. That one's error must stay.
    answered = ["status_code > 0"] if scope.place in (DslPlace.RESPONSE, DslPlace.BARE) else []
    holds = " && ".join([f'{PROTOCOL} != ""', *answered, prints])
    scope.extractors.add("dsl", PRINTS, choice(holds, '"x"', '""'))
    # Only a regex extractor can give an empty value.
    scope.extractors.add("regex", "error", "^", part=PRINTS)


def _shared_host(scope: DslScope) -> str:
    fresh = CALLBACK_MARKER if scope.place is DslPlace.REQUEST else "[interactsh-url]"
    code = call("replace_regex", fresh, quote(rf"\w{{{_NONCE_LENGTH}}}(\..*)"), f'{_NONCE} + "$1"')
    if scope.place is DslPlace.REQUEST:
        return code
    # The word `interactsh` in a matcher would make nuclei wait for a callback.
    name = scope.extractors.fresh(CALLBACK)
    scope.extractors.compute(name, code)
    return name
