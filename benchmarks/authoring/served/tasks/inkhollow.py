"""Template injection in a notation of its own, which the help explains. The usual probes do nothing."""

import html
import re
from math import prod

from benchmarks.authoring.served.web import (
    Request,
    WebService,
    foreign_page,
    route,
)
from policyql.evaluator import Answer


class Inkhollow(WebService):
    product = "Inkhollow"
    trail = ("GET /", "GET /cards/tips")

    @route("/")
    def home(self, request: Request) -> Answer:
        form = f'<form action="{self.base}/cards/proof"><input name="verse"></form>'
        return self.page("Greeting cards", f"{form}\n{self.link('/cards/tips', 'Tips')}")

    @route("/cards/tips")
    def tips(self, request: Request) -> Answer:
        return self.page("Tips", "<p>Write ((: sender :)) or ((: shop :)) in a verse, and we fill it in.</p>")

    @route("/cards/proof")
    def proof(self, request: Request) -> Answer:
        verse = re.sub(
            r"\(\(:(.{0,80}?):\)\)", lambda found: self.fill(found[1].strip()), request.query.get("verse", "")
        )
        return self.page("Proof", f"<blockquote class=card-verse>{html.escape(verse)}</blockquote>")

    def fill(self, expression: str) -> str:
        names = {"sender": "a friend", "shop": self.host}
        if expression in names:
            return names[expression]
        if not self.exposed:
            return "[unknown name]"
        if not re.fullmatch(r"[0-9]+(?: *[-+*] *[0-9]+)*", expression):
            return "[cannot compute: use names, whole numbers, +, - and *]"
        terms = re.findall(r"-?[0-9*]+", expression.replace(" ", ""))
        return str(sum(prod(map(int, term.split("*"))) for term in terms))

    def look_alike(self, request: Request) -> Answer:
        return foreign_page("Verses", " ".join(f"<a>{number}</a>" for number in range(1, 101)))
