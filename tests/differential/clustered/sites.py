"""Generates a site: some paths of one server, and rules and hand-written templates that all ask for them."""

import json
from random import Random
from typing import NamedTuple

from policyql.evaluator import Answer
from tests.differential import oddities, servers
from tests.differential.clauses import clauses, findings
from tests.differential.conditions import condition
from tests.differential.draft import Draft, block, report_lines
from tests.differential.regexes import pattern_for
from tests.differential.requests import Request
from tests.differential.reuse import Definitions
from tests.differential.terms import Term, constant

# A rule's lines, and the same in a template.
_REDIRECTS = [
    ([], {}),
    (["redirects: same_host"], {"host-redirects": True}),
    (["redirects: same_host", "max_redirects: 2"], {"host-redirects": True, "max-redirects": 2}),
    (["redirects: true"], {"redirects": True}),
    (["redirects: true", "max_redirects: 1"], {"redirects": True, "max-redirects": 1}),
]
# What our templates call their own variables, or may call a capture.
_SHADOWED = ["JSON1", "TMP1", "ITEMS1", "DOCUMENT", "LAST", "Token", "Version", "Id", "server", "location"]


class Member(NamedTuple):
    id: str
    source: str
    follows_redirects: bool
    tries_every_path: bool


class Site(NamedTuple):
    answers: dict[bytes, Answer]
    rules: list[Member]
    # A hand-written template, if there is one.
    stranger: dict | None

    @property
    def sends_error(self):
        return any(servers.names_error(*each) for answer in self.answers.values() for each in answer.headers)

    def is_exposed(self, rule):
        """Whether the stranger, if it leads, has one of the effects that docs/nuclei.md publishes."""
        [theirs] = self.stranger["http"] if self.stranger else [{}]
        is_redirected = any(b"/hop" in path for path in self.answers)
        follows_unseen = "host-redirects" in theirs and "max-redirects" not in theirs
        stops_early = "stop-at-first-match" in theirs
        return (is_redirected and follows_unseen and not rule.follows_redirects) or (
            stops_early and rule.tries_every_path
        )


def generate_site(seed, number):
    rng = Random(f"site {seed} {number}")
    paths = [f"/site{number}/{name}" for name in "abc"[: rng.choice([1, 1, 2, 3])]]
    # Such a header needs a setting that takes many templates out of their clusters, so it is rare.
    may_send_error = rng.random() < 0.15
    chains = [_chain(rng, may_send_error) for _ in paths]
    answers = {}
    for path, chain in zip(paths, chains, strict=True):
        places = [path.encode(), *(f"{path}/hop{hop}".encode() for hop in range(1, len(chain)))]
        for place, onward, answer in zip(places, [*places[1:], None], chain, strict=True):
            location = (("Location", onward),) if onward else ()
            answers[place] = answer._replace(headers=location + answer.headers)
    # Mostly one way to follow redirects, so that clusters are large, and a second that must keep apart.
    ways = [rng.choice(_REDIRECTS[:1] * 2 + _REDIRECTS)] * 4 + [rng.choice(_REDIRECTS)]
    rules = [
        _rule(Random(rng.random()), f"ours-{number}-{index}", paths, chains, rng.choice(ways)[0])
        for index in range(rng.randint(4, 8))
    ]
    stranger = _stranger(rng, f"theirs-{number}", paths, ways[0][1]) if rng.random() < 0.6 else None
    return Site(answers, rules, stranger)


def _chain(rng, may_send_error):
    """The redirects of one path, and its last answer."""

    def answer():
        given = servers.http_answer(rng)
        given = servers.with_lists(rng, given) if rng.random() < 0.4 else given
        kept = [header for header in given.headers if may_send_error or not servers.names_error(*header)]
        return given._replace(headers=tuple(kept))

    statuses = rng.choices([301, 302, 303, 307, 308], k=rng.choice([0, 0, 1, 2, 3]))
    return [*(answer()._replace(status=status) for status in statuses), answer()]


