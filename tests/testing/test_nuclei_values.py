"""Reading findings back, also where nuclei's differ from the evaluator's."""

from policyql.engines.nuclei.batch import BatchResult
from policyql.engines.nuclei.values import found_by
from policyql.evaluator import Found
from tests.evaluator.running import rule_of

RULE = rule_of(
    """http a {
      GET "/"
      capture size = length(body)
      finding users { capture names = extract_all(body, `@(.)`) report names }
      finding pair { capture left = header("L") capture right = header("R") report bare(left), bare(right) }
    }
    report size"""
)


def read(name, evidence, **predicted):
    line = {"matcher-name": name, "info": {"name": "T", "severity": "low"}, "extracted-results": evidence}
    guess = Found(name, "other", "high", predicted, ("left", "right"))
    [found] = found_by(BatchResult([line]), RULE, [guess] if predicted else [])
    assert found[:3] == (name, "T", "low")
    return found.reported


def test_values_get_their_types():
    assert read("users", ["size=7", "names=a=b", "names=c"]) == {"size": 7, "names": (b"a=b", b"c")}


def test_the_evaluator_restores_only_what_printing_lost():
    names = (b"b", b"\xff", b"b")
    assert read("users", ["names=\ufffd", "names=b", "size=1"], size=1, names=names)["names"] == names
    assert read("users", ["names=\ufffd", "names=b", "size=2"], size=1, names=names) == {
        "size": 2,
        "names": names,
    }
    assert read("users", ["names=b"], size=1, names=names) == {"names": (b"b",)}


def test_bare_values_find_their_names():
    assert read("pair", ["size=9", "x=1", "y"]) == {"size": 9, "left": b"x=1", "right": b"y"}
    assert read("pair", ["other", "size=3"], left=b"size=3", right=b"r") == {
        "left": b"size=3",
        "right": b"other",
    }
    assert read("pair", ["same"], left=b"same", right=b"same") == {"left": b"same", "right": b"same"}
