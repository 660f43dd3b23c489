"""The template of a rule with one request: one block and no flow, as a person would write it.

    http page {                                     http:
      GET "/about"                                    - method: GET
      match status == 200                               path: ["{{BaseURL}}/about"]
      capture v? = extract_all(body, `v([0-9]+)`)       matchers: [{type: status, status: [200]}]
    }                                                   extractors:
    report bare(v)                                        - {type: regex, group: 1, regex: ["v([0-9]+)"]}

nuclei sends one request for all such templates whose requests are equal, and calls them a *cluster*. The
first, its *leader*, decides all else about the request, and its variables are seen by the others. So these
templates keep no state: a run of their operators reads only the response and what that same run has set.

    template     whether a rule can do without a flow, and its block
    meta         the payloads that show `report meta(…)`
    lines        the step's findings as lines of output, with captures written out
    operators    matchers and extractors for those lines
    sharing      what keeps the block exact in a cluster, and the comments that say so
"""
