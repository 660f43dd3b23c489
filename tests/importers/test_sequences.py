"""Random sequences of requests, judged by the real nuclei and by their imports."""

import os
import random

import yaml

from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Scan, evaluate
from policyql.pipeline import analyse
from tests.engines.programs import engine
from tests.importers.support import imported_rule, page, template

TEMPLATES = int(os.environ.get("IMPORT_SEQUENCES", "120"))
SERVERS_EACH = 4


def expression(draw, count, names, depth):
    if depth and draw.random() < 0.6:
        left, right = (expression(draw, count, names, depth - 1) for _ in range(2))
        return f"{draw.choice(['', '', '!'])}({left} {draw.choice(['&&', '||'])} {right})"
    number = draw.choice(["", f"_{draw.randint(1, count)}"])
    return draw.choice(
        [
            f'contains(body{number}, "{draw.choice("abc")}!")',
            f'!contains(body{number}, "{draw.choice("abc")}!")',
            f"status_code{number} == 201",
            f'x_acme{number} {draw.choice(["==", "!="])} "on"',
            f"len(body) > len(body_{draw.randint(1, count)})",
            *(f'{name} == "k1"' for name in names),
        ]
    )


def block(draw, index, names, last):
    count = draw.choice([1, 1, 2, 3])
    written, own = {"path": []}, [f"token{'abc'[index]}"] * (draw.random() < 0.4)
    for number in range(count):
        usable = [*names, *(own if number else [])]
        query = f"?t={{{{{draw.choice(usable)}}}}}" if usable and draw.random() < 0.5 else ""
        written["path"].append(f"{{{{BaseURL}}}}/{index}/{number}{query}")
    for name in own:
        part = draw.choice(["body", "body_1"])
        written["extractors"] = [
            {"type": "regex", "name": name, "part": part, "internal": True, "regex": [r"k\d"]}
        ]
    names += own
    internal = not last and draw.random() < 0.7
    written["matchers-condition"] = draw.choice(["and", "or"])
    written["matchers"] = [
        {"type": "dsl", "dsl": [expression(draw, count, own, 2)], "internal": internal}
        for _ in range(draw.randint(1, 2))
    ]
    return written


def random_template(draw):
    count, names = draw.choice([1, 1, 2, 3]), []
    document = {"http": [block(draw, index, names, index == count - 1) for index in range(count)]}
    if count > 1 and draw.random() < 0.8:
        document["flow"] = "http(1)" + "".join(
            f"{draw.choice([' && ', ' && ', ' || ', '; '])}http({n})" for n in range(2, count + 1)
        )
    return template(yaml.safe_dump(document))


def random_server(seed):
    def answer(message):
        draw = random.Random(f"{seed} {message.target}")
        words = [word for word in ("a!", "b!", "c!", draw.choice(["k1", "k2"])) if draw.random() < 0.6]
        header = draw.choice([{}, {"X_Acme": "on"}, {"X_Acme": "off"}])
        return page(" ".join(words), draw.choice([200, 201]), **header)

    return answer


def test_random_templates_keep_their_verdicts():
    nuclei, draw = engine("nuclei"), random.Random(int(os.environ.get("IMPORT_SEED", "1")))
    texts = [random_template(draw) for _ in range(TEMPLATES)]
    refusals = {
        text: {found.code for found in analyse(text, "a.yaml").diagnostics if found.severity == "error"}
        for text in texts
    }
    # A template that is refused for never firing has to be silent, too.
    judged = [text for text in texts if refusals[text] <= {"template-never-fires"}]
    trials = [(text, random_server(draw.random())) for text in judged for _ in range(SERVERS_EACH)]
    with Loopback() as loopback:
        results = run_nuclei(
            nuclei, [Job(text, loopback.open().play(server).url()) for text, server in trials]
        )
    rules = {text: imported_rule(text) for text in judged if not refusals[text]}
    wrong = [
        f"nuclei: {result.error or len(result.findings)}, refused: {refusals[text]}\n{text}"
        for (text, server), result in zip(trials, results, strict=True)
        if result.error
        or bool(result.findings) != (text in rules and evaluate(rules[text], server, Scan()).fired)
    ]
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(sorted(set(wrong), key=len)[:4])
    assert len(rules) > 0.8 * TEMPLATES
    assert 0.25 < sum(bool(result.findings) for result in results) / len(results) < 0.75
