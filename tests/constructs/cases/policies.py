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
        findings=[("loose", "high", "seen=yes")],
    ),
    rule(
        "findings",
        'http a { GET "/" match status == 200 capture text = body finding a { match body contains "a" } '
        'finding "B b" { severity: low match body contains "b" report text } '
        'finding c { match body == "c" } }',
        reply("ab"),
        reply("ab", status=404),
        ["GET /"],
        findings=[("B b", "low", "text=ab"), ("a", "info")],
    ),
    rule(
        "findings-with-unlike-evidence",
        'http a { GET "/" match status == 200 capture text? = body finding a { match body contains "a" } '
        'finding b { match body contains "b" report text } }',
        reply("ab"),
        reply("ab", status=404),
        ["GET /"],
        findings=[("a", "info"), ("b", "info", "text=ab")],
        harmless={"nuclei": "nuclei-further-template"},
    ),
    rule(
        "findings-of-a-post",
        'http a { POST "/" body: "x" finding a { match body == "a" } '
        'finding b { severity: low match body == "b" } }',
        reply("b"),
        NO,
        [Sent("POST /", body="x")],
        findings=[("b", "low")],
        harmless={"xray": "xray-repeated-request", "nuclei": "nuclei-repeated-request"},
    ),
    rule(
        "finding-of-an-earlier-step",
        f'http a {{ GET "/" finding seen {{ match status == 200 }} }} http b {{ GET "/b" {IS_YES} }}',
        YES,
        NO,
        ["GET /", "GET /b"],
        findings=[("seen", "info")],
    ),
    rule(
        "report-list",
        'http a { GET "/" capture words = extract_all(body, `\\w+`) } report words',
        reply("a b a"),
        reply(""),
        ["GET /"],
        findings=[(None, "info", "words=a", "words=b")],
        refused=NOT_ON_XRAY,
    ),
    rule(
        "report-bare",
        'http a { GET "/" capture text = body } report bare(text)',
        reply("3.1"),
        reply(""),
        ["GET /"],
        findings=[(None, "info", "3.1")],
        moot={"xray": "its evidence is a map, so every value has a name"},
    ),
    rule(
        "definitions",
        "run ask(paths)",
        {"/b": YES},
        {},
        ["GET /a", "GET /b"],
        before='let paths = ["/a", "/b"] define says(word: string) = body == word '
        'define ask(all: list) { http a for path in all { GET path match says("yes") } }',
    ),
    rule(
        "for-each",
        f'http a for each path in ["/a", "/b", "/c"] {{ GET path {IS_YES} }} report path',
        {"/a": YES, "/c": YES},
        {},
        ["GET /a", "GET /b", "GET /c"],
        findings=[(None, "info", "path=/a"), (None, "info", "path=/c")],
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
        "clean-up-with-a-constant-capture",
        f'http a {{ GET "/" capture id = "7" {IS_YES} }} http undo {{ DELETE "/\\(id)" cleanup: true }} '
        "report id",
        YES,
        NO,
        ["GET /", "DELETE /7"],
        ["GET /"],
        reported={"id": "7"},
    ),
    rule(
        "clean-up-after-a-computed-header",
        f'input token = "t" http a {{ GET "/" header "X-A": token {IS_YES} }} '
        'http undo { DELETE "/" cleanup: true }',
        YES,
        NO,
        ["GET /", "DELETE /"],
        harmless={"nuclei": "nuclei-needless-cleanup"},
    ),
    rule(
        "scores",
        f"policy: true cvss_score: 9.8 epss_score: 0.5 epss_percentile: 0.9 "
        f'metadata: {{ "seen": ["a", 1] }} http a {{ GET "/" {IS_YES} }}',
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
