"""`report meta(…)` and `parallel:`, from the text to the typed rule."""

import runpy

import pytest

from policyql.diagnostics import Report
from policyql.formatter import format_source
from policyql.pipeline import analyse, emit
from policyql.source import Source
from tests.compatibility import surface


def written(items="", *, loop='for user, pin in [["a", 1], ["b", 2]]', step="", above=""):
    return f"""{above}
rule acme {{
  name: "Acme accepts a default login"
  severity: high
  let realm = "main"
  let realms = ["main", "spare"]
  input tenant = "t"
  http login {loop} {{
    GET "/login"
    capture token = extract(body, `acme_token=(\\w+)`)
    {step}
  }}
  {items}
}}"""


def typed(*arguments, **named):
    analysis = analyse(written(*arguments, **named))
    assert errors(*arguments, **named) == []
    return analysis.rules[0]


def errors(*arguments, **named):
    found = analyse(written(*arguments, **named)).diagnostics
    return [(each.code, each.message) for each in found if each.severity == "error"]


def test_meta_takes_loop_variables_lets_and_inputs_and_each_is_also_reported():
    rule = typed('report meta(user), token, meta(pin, "pin-Code"), meta(realm)')
    assert rule.meta == (("user", "user"), ("pin", "pin-Code"), ("realm", "realm"))
    assert [each.name for each in rule.reported] == ["user", "token", "pin", "realm"]
    assert typed("report meta(tenant), meta(tenant)").meta == (("tenant", "tenant"),)


def test_meta_takes_the_variable_of_a_group_and_of_a_walked_list():
    later = """
    http index { GET "/" capture ids = json_all(".[]") }
    steps visit for id in ids { http page { GET "/\\(id)" match status == 200 } }
    report meta(id)"""
    assert typed(later).meta == (("id", "id"),)


def test_meta_is_no_reserved_word():
    rule = typed("report meta(meta)", loop='for meta in ["a", "b"]')
    assert rule.meta == (("meta", "meta"),)


def test_a_definition_may_report_meta_and_take_its_value_or_key_as_a_parameter():
    above = """
    define shown(kind: string, key: string) {
      http more for path in ["/a", "/b"] { GET path match status == 200 }
      report meta(kind), meta(path, key)
    }"""
    assert typed('run shown("x", "thePath")', above=above).meta == (("kind", "kind"), ("path", "thePath"))


@pytest.mark.parametrize(
    ("items", "step", "code", "words"),
    [
        ("report meta(token)", "", "bad-meta", "`token` is a capture"),
        ("report meta(realms)", "", "bad-meta", "`realms` is a list"),
        ("report meta(user), user", "", "bad-meta", "both as meta and as evidence"),
        ("report bare(realm)  report meta(realm)", "", "bad-meta", "both as meta and as evidence"),
        ("report meta(user)", "finding f { report user }", "bad-meta", "both as meta and as evidence"),
        ("report meta(realm)", "finding f { report bare(realm) }", "bad-meta", "both as meta and as"),
        ("", "finding f { report meta(user) }", "bad-meta", "cannot stand in a finding"),
        ('report meta(user, "User")', "", "bad-meta", "`User` cannot be a key"),
        ('report meta(user, "a b")', "", "bad-meta", "cannot be a key"),
        ('report meta(user, "a\\n")', "", "bad-meta", "cannot be a key"),
        ('report meta(user, "")', "", "bad-meta", "cannot be a key"),
        ('report meta(user, "pin"), meta(pin)', "", "bad-meta", "two names have the key `pin`"),
        ('report meta(user), meta(user, "u")', "", "bad-meta", "already has the key `user`"),
        ("report meta(user, realm)", "", "bad-meta", "takes one name"),
        ('report meta(user, "a", "b")', "", "bad-meta", "takes one name"),
        ("report meta(user, 1)", "", "type-mismatch", "a key of meta"),
        ("report meta(nobody)", "", "unknown-name", "`nobody` is not one"),
        ("report meta()", "", "unexpected-token", "`meta` takes a name"),
        ('report user, bare("u")', "", "unexpected-token", "`bare` takes a name"),
        ("report other()", "", "unexpected-token", "`)` cannot follow `(`"),
        ('report bare(user, "u")', "", "wrong-argument-count", "`bare` takes 1 argument"),
        ("", "parallel: 0", "bad-value", "out of range"),
        ("", 'parallel: "true"', "bad-value", "cannot be `string`"),
        ("", "parallel: pin", "not-constant", "`parallel:`"),
        (
            'http out { GET "/" cleanup: true parallel: true }',
            "",
            "bad-parallel",
            "needs a step with a `for`",
        ),
        ('http more { GET "/" parallel: 5 match status == 200 }', "", "bad-parallel", "needs a step with"),
        ("tls t for n in [1, 2] { parallel: true }", "", "misplaced-item", "cannot stand in a tls step"),
    ],
)
def test_a_misuse_draws_one_error_that_names_it(items, step, code, words):
    [(found, message)] = errors(items, step=step)
    assert (found, words in message) == (code, True), message


@pytest.mark.parametrize("name", ["target_host", "nobody", "tokens"])
def test_an_unknown_name_in_meta_is_advised_to_become_a_let(name):
    [error] = [
        each for each in analyse(written(f"report meta({name})")).diagnostics if each.severity == "error"
    ]
    assert "`let value = …`" in error.help
    assert typed("let value = target_host  report meta(value)").meta == (("value", "value"),)


@pytest.mark.parametrize(("value", "at_once"), [("true", None), ("false", 1), ("1", 1), ("50", 50)])
def test_parallel_says_how_many_rows_may_be_sent_at_once(value, at_once):
    assert typed(step=f"parallel: {value}").loops[0].at_once == at_once


def test_parallel_may_come_from_a_definition():
    rule = typed(step="run quickly(8)", above="define quickly(rows: int) { parallel: rows }")
    assert rule.loops[0].at_once == 8


@pytest.mark.parametrize("key", ['"theUser"', '"""\n  a\n  b\n  """', "`a\nb`"])
def test_the_formatter_keeps_a_key(key):
    source = Source(written(f"report meta( user,{key} ),meta(pin)"), "acme.pql")
    text = format_source(source, Report(source))
    assert "report meta(user, " in text
    assert analyse(text).tree == analyse(source.text).tree


@pytest.mark.parametrize("word", ["meta", "parallel"])
def test_the_new_words_are_still_names_in_every_position(word):
    found = {position: surface.errors_in(surface.with_word(word, position)) for position in surface.POSITIONS}
    assert found == {position: [] for position in surface.POSITIONS}


@pytest.mark.parametrize(("shown", "codes"), [("", []), ("report meta(p)", ["paths-unsupported"])])
def test_a_plug_in_of_the_release_refuses_meta_and_passes_over_parallel(shown, codes):
    target = runpy.run_path(surface.RELEASE / "policyql_paths.py")["TARGET"]
    step = 'http s for p in ["/a", "/b"] { GET p parallel: true }'
    analysis = analyse(f'rule a {{ name: "A" severity: low {step} {shown} }}')
    report = Report(analysis.source)
    outputs = emit(analysis.rules[0], target, report, validate=False)
    assert [found.code for found in report.diagnostics] == codes
    assert [output.text for output in outputs] == ([] if codes else ["GET /a\nGET /b\n"])
