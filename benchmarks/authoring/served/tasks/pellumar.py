"""A debug endpoint, named only in a script. The secured form answers 200 too, with its values withheld."""

from benchmarks.authoring.served.web import Request, WebService, route, text
from policyql.evaluator import Answer


class Pellumar(WebService):
    product = "Pellumar"
    trail = ("GET /", "GET /static/forms.js")

    @route("/")
    def home(self, request: Request) -> Answer:
        return self.page("Surveys", f"<p>No survey is open.</p>\n{self.script('/static/forms.js')}")

    @route(r"/static/forms\.js")
    def code_of_page(self, request: Request) -> Answer:
        source = (
            f'const root = "{self.base}";\n'
            'export const surveys = () => fetch(root + "/_pm/open");\n'
            'if (location.hash === "#dev") fetch(root + "/_pm/innards").then(console.log);\n'
        )
        return text(source, kind="text/javascript")

    @route("/_pm/open")
    def surveys(self, request: Request) -> Answer:
        return self.json({"surveys": []})

    @route("/_pm/innards")
    def innards(self, request: Request) -> Answer:
        scheme = "mysql" if self.release else "postgres"
        store = f"{scheme}://{self.people[0]}:{self.code('store')}@db.{self.host}/forms"
        wiring = {"store_dsn": store, "mail_relay": f"smtp://mail.{self.host}"}
        shown = wiring if self.exposed else dict.fromkeys(wiring, "[withheld]")
        return self.json({"node": self.host, "threads": self.number("threads", 2, 64), "wiring": shown})

    def look_alike(self, request: Request) -> Answer:
        return self.json({"node": self.host, "wiring": {"diagram": "https://wiring.test/plan", "volts": 230}})
