"""Scans many sites of one server at once, with nuclei's clustering on, and compares each of our rules."""

import json
from collections import Counter, defaultdict
from itertools import count, islice
from random import Random
from typing import NamedTuple

from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import BatchResult
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator import Answer, Scan, evaluate
from policyql.pipeline import analyse
from tests.differential.clustered.sites import Member, Site, generate_site
from tests.engines.programs import engine
from tests.harness.scanners import in_order, observation_of

_SITES_AT_ONCE = 50
# Each set of sites is scanned once for each of these values of `share-requests`, with other leaders.
_ROUNDS = ("all", "all", "ours")


class Fault(NamedTuple):
    site: Site
    rule: Member
    sharers: str
    # The ids of the site's templates, in the order in which nuclei got them.
    order: list[str]
    wanted: list
    got: list

    def __str__(self):
        answers = "".join(f"# {path!r}: {answer}\n" for path, answer in self.site.answers.items())
        return (
            f"{self.rule.source}{answers}# share-requests: {self.sharers}; order: {self.order}\n"
            f"# stranger: {self.site.stranger}\n# wanted: {self.wanted}\n# got:    {self.got}\n"
        )


class ClusterTally:
    def __init__(self):
        self.results = Counter()
        self.fired = self.flowless = self.behind_stranger = 0
        # What the server received, and what our templates alone would have sent with no clustering.
        self.requests = self.unclustered_requests = 0
        self.faults = []

    @property
    def compared(self):
        return self.results.total() - self.results["refused"]

    def __str__(self):
        results = ", ".join(
            f"{name} {self.results[name]}" for name in ("agreed", "explained", "unexplained", "refused")
        )
        firing = self.fired / max(self.compared, 1)
        return (
            f"nuclei, clustered: {self.compared} pairs compared, {firing:.1%} firing\n"
            f"  {results}\n"
            f"  with no flow {self.flowless}, after a hand-written template {self.behind_stranger}\n"
            f"  {self.requests} requests, where ours alone would send {self.unclustered_requests} unclustered"
        )


def run_clustered(pairs, seed, progress=lambda tally: None):
    """Goes on until at least `pairs` pairs of a rule and a scan have been compared."""
    tally, numbers = ClusterTally(), count()
    while (before := tally.compared) < pairs:
        size = min(_SITES_AT_ONCE, (pairs - before) // (5 * len(_ROUNDS)) + 1)
        sites = [generate_site(seed, number) for number in islice(numbers, size)]
        for turn, sharers in enumerate(_ROUNDS):
            _scan(sites, sharers, Random(f"order {seed} {before} {turn}"), tally)
        progress(tally)
    return tally


def _scan(sites, sharers, rng, tally):
    answers = {path: answer for site in sites for path, answer in site.answers.items()}

    def server(message):
        return answers.get(message.target, Answer(404))

    analyses, orders, files = {}, [], {}
    for site in sites:
        settings = {"nuclei": {"share-requests": sharers, "guard-error-header": site.sends_error}}
        texts = {site.stranger["id"]: json.dumps(site.stranger)} if site.stranger else {}
        for rule in site.rules:
            analyses[rule.id] = analyse(
                rule.source, targets=["nuclei"], validate=True, target_settings=settings
            )
            texts |= {
                output.file_name.removesuffix(".yaml"): output.text for output in analyses[rule.id].outputs
            }
        # nuclei sorts templates by path, and the first of a cluster leads it.
        orders.append(rng.sample(list(texts), len(texts)))
        if site.stranger and rng.random() < 0.5:
            orders[-1].sort(key=lambda name: name != site.stranger["id"])
        for name in orders[-1]:
            files[f"template-{len(files):05}.yaml"] = texts[name]
    with Loopback() as loopback:
        endpoint = loopback.open().play(server)
        lines, log = run_offline(engine("nuclei"), files, [endpoint.url()], ["-t", "."])
    assert f"Templates loaded for current scan: {len(files)}\n" in log, log
    tally.requests += len(endpoint.received)
    printed = defaultdict(list)
    for line in lines:
        printed[line["template-id"].partition("_")[0]].append(line)
    for site, order in zip(sites, orders, strict=True):
        for rule in site.rules:
            analysis = analyses[rule.id]
            if not analysis.outputs:
                assert all(found.code != "invalid-output" for found in analysis.diagnostics), rule.source
                tally.results["refused"] += 1
                continue
            outcome = evaluate(analysis.rules[0], server, Scan(endpoint.url()))
            wanted, got = observation_of(outcome).printed, BatchResult(printed[rule.id]).printed
            tally.unclustered_requests += len(outcome.requests) * len(analysis.outputs)
            tally.fired += outcome.fired
            tally.flowless += "\nflow:" not in analysis.outputs[0].text
            _count(Fault(site, rule, sharers, order, in_order(wanted), in_order(got)), tally)


def _count(pair, tally):
    stranger = pair.site.stranger
    last_own = max(
        position for position, name in enumerate(pair.order) if name.partition("_")[0] == pair.rule.id
    )
    is_behind = bool(stranger) and pair.sharers == "all" and pair.order.index(stranger["id"]) < last_own
    tally.behind_stranger += is_behind
    if pair.wanted == pair.got:
        tally.results["agreed"] += 1
    elif is_behind and pair.site.is_exposed(pair.rule):
        tally.results["explained"] += 1
    else:
        tally.results["unexplained"] += 1
        tally.faults.append(pair)
