"""The diagnostics about what Go's HTTP client and regex library do otherwise."""

import pytest

from policyql.pipeline import analyse

LEAVES = 'match header("Location") contains "far.test"'
LOCATION = "nuclei-unparsable-location"
AWAITED = "nuclei-awaited-body"
OTHER_NOTES = ("nuclei-query-value", "nuclei-verbatim-header")


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (f'{{ GET "/out?to=/%09/far.test" {LEAVES} }}', LOCATION),
        (f'{{ GET "/out?a=1&to=https://far.test%5C.\\(target_host)" {LEAVES} }}', LOCATION),
        (f'{{ GET "/%09/far.test" {LEAVES} }}', LOCATION),
        (f'{{ POST "/out" body: "to=//a%20b@far.test" {LEAVES} }}', LOCATION),
        (f'for to in ["//far.test", `//a\\@far.test`] {{ GET "/?to=" + to {LEAVES} }}', LOCATION),
        ('{ GET "/?to=/%09/far.test" match headers matches `(?im)^location: /\\s/far` }', LOCATION),
        ('{ GET "/" match header("location") startswith `https://far.test\\` }', LOCATION),
        ('{ GET "/" match header("Location") == "/9%" }', LOCATION),
        ('{ GET "/" match header("Location") startswith "/a%2" }', None),
        (f'{{ GET "/out?to=/%09/far.test" verbatim: true {LEAVES} }}', None),
        (f'{{ GET "/out?to=https://far.test/%5C" {LEAVES} }}', None),
        (f'{{ GET "/out?to=/%5Cfar.test" {LEAVES} }}', None),
        (f'{{ GET "/out?to=https://\\(target_host)@far.test" {LEAVES} }}', None),
        (f'{{ GET "/out?to=/%0d%0aX:1" {LEAVES} }}', None),
        ('{ GET "/out?to=/%09/far.test" match body contains "far.test" }', None),
        ('{ HEAD "/" verbatim: true match status == 200 }', AWAITED),
        ('{ PUT "/" verbatim: true match status in [201, 204] }', AWAITED),
        ('{ GET "/" verbatim: true header "Connection": "keep-alive" match status == 304 }', AWAITED),
        ('{ HEAD "/" verbatim: true header "connection": "Close" match status == 200 }', None),
        ('{ GET "/" verbatim: true match status == 200 and length(body) == 204 }', None),
        ('{ HEAD "/" match status == 204 }', None),
        ('{ GET "/" match has_header("connection") }', "nuclei-response-header"),
        ('{ GET "/" match headers icontains "Connection: upgrade" }', "nuclei-response-header"),
        ('{ GET "/" match header("Trailer") == "a" }', "nuclei-response-header"),
        ('{ GET "/" match body contains "Connection: upgrade" }', None),
        ('{ GET "/" capture a = extract(body, `(?<ñ>a)`) }', "nuclei-group-name"),
        ('{ GET "/" capture a = extract_all(body, `(?<ñ>a)`) }', "nuclei-group-name"),
        ('{ GET "/" match body matches `(?P<a_1>é)\\Q(?P<é>\\E` }', None),
        ('{ GET "/" match body matches `[^\\p{C}]` }', "nuclei-unassigned-class"),
        ('{ GET "/" match body matches `\\PC` }', "nuclei-unassigned-class"),
        ('{ GET "/" match body matches `\\p{Cc}\\\\pC\\p{Greek}` }', None),
        ('{ GET "/" match body matches `\\p{^Han}` }', "nuclei-unicode-version"),
    ],
)
def test_what_is_reported(step, code):
    analysis = analyse(f'rule a {{ name: "A" severity: info http a {step} }}', targets=["nuclei"])
    codes = [found.code for found in analysis.diagnostics if found.code not in OTHER_NOTES]
    assert codes == ([code] if code else [])
