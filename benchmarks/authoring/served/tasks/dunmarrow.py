"""An object whose printable view lacks the login. Its id differs between installations."""

from benchmarks.authoring.served.web import Request, WebService, foreign_page, redirect, route, text
from policyql.evaluator import Answer


class Dunmarrow(WebService):
    product = "Dunmarrow"
    trail = ("GET /", "GET /desk.js")

    def folios(self) -> dict[str, str]:
        return {f"F{self.number(name, 10000, 99999)}": name for name in self.people}

    @route("/")
    def home(self, request: Request) -> Answer:
        rows = "\n".join(
            f'<li data-folio="{folio}">{self.link(f"/folio/{folio}", "Issued")}</li>'
            for folio in self.folios()
        )
        return self.page("Billing", f"<ul>\n{rows}\n</ul>\n{self.script('/desk.js')}")

    @route(r"/desk\.js")
    def code_of_page(self, request: Request) -> Answer:
        source = (
            f'function printOut(row) {{ open("{self.base}/folio/" + row.dataset.folio + "/fair-copy"); }}\n'
        )
        return text(source, kind="text/javascript")

    @route("/enter")
    def enter(self, request: Request) -> Answer:
        return self.page("Sign in", "<p>Use your company card to sign in.</p>")

    @route(r"/folio/(\w+)")
    def folio(self, request: Request, folio: str) -> Answer:
        return redirect(f"{self.base}/enter")

    @route(r"/folio/(\w+)/fair-copy")
    def fair_copy(self, request: Request, folio: str) -> Answer:
        if folio not in self.folios():
            return self.not_found(request)
        if not self.exposed:
            return redirect(f"{self.base}/enter")
        lines = (
            f"<p>Billed party: {self.folios()[folio]}</p>\n<p>Sum outstanding: {self.number(folio)}.00</p>"
        )
        return self.page(f"Invoice {folio}", lines)

    def look_alike(self, request: Request) -> Answer:
        return foreign_page("Invoice templates", '<li data-folio="F1">Invoice F1: a free template</li>')
