from textwrap import dedent, indent

import pytest

from policyql import formatter
from policyql.diagnostics import Report
from policyql.diagnostics.catalog import entries
from policyql.formatter import format_item, format_source, format_tree, string_literal
from policyql.source import Source
from policyql.syntax import nodes

LONG = "x" * 45


def run(text):
    report = Report(Source(text))
    return format_source(report.source, report), report.diagnostics


def lays_out(items, expected):
    whole = "rule r {\n" + indent(dedent(expected).strip("\n "), "  ") + "\n}\n"
    assert run(f"rule r {{\n{items}\n}}") == (whole, [])
    assert run(whole) == (whole, [])


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("((a))and(b==1)", "a and b == 1"),
        ("a and b or c", "(a and b) or c"),
        ("a and (b or c)", "a and (b or c)"),
        ("not (a == b)", "not a == b"),
        ("(not a) == b", "(not a) == b"),
        ("a - (b - c) + (d * e)", "a - (b - c) + d * e"),
        ("(a + b) * - c", "(a + b) * -c"),
        ("f( a,b, )not in[1,2,]", "f(a, b) not in [1, 2]"),
        ("a > (060s) + 007", "a > 60s + 7"),
        (r'("\x41\u{4E2D}中\( f( a+1 ) )")', r'"\x41\u{4E2D}中\(f(a + 1))"'),
        (r'`\d"` + "\\d\""', r'`\d"` + "\\d\""'),
        ('"a\u202eb\tc"', r'"a\u{202e}b\tc"'),
        ("`\\d\u200b`", r'"\\d\u{200b}"'),
    ],
)
def test_expressions(written, expected):
    lays_out(f"match {written}", f"match {expected}")


def test_blank_lines_follow_the_kinds_of_items_and_order_is_kept():
    lays_out(
        'severity: low,\n\n\nname: "n", input u let a = 1 tcp s { port: 1 } http t for a,b in [[1,2]]'
        ' { GET "/" }'
        ' condition: s and t report a,b test "x" fires { on tcp { body: "a" } } test "y" silent { }'
        ' test "z" silent { otherwise { status: 1 body: "a" } } metadata: {"a":1 "b":true}',
        """
        severity: low
        name: "n"

        input u
        let a = 1

        tcp s {
          port: 1
        }
        http t for a, b in [[1, 2]] {
          GET "/"
        }

        condition: s and t
        report a, b

        test "x" fires { on tcp { body: "a" } }
        test "y" silent {}
        test "z" silent {
          otherwise {
            status: 1
            body: "a"
          }
        }

        metadata: { "a": 1, "b": true }
        """,
    )


def test_long_lists_and_chains():
    lays_out(
        f"match a in [{LONG}, {LONG}] match a and ({LONG} or {LONG}) and (b or c)",
        f"""
        match a in [
          {LONG},
          {LONG},
        ]
        match a
          and ({LONG}
            or {LONG})
          and (b or c)
        """,
    )


@pytest.mark.parametrize(("before", "after"), [("tags: [", "]"), ("http s for p in [", "] {")])
def test_a_line_may_be_100_characters_long(before, after):
    line = before + "x" * (98 - len(before + after)) + after
    closer = "}" * after.count("{")
    assert f"\n  {line}\n" in run(f"rule r {{ {line} {closer} }}")[0]
    assert "[\n" in run(f"rule r {{ {line.replace('[', '[x')} {closer} }}")[0]


def test_block_strings_are_indented_and_show_their_spaces():
    lays_out(
        'body: """\n\t\ta\\x41 \n\n\t\t\tb""" body: """  c""""',
        'body: """\n  a\\x41\\x20\n\n  \tb\n  """\nbody: """\n  \\x20 c"\n  """',
    )


def test_comments_stay_beside_their_code():
    lays_out(
        'tags: ["a", # first\n # second\n "b"\n # last\n] #tags  \n # step\nhttp s { # opens\n'
        'match # moved\n a # left\n and b\n # closes\n } test "t" fires { on tcp { body: "" # kept\n } }',
        """
        tags: [
          "a",  # first
          # second
          "b",
          # last
        ]  #tags

        # step
        http s {  # opens
          # moved
          match a  # left
            and b
          # closes
        }

        test "t" fires {
          on tcp {
            body: ""  # kept
          }
        }
        """,
    )


def file_lays_out(written, expected):
    whole = dedent(expected).strip("\n ") + "\n"
    assert run(written) == (whole, [])
    assert run(whole) == (whole, [])


def test_definitions_of_one_kind_stand_together():
    file_lays_out(
        'use "a.pql" as a use "b.pql" as b let x=[1] let y=a.x define f( )=1 define g(n:int,)=a.f(n)'
        " define h(){run a.h()} define i(){} rule r{run h()} let z=1",
        """
        use "a.pql" as a
        use "b.pql" as b

        let x = [1]
        let y = a.x

        define f() = 1
        define g(n: int) = a.f(n)

        define h() {
          run a.h()
        }

        define i() {
        }

        rule r {
          run h()
        }

        let z = 1
        """,
    )


