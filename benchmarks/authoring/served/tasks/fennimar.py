"""A reflection. The visible field is escaped, and a hidden one is not."""

import html

from benchmarks.authoring.served.web import (
    Request,
    WebService,
    route,
)
from policyql.evaluator import Answer


class Fennimar(WebService):
    product = "Fennimar"
    trail = ("GET /",)
    common_knowledge = "svg onload"

    @route("/")
    def home(self, request: Request) -> Answer:
        fields = '<input name="seek">\n<input type="hidden" name="alcove" value="main">'
        return self.page("Catalogue", f'<form action="{self.base}/stacks/browse">\n{fields}\n</form>')

    @route("/stacks/browse")
    def browse(self, request: Request) -> Answer:
        sought, alcove = html.escape(request.query.get("seek", "")), request.query.get("alcove", "main")
        shown = alcove if self.exposed else html.escape(alcove)
        total = self.number("titles")
        return self.page(
            "Results", f"<p>None of {total} titles fits '{sought}'.</p>\n<p class=alcove-name>{shown}</p>"
        )

    def look_alike(self, request: Request) -> Answer:
        return self.json({"error": "unknown search", "given": request.query})