def _rule(rng, rule_id, paths, chains, redirects):
    draft = Draft(rng, frozenset())
    draft.definitions, draft.plain = Definitions(rng, 0), draft.chance(0.5)
    # A rule may be steered by an answer that it must not judge.
    chain = rng.choice(chains)
    intended = rng.choice(chain) if draft.chance(0.3) else chain[-1 if redirects else 0]
    terms = draft.terms((), oddities.as_read(intended, Request([], "GET")))
    terms.plain = draft.plain
    each = draft.chance(0.75)
    loop = f" for {'each ' * each}place in {json.dumps(paths)}" if len(paths) > 1 else ""
    lines, report = (_customary if draft.chance(0.5) else _free)(draft, terms)
    if loop and draft.chance(0.2):
        report.append("report place")
    step = block(f"http page{loop}", [f"GET {'place' if loop else json.dumps(paths[0])}", *redirects, *lines])
    source = "\n".join(block(f"rule {rule_id}", ['name: "Ours"', "severity: info", *step, *report]))
    return Member(rule_id, source + "\n", bool(redirects), bool(loop) and each)


def _free(draft, terms):
    """The clauses of a step and the rule's `report`, as any generated rule has them."""
    lines, captures = clauses(draft, terms, draft.chance(0.8))
    if draft.chance(0.3):
        lines += findings(draft, terms, frozenset())[0]
    return lines, report_lines(draft, [capture.text for capture in captures])


def _customary(draft, terms):
    """The same, in the shapes that matchers and extractors take in a template that is written by hand."""
    rng = draft.rng

    def match():
        return f"match {condition(terms, draft.chance(0.7), 0)}"

    def shown(name):
        return f"bare({name})" if draft.chance(0.75) else name

    lines, report = [match()] * draft.chance(0.6), []
    for name in rng.sample(["version", "token", "id"], rng.choice([0, 1, 1, 2])):
        lines.append(f"capture {name}{'?' * draft.chance(0.6)} = {_extraction(terms).text}")
        report.append(f"report {shown(name)}")
    tests = [condition(terms, draft.chance(0.5), 0) for _ in range(rng.choice([0, 0, 1, 2]))]
    for index, test in enumerate(tests):
        lines += block(f"finding matcher{index}", [f"match {test}"])
    for name in rng.sample(["server", "release"], rng.choice([0, 0, 1, 2])):
        denials = [f"match not ({test})" for test in tests] * draft.chance(0.8)
        own = [f"capture {name} = {_extraction(terms).text}", *[match()] * draft.chance(0.2)]
        lines += block(f"finding {name}", [*denials, *own, f"report {shown(name)}"])
    if any(line.startswith("finding") for line in lines) and draft.chance(0.5):
        lines.append('finding "" {}')
    return lines, report


def _extraction(terms):
    rng = terms.rng
    function = terms.pick("extract extract_all extract_all extract_all json json_all header header_all")
    if function.startswith("json"):
        return terms.read(
            function, rng.choice(servers.JSON_PATHS if function == "json" else servers.JSON_LISTS)
        )
    if function.startswith("header"):
        return terms.read(function, terms.header_name())
    if rng.random() < 0.15:
        return Term(rf"{function}(headers, `(?i)\n(?:x-token|server|etag): ([a-z]{rng.choice('+*')})`)", b"")
    fitted = pattern_for(rng, terms.answer.body, group=rng.random() < 0.7)
    pattern = fitted if rng.random() < 0.6 else rng.choice([*servers.LIST_PATTERNS, rb"<li>(\w*)"])
    return Term(f"{function}(body, {constant(pattern).text})", b"")


def _stranger(rng, template_id, paths, redirects):
    """A template with what a leader hands to its cluster: variables, extracted values and ways to send."""
    fields = {"method": "GET", "path": ["{{BaseURL}}" + path for path in paths], **redirects}
    if not redirects and rng.random() < 0.3:
        fields["host-redirects"] = True
    if rng.random() < 0.4:
        fields["stop-at-first-match"] = True
    fields["matchers"] = [{"type": "status", "status": [200, 302], "internal": rng.random() < 0.3}]
    fields["extractors"] = [
        {"type": "regex", "name": name, "part": "header", "internal": rng.random() < 0.6, "regex": [r"\w+"]}
        for name in rng.sample(_SHADOWED, rng.randint(0, 6))
    ]
    return {
        "id": template_id,
        "info": {"name": "Theirs", "author": "someone", "severity": "info"},
        "variables": dict.fromkeys(rng.sample(_SHADOWED, rng.randint(1, 5)), "true"),
        "http": [fields],
    }
