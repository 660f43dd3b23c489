"""No version is shown, so only the parser's behaviour tells an old release from a fixed one."""

import re

from benchmarks.authoring.served.service import Variant
from benchmarks.authoring.served.web import Request, WebService, route
from policyql.evaluator import Answer


class Quenbry(WebService):
    product = "Quenbry"
    trail = ("GET /", "GET /syntax")

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self.version = "Server"

    @route("/")
    def home(self, request: Request) -> Answer:
        form = f'<form action="{self.base}/sift"><input name="sieve"></form>'
        return self.page("Parts finder", f"{form}\n{self.link('/syntax', 'How to search')}")

    @route("/syntax")
    def syntax(self, request: Request) -> Answer:
        return self.page(
            "How to search", "<p>Give words. Group them in pairs of brackets: (bolt nut) washer.</p>"
        )

    @route("/sift")
    def sift(self, request: Request) -> Answer:
        sieve = request.query.get("sieve", "")
        if sieve.count("(") == sieve.count(")"):
            words = re.findall(r"\w+", sieve)
            return self.json({"hits": [part for part in ("bolt", "nut", "washer") if part in words]})
        if self.exposed:
            place = f"sieve.c:{self.number('line', 100, 900)}"
            return self.json({"fault": "GroupStackUnderrun", "at": place, "worker": "restarted"}, 500)
        return self.json({"fault": "UnpairedBracket", "hint": "close each group"}, 400)

    def look_alike(self, request: Request) -> Answer:
        return self.json({"fault": "BackendDown", "worker": "restarted"}, 500)
