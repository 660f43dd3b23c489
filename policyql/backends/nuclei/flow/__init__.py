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

Only a step that decides the rule has matchers that are not `internal`, so each finding is printed once.

`template.lower_with_flow` gets the result of `lets.prepare`. For each of `files.plan_files` it calls
`opening.open_template` and `conditions.lower_steps`, which add to one `draft.TemplateDraft`.

    conditions    `and`, `or`, groups and clean-ups
    steps         one step: its `for` (`loops`), what it sends (the `requests` package), and `judging`
    judging       its operators: `captures`, the lines of `printing`, and their `evidence`
    meta          the payloads that show `report meta(…)`
    recomputed    captures for a clean-up, where nuclei does not hand them on

What differs between kinds of step is in the table of `requests.kinds`.
"""
