"""`report meta(…)` and `parallel:`."""

from policyql.evaluator import Answer
from tests.constructs.model import IS_YES, NO, VARIES, YES, reply, rule, tcp

USERS = 'for user in ["ann", "bob"]'
BOTH = ["GET /ann", "GET /bob"]


def login(loop=USERS, more=""):
    return f'http login {loop} {{ GET "/\\(user)" {more} {IS_YES} }}'


CASES = [
    rule(
        "meta-of-a-row",
        f"{login()} report meta(user)",
        {"/bob": YES},
        NO,
        BOTH,
        reported={"user": "bob"},
        meta=[{"user": "bob"}],
    ),
    rule(
        "meta-under-a-key",
        f'{login()} report meta(user, "login-Name")',
        {"/ann": YES},
        NO,
        ["GET /ann"],
        BOTH,
        reported={"user": "ann"},
        meta=[{"login-Name": "ann"}],
    ),
    rule(
        "meta-beside-evidence",
        f"{login(more='capture said = body')} report meta(user), said",
        {"/bob": YES},
        NO,
        BOTH,
        reported={"user": "bob", "said": "yes"},
        meta=[{"user": "bob"}],
    ),
    rule(
        "meta-of-a-let-and-an-input",
        f'{VARIES} input realm let empty = "" let size = 3 http page {{ GET "/" {IS_YES} }} '
        'report meta(text), meta(realm, "len"), meta(empty), meta(size)',
        YES,
        NO,
        ["GET /"],
        inputs={"realm": b"main"},
        reported={"text": "v", "realm": "main", "size": 3},
        meta=[{"text": "v", "len": "main", "size": "3"}],
    ),
    rule(
        "meta-of-an-earlier-step",
        f'{login()} http page {{ GET "/page" {IS_YES} }} report meta(user)',
        {"/bob": YES, "/page": YES},
        {"/bob": YES},
        [*BOTH, "GET /page"],
        reported={"user": "bob"},
        meta=[{"user": "bob"}],
    ),
    rule(
        "meta-of-a-walked-list",
        'http index { GET "/" capture users = json_all(".[]") } '
        f"{login('for user in users')} report meta(user)",
        {"/": reply('["ann", "bob"]'), "/bob": YES},
        {"/": reply('["ann", "bob"]')},
        ["GET /", *BOTH],
        reported={"user": "bob"},
        meta=[{"user": "bob"}],
        refused={"xray": "xray-unsupported"},
    ),
    rule(
        "meta-on-tcp",
        f"tcp login {USERS} {{ send: user {IS_YES} }} report meta(user)",
        lambda message: Answer(body=b"yes" if message.data == b"bob" else b"no"),
        Answer(body=b"no"),
        [tcp("ann"), tcp("bob")],
        reported={"user": "bob"},
        meta=[{"user": "bob"}],
    ),
    # The two rows send the same request, so their order cannot show.
    rule(
        "parallel",
        f'http login for each user in ["ann", "bob"] {{ GET "/" parallel: 2 {IS_YES} }} report meta(user)',
        YES,
        NO,
        ["GET /", "GET /"],
        meta=[{"user": "ann"}, {"user": "bob"}],
        findings=[(None, "info")] * 2,
        moot={"xray": "each row has a PoC of its own, which shows meta as evidence"},
    ),
    rule(
        "parallel-tried-in-turn",
        f"{login(more='parallel: true')} report user",
        {"/bob": YES},
        NO,
        BOTH,
        reported={"user": "bob"},
        harmless={"nuclei": "nuclei-rows-in-turn"},
    ),
]
