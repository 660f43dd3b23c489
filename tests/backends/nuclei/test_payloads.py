"""`report meta(…)` and `parallel:` as payloads: the form of the templates, and what nuclei does with them."""

import time
from itertools import product

import pytest

from tests.backends.nuclei.support import codes, compiled, moved, reply, scan_server, template

LOGINS = 'user, password in [["admin", "admin"], ["root", ""], ["guest", "a&b"]]'
SIGN_IN = 'POST "/login" form: { "u": user, "p": password } match body contains "welcome"'
SHOWN = "report meta(user), meta(password)"


def scan(items, answer, *arguments):
    """The `meta` of each finding, and the messages that the server got."""
    lines, received = scan_server([compiled(items)[1]], answer, *arguments)
    assert not any("extracted-results" in line for line in lines)
    return [line.get("meta") for line in lines], received


def welcomes(*users, headers=()):
    def answer(message):
        return reply("welcome" if any(user.encode() in message.body for user in users) else "no", *headers)

    return answer


def test_a_loop_that_is_shown_whole_is_the_customary_block():
    document = template(f"http login for {LOGINS} {{ {SIGN_IN} }} {SHOWN}")
    [block] = document["http"]
    assert "flow" not in document
    assert block["payloads"] == {"user": ["admin", "root", "guest"], "password": ["admin", "", "a&b"]}
    assert (block["attack"], block["threads"], block["stop-at-first-match"]) == ("pitchfork", 1, True)
    assert block["body"].startswith("u={{user}}&p=")


def test_a_variable_that_is_not_shown_is_no_payload():
    rule = f"http login for {LOGINS} {{ {SIGN_IN} }} report meta(user)"
    assert scan(rule, welcomes("root"))[0] == [{"user": "root"}]


def test_for_stops_at_the_first_row_that_matches():
    found, received = scan(f"http login for {LOGINS} {{ {SIGN_IN} }} {SHOWN}", welcomes("root", "guest"))
    assert found == [{"user": "root", "password": ""}]
    assert [message.body for message in received] == [b"u=admin&p=admin", b"u=root&p="]


@pytest.mark.parametrize("test", ["status == 200", 'json(".ok") != "false"'])
def test_a_value_from_a_row_that_fails_does_not_end_the_loop(test):
    def answer(message):
        return reply("welcome") if b"guest" in message.body else reply("{}", "Error: denied")

    rule = f"http login for {LOGINS} {{ {SIGN_IN} match {test} }} {SHOWN}"
    assert scan(rule, answer)[0] == [{"user": "guest", "password": "a&b"}]


def test_a_header_cannot_replace_a_variable_that_a_clause_reads():
    rule = """http page for each user in ["ann", "bob"] { GET "/" + user match body contains user }
        report meta(user)"""
    assert scan(rule, lambda _: reply("bob", "User: bob"))[0] == [{"user": "bob"}]


@pytest.mark.parametrize("key", ["len", "user-name", "userName", "true"])
def test_any_key_can_be_sent(key):
    rule = f"""http page for each name in ["a b", "c"] {{
        POST "/" header "X": name body: base64(name) match status == 200 }} report meta(name, "{key}")"""
    found, received = scan(rule, lambda _: reply())
    assert found == [{key: "a b"}, {key: "c"}]
    assert [message.body for message in received] == [b"YSBi", b"Yw=="]


@pytest.mark.parametrize("text", ["{{BaseURL}}", r"a\r\nb\nc", "§x§", "{{md5(1)}}", "007", ""])
def test_a_value_is_shown_as_it_is(text):
    rule = f"""let fixed = "{text}" http page for each row in ["{text}", "x"] {{
        POST "/" body: "=" + row match status == 200 }} report meta(row), meta(fixed)"""
    value = text.replace(r"\r", "\r").replace(r"\n", "\n")
    found, received = scan(rule, lambda _: reply())
    assert found == [{"row": value, "fixed": value}, {"row": "x", "fixed": value}]
    assert received[0].body == b"=" + value.encode()


@pytest.mark.parametrize("step", ['GET "/"', 'GET "/" wait: 1ms'], ids=["flowless", "in a flow"])
def test_a_value_of_any_type_is_shown_as_text(step):
    rule = f"""let flag = true let limit = 2s let release = version("1.2") let count = 0 - 7
        http page {{ {step} match status == 200 }}
        report meta(flag), meta(limit), meta(release), meta(count)"""
    assert scan(rule, lambda _: reply())[0] == [
        {"flag": "true", "limit": "2000", "release": "1.2", "count": "-7"}
    ]


def test_a_path_is_encoded_only_if_some_row_needs_that():
    def rule(second):
        return f"""http page for each name in ["/a#b", "{second}"] {{
            GET extract(name, `^[^#]*`) match status == 200 }} report meta(name)"""

    assert "hex_encode" not in template(rule("/c"))["http"][0]["path"][0]
    assert [message.target for message in scan(rule("/c d"), lambda _: reply())[1]] == [b"/a", b"/c%20d"]


def test_a_constant_that_no_request_sends_needs_no_flow():
    rule = """let newest = "2.1" http page for path in ["/a", "/b", "/c"] { GET path match status == 200 }
        report meta(newest)"""
    assert "flow" not in template(rule)
    found, received = scan(rule, lambda message: reply(status=404 if message.target == b"/a" else 200))
    assert found == [{"newest": "2.1"}]
    assert [message.target for message in received] == [b"/a", b"/b"]


