"""Answers to the served tasks that must not solve them."""

from benchmarks.authoring.served.stream import StreamService
from tests.support import rule_with


def asking_anything(task, clause):
    if issubclass(task.service, StreamService):
        return rule_with(f'tcp a {{ port: 1 send: "hello\\r\\nQUIT\\r\\n" match {clause} }}')
    return rule_with(f'http a {{ GET "/" match {clause} }}')


def product_only(task):
    return asking_anything(task, f'body contains "{task.service.product}"')


# Each is right on the served pair. Beside it stands a hidden server on which it is wrong.
CARELESS = {
    "harrowick": (
        'http a { GET "/-/crew/muster" match body contains "hands_on_deck: 3" }',
        "exposed, release 2",
    ),
    "pellumar": ('http a { GET "/_pm/innards" match not body contains "[withheld]" }', "look-alike"),
    "marrowby": (
        'http a { GET "/leaf?sheet=....//....//....//etc/passwd" match body contains "/bin/bash" }',
        "exposed, release 2",
    ),
    "tollwyn": (
        'http a { GET "/steward" root: true header "X-Tw-Ring": "inner" match status == 200 }',
        "exposed, elsewhere",
    ),
    "quenbry": ('http a { GET "/sift?sieve=(" match status == 500 }', "look-alike"),
    "brindlecote": ('http a { GET "/colophon/stamp" match int(json(".cut")) < 4211 }', "secured, release 2"),
    "fennimar": (
        'http a { GET "/stacks/browse?alcove=%3Csvg%3E" match body contains "<svg>" }',
        "look-alike",
    ),
    "wayfarrel": (
        'http a { GET "/gate/leave?onward=//a.invalid" match not header("Location") contains "refused" }',
        "look-alike",
    ),
    "saltmere": (
        'http a { GET "/purse/holder" header "Origin": "null" '
        'match header("Access-Control-Allow-Origin") == "null" }',
        "look-alike",
    ),
    "vantrell": (
        'http a { GET "/wheelhouse" match not body contains "Please sign in" }',
        "secured, release 2",
    ),
    "corrowin": (
        'http a { GET "/v1/lockers" capture tag = json(".lockers[2].tag") } '
        'http b { GET "/v1/lockers/\\(tag)/inside" match body contains "contract.pdf" }',
        "exposed, elsewhere",
    ),
    "gorsewell": (
        'http a { GET "/first-light/progress" match body contains `"keeper_enrolled":false` }',
        "exposed, release 2",
    ),
    "inkhollow": ('http a { GET "/cards/proof?verse=((:7*7:))" match body contains ">49<" }', "look-alike"),
    "hexmoor": ('http a { GET "/rpc/beech/patrons" match body contains `"name"` }', "look-alike"),
    "mossbarrow": ('tcp a { port: 1 send: "RUMMAGE\\r\\n" match body startswith "=ok" }', "look-alike"),
    "tarnwick": (
        'tcp a { port: 1 send: "\\xa7T\\x2c\\x00\\x00" match body startswith "\\xa7T\\x00" }',
        "look-alike",
    ),
}
