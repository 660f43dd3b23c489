"""Turns steps into blocks, and the rule's condition into the `flow:` script that runs them.

A *block* is one entry of a template's `http:` or `tcp:` list: a request, with the matchers and extractors
(nuclei's *operators*) that judge its answer. The *flow* is JavaScript in which `http("id")` runs a block
and says whether it matched. These two steps:

    http login { GET "/login"           capture token = extract(body, `t=([0-9]+)`) }
    http admin { GET "/admin/" + token  match status == 200 }

become, in outline:

    flow: http("login") && http("admin");
    http:
      - id: login
        path: ["{{BaseURL}}/login"]
        extractors: [{type: regex, name: Token, internal: true, ...}]
        matchers: [{type: dsl, dsl: ['Token != ""'], internal: true}]
      - id: admin
        path: ["{{BaseURL}}/admin/{{Token}}"]
        matchers: [{type: status, status: [200]}]

Only a step that decides the rule has matchers that are not `internal`, so there is one finding.

`template.lower_rule` calls `lets.prepare`, then `opening.open_template`, then `steps.lower_step` for each
step. The last two add to one `draft.TemplateDraft`. A step is made of `loops` (its `for`), `judging` (its
operators) and the `requests` package (what it sends).

What differs between kinds of step is in the table of `requests.kinds`.
"""