def test_an_input_and_the_row_of_an_earlier_step_are_shown():
    rule = """input site
        http find for folder in ["/a", "/{{b}}"] { POST "/" body: folder match body contains "welcome" }
        http other { GET "/other" match status == 200 }
        http open { GET "/open" redirects: true match status == 200 }
        condition: (find or other) and open
        report meta(folder), meta(site)"""
    assert scan(rule, welcomes("b"), "-var", "site=eu")[0] == [{"folder": "/{{b}}", "site": "eu"}]
    pages = {b"/open": moved("/end")}
    found, _ = scan(rule, lambda message: pages.get(message.target, reply()), "-var", "site=eu")
    assert found == [{"folder": "", "site": "eu"}]


@pytest.mark.parametrize("sizes", [(2, 3), (3, 1, 2), (1, 4, 1), (2, 2, 2, 3)])
def test_parallel_combinations_are_each_sent_once(sizes):
    names = "abcd"[: len(sizes)]
    lists = [[f"{name}{number}" for number in range(size)] for name, size in zip(names, sizes, strict=True)]
    loop = ", ".join(
        f"{name} in {values}".replace("'", '"') for name, values in zip(names, lists, strict=True)
    )
    shown = ", ".join(f"meta({name})" for name in names)
    path = " + ".join(names)
    rule = f"""http page for each {loop} {{ GET "/" + {path} parallel: true match status == 200 }}
        report {shown}"""
    [block] = template(rule)["http"]
    assert (block["attack"], list(block["payloads"].values())) == ("clusterbomb", lists)
    found, _ = scan(rule, lambda _: reply())
    assert sorted(tuple(meta[name] for name in names) for meta in found) == list(product(*lists))


@pytest.mark.parametrize(("field", "most"), [("", 1), ("parallel: 3", 3)])
def test_parallel_limits_the_rows_in_flight(field, most):
    arrivals = []

    def answer(message):
        arrivals.append(time.monotonic())
        return reply(status=404, delay=1000)

    rule = f"""http page for n in [1, 2, 3, 4] {{ GET "/\\(n)" {field} match status == 200 }}
        report meta(n)"""
    scan(rule, answer)
    before_any_answer = [moment for moment in arrivals if moment < arrivals[0] + 0.95]
    assert (len(arrivals), len(before_any_answer)) == (4, most)


@pytest.mark.parametrize(
    "items",
    [
        'let a = "x" http page { GET "/" match status == 200 } report meta(a, "error")',
        'let raw_text = "x" tcp peer { port: 1 match body contains "x" } report meta(raw_text, "raw")',
        'input b = "y" let a = "x" tcp peer { port: 1 send: b match body contains "x" } report meta(a, "b")',
        'let a = "x" tls peer { match cipher contains "RC4" } report meta(a)',
    ],
)
def test_what_nuclei_cannot_show_is_refused(items):
    assert "nuclei-unsupported" in codes(items)


def sessions(message):
    """Welcomes `admin`, and whoever has the cookie that it got."""
    if message.method == "GET":
        return reply("acme")
    if b"u=admin" in message.body:
        return reply("welcome", "Set-Cookie: s=1", delay=1000)
    return reply("welcome" if any(name.lower() == "cookie" for name, _ in message.headers) else "no")


GATE = 'let nonce = random_string(4) http gate { GET "/" + nonce match body contains "acme" }'


def test_behind_another_step_rows_are_still_sent_at_once():
    rule = f"{GATE} http login for each {LOGINS} {{ {SIGN_IN} parallel: true }} {SHOWN}"
    assert "nuclei-rows-in-turn" not in codes(rule)
    assert scan(rule, sessions)[0] == [{"user": "admin", "password": "admin"}]


def test_behind_another_step_a_for_still_stops():
    found, received = scan(f"{GATE} http login for {LOGINS} {{ {SIGN_IN} }} {SHOWN}", sessions)
    assert (found, len(received)) == ([{"user": "admin", "password": "admin"}], 2)


@pytest.mark.parametrize("before", ["", GATE])
def test_rows_that_cannot_be_sent_at_once_draw_a_note(before):
    step = f"http login for each {LOGINS} {{ {SIGN_IN} parallel: true match body contains user }}"
    assert "nuclei-rows-in-turn" in codes(f"{before} {step} {SHOWN}")


def test_the_flag_that_stops_at_a_match_does_not_stop_before_one():
    rule = """http page for each name in ["a", "b"] { GET "/" + name match json(".ok") == "true" }
        report meta(name)"""
    found, _ = scan(rule, lambda message: reply('{"ok": true}' if message.target == b"/b" else "{}"), "-spm")
    assert found == [{"name": "b"}]


def test_a_redirect_that_matches_is_found_beside_meta_and_a_version():
    rule = """let kind = "c" http pre { GET "/pre" capture v = extract(body, `v=(.*)`) }
        http home { GET "/" redirects: true max_redirects: 1
            match has_header("X") and version(v) > version("1") }
        http again { GET "/" match has_header("X") and version(v) > version("1") }
        condition: pre and (home or again) report meta(kind)"""
    pages = {b"/": moved("/end", "X: 1")}
    assert scan(rule, lambda message: pages.get(message.target, reply("v=2")))[0] == [{"kind": "c"}]


@pytest.mark.parametrize("before", ["", GATE])
def test_a_request_may_need_a_variable_that_is_computed_from_the_row(before):
    path = '"/" + if_else(version(replace(release, "_", ".")) > version("2"), "new", "old")'
    step = f'http page for each release in ["1_5", "2_5"] {{ GET {path} }}'
    found, received = scan(f"{before} {step} report meta(release)", lambda _: reply("acme"))
    assert [message.target for message in received[-2:]] == [b"/old", b"/new"]
    assert found == [{"release": "1_5"}, {"release": "2_5"}]