def test_groups_and_findings_take_several_lines_however_short():
    lays_out(
        "steps g for each a,b in c.d,e in[1]{run f(a)} tls t{finding no-csp.2{report bare( x ),y}"
        ' finding "A b"{}} tcp u{read x} test "t" fires{on tls{cert_days_left:-1}}',
        """
        steps g for each a, b in c.d, e in [1] {
          run f(a)
        }
        tls t {
          finding no-csp.2 {
            report bare(x), y
          }
          finding "A b" {
          }
        }
        tcp u {
          read x
        }

        test "t" fires { on tls { cert_days_left: -1 } }
        """,
    )


@pytest.mark.parametrize("rest", ["= 1", "{\n        }"])
def test_long_parameter_lists(rest):
    file_lays_out(
        f"define f({LONG}: int, {LONG}: list) {rest}",
        f"""
        define f(
          {LONG}: int,
          {LONG}: list,
        ) {rest}
        """,
    )


def test_comments_stay_beside_their_parameters():
    file_lays_out(
        '# why\nuse # moved\n "a.pql" as a # alias\ndefine f(a: int, # first\n# second\nb: int) = a # sum\n'
        "define g(a: int # only :)\n) { # opens\nfinding f { # named\n} }",
        """
        # why
        # moved
        use "a.pql" as a  # alias

        define f(
          a: int,  # first
          # second
          b: int,
        ) = a  # sum

        define g(
          a: int,  # only :)
        ) {  # opens
          finding f {  # named
          }
        }
        """,
    )


def test_nested_maps_break_from_the_outside():
    lays_out(
        f'json: {{"a":{{"b":[{{"c":{LONG}}},{{"d":{LONG}}}]}}'
        ' "e":{"f":-0.50, # kept\n} "g":{"h":[],"i":{}}}',
        f"""
        json: {{
          "a": {{
            "b": [
              {{ "c": {LONG} }},
              {{ "d": {LONG} }},
            ],
          }},
          "e": {{
            "f": -0.50,  # kept
          }},
          "g": {{ "h": [], "i": {{}} }},
        }}
        """,
    )


def test_comments_round_rules():
    text, _ = run("\n# top\n\nrule a {} # end\n# next\nrule b {}\n# bottom")
    assert text == "# top\nrule a {\n}  # end\n\n# next\nrule b {\n}\n\n# bottom\n"


@pytest.mark.parametrize("text", ["rule a {", "rule a { match a && b }", "# nothing"])
def test_syntax_errors_are_reported(text):
    result, diagnostics = run(text)
    assert result is None
    assert diagnostics[0].severity == "error"


@pytest.mark.parametrize(
    ("output", "reason"),
    [("rule a { x: 2 } # c", "its meaning"), ("rule a { x: 1 }", "its comments"), ("rule a {", "an error")],
)
def test_faulty_output_is_refused(monkeypatch, output, reason):
    monkeypatch.setattr(formatter, "write_file", lambda writer, tree: output)
    result, [diagnostic] = run("rule a { x: 1 } # c")
    assert (result, diagnostic.code) == (None, "cannot-format")
    assert reason in diagnostic.message


@pytest.mark.parametrize(
    ("value", "literal"),
    [
        (b"", '""'),
        ("中".encode(), '"中"'),
        (b'"a": \\(', '`"a": \\(`'),
        (b'`"', r'"`\""'),
        (b"\xff\x00\r\n", r'"\xff\x00\r\n"'),
        ("\u202e\u3164\x85".encode(), r'"\u{202e}\u{3164}\u{85}"'),
    ],
)
def test_string_literal(value, literal):
    assert string_literal(value) == literal


def test_built_trees():
    durations = nodes.ListOf(tuple(map(nodes.Duration, (0, 1500, 90_000, 120_000))))
    item = nodes.Match(durations)
    assert format_item(item) == "  match [0s, 1500ms, 90s, 2m]\n"
    tree = nodes.File((nodes.Rule(nodes.Name("r"), ()),), (nodes.Comment("# origin"),))
    assert format_tree(tree) == "# origin\nrule r {\n}\n"


def test_a_string_in_an_insertion_has_no_spelling():
    call = nodes.Call(nodes.Name("header"), (nodes.Text((b"x",)),))
    with pytest.raises(ValueError, match="insertion"):
        format_item(nodes.Match(nodes.Text((call,))))


def test_parentheses_that_would_pass_the_nesting_limit_are_refused():
    result, [diagnostic] = run(entries()["cannot-format"].wrong)
    assert (result, diagnostic.code) == (None, "cannot-format")
