"""Random conditions over findings, loops and groups: the files together give just the rule's findings."""

import random
from itertools import count
from zlib import crc32

import pytest

from policyql.diagnostics import has_errors
from policyql.evaluator import Answer
from policyql.evaluator.messages import first_header
from policyql.pipeline import analyse
from tests.backends.xray.comparing import files_of
from tests.support import rule_with

RULES = 40


class RandomRule:
    def __init__(self, chance):
        self.chance, self.numbers = chance, count()
        self.reportable = []

    def text(self):
        steps = self.block(depth=0, names=[])
        reported = self.chance.sample(self.reportable, min(3, len(self.reportable)))
        cleanup = 'http z { DELETE "/z" cleanup: true }' if self.chance.random() < 0.3 else ""
        return f"{steps} {cleanup} {'report ' + ', '.join(reported) if reported else ''}"

    def block(self, depth, names):
        """Steps and their condition. `names` are the values that they may use."""
        steps = []
        condition = self.condition(depth, list(names), steps)
        return "\n".join([*steps, f"condition: {condition}"])

    def condition(self, depth, names, steps):
        roll = self.chance.random()
        if depth < 2 and roll < 0.3:
            return (
                f"({self.condition(depth + 1, names, steps)} and {self.condition(depth + 1, names, steps)})"
            )
        if depth < 2 and roll < 0.6:
            return f"({' or '.join(self.condition(depth + 1, list(names), steps) for _ in range(2))})"
        name, negated = f"s{next(self.numbers)}", self.chance.random() < 0.1
        is_group = depth < 3 and self.chance.random() < 0.3
        loop, inner = "", list(names)
        if is_group or self.chance.random() < 0.4:
            loop = f'for {self.chance.choice(["", "", "each"])} {name}_row in ["p", "q"]'
            inner.append(f"{name}_row")
            self.reportable += [] if negated else [f"{name}_row"]
        if is_group:
            steps.append(f"steps {name} {loop} {{ {self.block(depth + 1, inner)} }}")
        else:
            steps.append(f"http {name} {loop} {{ {self.step(name, inner, negated)} }}")
            names += [] if negated else [f"{name}_got"]
        return f"not {name}" if negated else name

    def step(self, name, names, negated):
        path = "".join(f"/\\(hex({each}))" for each in names[-3:])
        lines = [f'GET "/{name}{path}"', 'match body contains "a"', f"capture {name}_got = body"]
        self.reportable += [] if negated else [f"{name}_got"]
        for letter in "" if negated else self.chance.choice(["", "", "b", "bc"]):
            shown = ", ".join(["own", *self.chance.sample(names, min(1, len(names)))])
            lines.append(
                f"finding {name}-{letter} {{ capture own = extract(body, `{letter}.`) report {shown} }}"
            )
        return "\n".join(lines)


def random_server(seed):
    """Its answer depends on the path and on the cookie, which some answers change."""

    def answer(message):
        cookie = first_header(message.headers, "Cookie") or b""
        chance = random.Random(crc32(message.target + cookie, seed))
        body = "".join(f"{letter}{chance.randrange(10)}" for letter in "abc" if chance.random() < 0.7)
        headers = (("Set-Cookie", b"n=%d; Path=/" % chance.randrange(9)),) if chance.random() < 0.3 else ()
        return Answer(headers=headers, body=body.encode()) if chance.random() < 0.92 else None

    return answer


def valid_rule(seed):
    """The generator does not know where the checker forbids findings and `for each`, so it tries again."""
    chance = random.Random(seed)
    while True:
        items = RandomRule(chance).text()
        if not has_errors(analyse(rule_with(items)).diagnostics):
            return items


@pytest.mark.parametrize("seed", range(RULES))
def test_the_files_give_the_findings_of_the_rule(findings, seed):
    rule, files, _ = files_of(valid_rule(seed))
    for number in range(3):
        readings = [("output_when_false",) if number % 2 else ()]
        findings.compare(rule, list(files.values()), random_server(3 * seed + number), readings, {})
