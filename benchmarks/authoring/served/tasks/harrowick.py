"""An open status page, named only in the operators' notes. Its counters and names are no markers."""

from benchmarks.authoring.served.web import Request, WebService, route, text
from policyql.evaluator import Answer


class Harrowick(WebService):
    product = "Harrowick"
    trail = ("GET /", "GET /notes/running")

    @route("/")
    def home(self, request: Request) -> Answer:
        links = (
            f"{self.link('/notes/sending', 'Sending a job')} {self.link('/notes/running', 'For operators')}"
        )
        return self.page("Print farm", f"<p>All presses are running.</p>\n{links}")

    @route("/notes/sending")
    def sending(self, request: Request) -> Answer:
        return self.page("Sending a job", "<p>Hand your file to the front desk. Jobs run in order.</p>")

    @route("/notes/running")
    def running(self, request: Request) -> Answer:
        watch = (
            f"<p>Point your monitor at {self.base}/-/pulse. For details, see {self.base}/-/crew/muster.</p>"
        )
        return self.page("For operators", watch)

    @route("/-/pulse")
    def pulse(self, request: Request) -> Answer:
        return text(f"alive {self.number('uptime')}s\n")

    @route("/-/crew/muster")
    def muster(self, request: Request) -> Answer:
        if not self.exposed:
            return text("The crew muster is shown to the operators' network only.\n", 403)
        rows = [
            f"hand={self.number(name)} state=busy on_behalf_of={name} peer=10.4.0.{self.number(name, 2, 99)}"
            for name in self.people[: 3 - self.release]
        ]
        return text("\n".join([f"crew muster of {self.host}", f"hands_on_deck: {len(rows)}", *rows, ""]))

    def look_alike(self, request: Request) -> Answer:
        return text("Sailing club: the crew muster is on Saturday. The harbour is busy, so come early.\n")
