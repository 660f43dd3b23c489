"""Findings, forms of evidence, groups, walks, clean-ups and definitions."""

from tests.constructs.model import IS_YES, NO, NOT_ON_XRAY, YES, Sent, reply, rule

TOKENS = {"/login": reply("token"), "/in/b/token": YES}

CASES = [
    rule(
        "finding",
        'http a { GET "/" finding loose { severity: high capture seen = body match seen == "yes" '
        'report seen } finding other { match body == "other" } }',
        YES,
        NO,
        ["GET /"],
        reported={"seen": "yes"},
    ),
    rule(
        "for-each",
        f'http a for each path in ["/a", "/b", "/c"] {{ GET path {IS_YES} }} report path',
        {"/b": YES},
        {},
        ["GET /a", "GET /b", "GET /c"],
        reported={"path": "/b"},
    ),
    rule(
        "for-combinations",
        f'http a for x in ["a", "b"], y in ["1", "2"] {{ GET "/" + x + y {IS_YES} }}',
        {"/b1": YES},
        {},
        ["GET /a1", "GET /a2", "GET /b1"],
        ["GET /a1", "GET /a2", "GET /b1", "GET /b2"],
    ),
    rule(
        "report-let",
        f'let kind = "acme" http a {{ GET "/" {IS_YES} }} report kind',
        YES,
        NO,
        ["GET /"],
        reported={"kind": "acme"},
    ),
    rule(
        "steps-for",
        'steps attempt for user in ["a", "b"] { http page { GET "/login" capture token = body } '
        f'http submit {{ GET "/in/\\(user)/\\(token)" {IS_YES} }} }} report user',
        TOKENS,
        TOKENS | {"/in/b/token": NO},
        ["GET /login", "GET /in/a/token", "GET /login", "GET /in/b/token"],
        reported={"user": "b"},
    ),
    rule(
        "walk",
        'http a { GET "/" capture names = extract_all(body, `\\w+`) } '
        f'http b for name in names {{ GET "/\\(name)" {IS_YES} }} report name',
        {"/": reply("x y z"), "/y": YES},
        {"/": reply("x y")},
        ["GET /", "GET /x", "GET /y"],
        reported={"name": "y"},
        refused=NOT_ON_XRAY,
    ),
    rule(
        "clean-up",
        'http a { GET "/" capture id = body } http undo { DELETE "/\\(id)" cleanup: true } '
        f'http b {{ GET "/b" {IS_YES} }}',
        {"/": reply("7"), "/b": YES},
        {"/": reply("7"), "/b": NO},
        ["GET /", "GET /b", Sent("DELETE /7")],
    ),
    rule(
        "scores",
        f'cvss_score: 9.8 epss_score: 0.5 metadata: {{ "seen": ["a", 1] }} http a {{ GET "/" {IS_YES} }}',
        YES,
        NO,
        ["GET /"],
    ),
    rule(
        "walk-of-the-target",
        'http a for part in extract_all(target_url, `127`) { GET "/" + part match body == "yes" }',
        YES,
        NO,
        ["GET /127"],
        refused={"nuclei": "nuclei-flow"} | NOT_ON_XRAY,
    ),
]
